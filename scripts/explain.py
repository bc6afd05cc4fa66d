"""The same as `keras-vac explain`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["explain", *sys.argv[1:]])

"""The same as `keras-vac evaluate`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]])

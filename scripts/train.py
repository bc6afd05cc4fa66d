"""The same as `keras-vac train`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

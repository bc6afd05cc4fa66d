"""The same as `keras-vac predict`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["predict", *sys.argv[1:]])

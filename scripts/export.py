"""The same as `keras-vac export`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])

"""The same as `keras-vac demo`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["demo", *sys.argv[1:]])

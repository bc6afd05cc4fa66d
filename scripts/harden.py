"""The same as `keras-vac harden`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["harden", *sys.argv[1:]])

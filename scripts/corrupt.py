"""The same as `keras-vac corrupt`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["corrupt", *sys.argv[1:]])

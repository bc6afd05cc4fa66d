"""The same as `keras-vac reproduce`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["reproduce", *sys.argv[1:]])

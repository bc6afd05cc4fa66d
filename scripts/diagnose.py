"""The same as `keras-vac diagnose`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["diagnose", *sys.argv[1:]])

"""The same as `keras-vac report`."""

import sys

from keras_vac.cli.main import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])

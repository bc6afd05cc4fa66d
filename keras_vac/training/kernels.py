"""The one choice of a run that must be made before Keras loads."""

import sys

from keras_vac._utils.startup import choose_kernels
from keras_vac.training.request import Request


def choose_kernels_for(request: Request) -> None:
    """A program that has loaded Keras itself keeps the kernels that it has."""
    if "keras" not in sys.modules:
        choose_kernels(in_batches=request.choices.get("batch_size") != 1)

"""What a blur's sigma may be, and how far its kernel reaches."""

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError

RADIUS_IN_SIGMAS = 3
MAX_SIGMA = 256


def check_sigmas(sigmas: ArrayLike) -> None:
    values = np.asarray(sigmas)
    are_numbers = values.dtype.kind in "iuf"
    if not are_numbers or not np.all((values >= 0) & (values <= MAX_SIGMA)):
        raise InputError(
            f"sigma is in pixels and must be a number from 0 to {MAX_SIGMA}, "
            f"not {values.tolist()!r:.80}."
        )

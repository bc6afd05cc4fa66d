"""The curriculum's Gaussian blur, on arrays in main memory."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from keras_vac.errors import InputError

RADIUS_IN_SIGMAS = 3
MAX_SIGMA = 256


def check_sigmas(sigmas: ArrayLike) -> None:
    values = np.asarray(sigmas)
    if values.dtype.kind not in "iuf" or not np.all((values >= 0) & (values <= MAX_SIGMA)):
        raise InputError(f"sigma is in pixels and must be a number from 0 to {MAX_SIGMA}, not {values.tolist()!r:.80}.")


def blur_each(images: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blur each image of a batch by its own sigma. Those at 0 are copied and cost no arithmetic."""
    blurred = images.copy()
    rounds = images.dtype.kind in "iu"
    working_type: Any = np.float64 if images.dtype.itemsize > (2 if rounds else 4) else np.float32
    for sigma in np.unique(sigmas[sigmas > 0]):
        taps = _taps(float(sigma)).astype(working_type)
        for index in np.flatnonzero(sigmas == sigma):
            pixels = np.ascontiguousarray(images[index], working_type)
            pixels = cv2.sepFilter2D(pixels, -1, taps, taps, borderType=cv2.BORDER_REFLECT_101)
            blurred[index] = (np.rint(pixels) if rounds else pixels).reshape(images.shape[1:])
    return blurred


def _taps(sigma: float) -> np.ndarray:
    radius = math.ceil(RADIUS_IN_SIGMAS * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()

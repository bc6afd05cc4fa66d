"""The curriculum's Gaussian blur, on arrays in main memory."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from keras_vac.errors import InputError

RADIUS_IN_SIGMAS = 3
MAX_SIGMA = 256
# Matrix products overtake OpenCV's filter once the kernel is this wide.
_BANDS_FROM_SIGMA = 6
# Few enough that, at 224 px, BLAS starts no threads of its own beside the pipeline's.
_BAND_ROWS = 16


def check_sigmas(sigmas: ArrayLike) -> None:
    values = np.asarray(sigmas)
    if values.dtype.kind not in "iuf" or not np.all((values >= 0) & (values <= MAX_SIGMA)):
        raise InputError(f"sigma is in pixels and must be a number from 0 to {MAX_SIGMA}, not {values.tolist()!r:.80}.")


def blur_each(images: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blur each image of a batch by its own sigma. Those at 0 are copied and cost no arithmetic."""
    blurred = np.empty(images.shape, images.dtype)
    rounds = images.dtype.kind in "iu"
    working_type: Any = np.float64 if images.dtype.itemsize > (2 if rounds else 4) else np.float32
    for image, result, sigma in zip(images, blurred, sigmas.tolist(), strict=True):
        if not sigma:
            result[...] = image
            continue
        blur = _by_bands if sigma >= _BANDS_FROM_SIGMA else _by_taps
        pixels = result if images.dtype == working_type else np.empty(image.shape, working_type)
        blur(image.astype(working_type, copy=False), sigma, pixels)
        if pixels is not result:
            result[...] = np.rint(pixels, out=pixels) if rounds else pixels
    return blurred


def _by_taps(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    taps = _taps(sigma, image.dtype)
    cv2.sepFilter2D(image, -1, taps, taps, result, borderType=cv2.BORDER_REFLECT_101)


def _by_bands(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    """Multiply each channel by the filter's matrix from both sides, leaving out the zeros far from its diagonal."""
    planes = cv2.split(image)
    halfway = np.empty_like(planes[0])
    height, width = halfway.shape
    for plane in planes:
        for targets, sources, weights in _bands(sigma, height, image.dtype):
            np.matmul(weights, plane[sources], out=halfway[targets])
        for targets, sources, weights in _bands(sigma, width, image.dtype):
            np.matmul(halfway[:, sources], weights.T, out=plane[:, targets])
    cv2.merge(planes, result)


@lru_cache(maxsize=32)
def _bands(sigma: float, side: int, dtype: np.dtype) -> list[tuple[slice, slice, np.ndarray]]:
    """The matrix that filters a mirrored line, in blocks: the pixels written, those read, and their weights."""
    taps = _taps(sigma, dtype)
    windows = sliding_window_view(np.pad(np.arange(side), len(taps) // 2, mode="reflect"), len(taps))
    bands = []
    for first in range(0, side, _BAND_ROWS):
        read = windows[first : first + _BAND_ROWS]
        start, stop = read.min(), read.max() + 1
        weights = np.array([np.bincount(window - start, taps, stop - start) for window in read], dtype)
        bands.append((slice(first, first + _BAND_ROWS), slice(start, stop), weights))
    return bands


@lru_cache(maxsize=32)
def _taps(sigma: float, dtype: np.dtype) -> np.ndarray:
    radius = math.ceil(RADIUS_IN_SIGMAS * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(dtype)

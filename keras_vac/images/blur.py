"""The one Gaussian blur, and how it runs on arrays in main memory."""

import math
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac.images.framing import is_batch

RADIUS_IN_SIGMAS = 3
MAX_SIGMA = 256
# Up to this side, taking Python's lock back after each image costs as much as blurring it.
SMALL_SIDE = 48
# Matrix products overtake OpenCV's filter once the kernel is this wide.
_BANDS_FROM_SIGMA = 6
# Few enough that, at 224 px, BLAS starts no threads of its own beside the pipeline's.
_BAND_ROWS = 16
_CACHE_LINE = 64


def check_sigmas(sigmas: ArrayLike) -> None:
    values = np.asarray(sigmas)
    if values.dtype.kind not in "iuf" or not np.all((values >= 0) & (values <= MAX_SIGMA)):
        raise InputError(
            f"sigma is in pixels and must be a number from 0 to {MAX_SIGMA}, not {values.tolist()!r:.80}."
        )


def blur_each(images: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blur each image of a batch by its own sigma. Those at 0 are copied and cost no arithmetic."""
    blurred = _aligned_like(images)
    rounds = images.dtype.kind in "iu"
    working_type: Any = np.float64 if images.dtype.itemsize > (2 if rounds else 4) else np.float32
    small = max(images.shape[1:3]) <= SMALL_SIDE
    for sigma, where in (
        _by_level(sigmas) if small else zip(sigmas.tolist(), range(len(images)), strict=True)
    ):
        if not sigma:
            blurred[where] = images[where]
            continue
        blur = _together if small else _by_bands if sigma >= _BANDS_FROM_SIGMA else _by_taps
        source = images[where].astype(working_type, copy=False)
        if images.dtype == working_type and not isinstance(where, np.ndarray):
            blur(source, sigma, blurred[where])
        else:
            blur(source, sigma, pixels := np.empty(source.shape, working_type))
            blurred[where] = np.rint(pixels, out=pixels) if rounds else pixels
    return blurred


def _by_level(sigmas: np.ndarray) -> list[tuple[float, Any]]:
    """Each sigma and its images. A slice, where it can be one, saves two copies."""
    levels = np.unique(sigmas).tolist()
    return [
        (sigma, np.flatnonzero(sigmas == sigma) if len(levels) > 1 else slice(None))
        for sigma in levels
    ]


def _aligned_like(images: np.ndarray) -> np.ndarray:
    """TensorFlow copies an array that does not start on a cache line."""
    memory = np.empty(images.nbytes + _CACHE_LINE, np.uint8)
    return np.ndarray(images.shape, images.dtype, memory, -memory.ctypes.data % _CACHE_LINE)


def _together(images: np.ndarray, sigma: float, result: np.ndarray) -> None:
    """Down by a matrix product, and across with the batch as one tall picture."""
    count, height, *row = images.shape
    taps, one = _taps(sigma, images.dtype), np.ones(1, images.dtype)
    tall = (filter_matrix(sigma, height, images.dtype) @ images.reshape(count, height, -1)).reshape(
        -1, *row
    )
    cv2.sepFilter2D(
        tall, -1, taps, one, result.reshape(tall.shape), borderType=cv2.BORDER_REFLECT_101
    )


@lru_cache(maxsize=64)
def filter_matrix(sigma: float, side: int, dtype: np.dtype) -> np.ndarray:
    """It blurs a column of pixels."""
    eye, one = np.eye(side, dtype=dtype), np.ones(1, dtype)
    return (
        cv2.sepFilter2D(eye, -1, one, _taps(sigma, dtype), borderType=cv2.BORDER_REFLECT_101)
        if sigma
        else eye
    )


def _by_taps(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    taps = _taps(sigma, image.dtype)
    cv2.sepFilter2D(image, -1, taps, taps, result, borderType=cv2.BORDER_REFLECT_101)


def _by_bands(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    """Multiply each channel by the filter's matrix from both sides, leaving out the zeros far from its diagonal."""
    height, width, channels = np.atleast_3d(image).shape
    planes, halfway = np.empty((2, channels, height, width), image.dtype)
    cv2.split(image, list(planes))
    for targets, sources, weights in _bands(sigma, height, image.dtype):
        np.matmul(weights, planes[:, sources], out=halfway[:, targets])
    for targets, sources, weights in _bands(sigma, width, image.dtype):
        np.matmul(halfway[..., sources], weights.T.copy(), out=planes[..., targets])
    cv2.merge(list(planes), result)


@lru_cache(maxsize=32)
def _bands(sigma: float, side: int, dtype: np.dtype) -> list[tuple[slice, slice, np.ndarray]]:
    """The matrix that filters a mirrored line, in blocks: the pixels written, those read, and their weights."""
    taps = _taps(sigma, dtype)
    windows = sliding_window_view(
        np.pad(np.arange(side), len(taps) // 2, mode="reflect"), len(taps)
    )
    bands = []
    for first in range(0, side, _BAND_ROWS):
        read = windows[first : first + _BAND_ROWS]
        start, stop = read.min(), read.max() + 1
        weights = np.array(
            [np.bincount(window - start, taps, stop - start) for window in read], dtype
        )
        bands.append((slice(first, first + _BAND_ROWS), slice(start, stop), weights))
    return bands


@lru_cache(maxsize=32)
def _taps(sigma: float, dtype: np.dtype) -> np.ndarray:
    radius = math.ceil(RADIUS_IN_SIGMAS * sigma)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return (weights / weights.sum()).astype(dtype)


def gaussian_blur(images: Any, sigma: Any) -> Any:
    """Blur with a normalised Gaussian of radius ceil(3 sigma), mirroring the border without repeating its pixel.

    Args:
        images: One image or a batch, channels last; grey images may leave that axis out. An array or a tensor.
        sigma: In pixels: one number, or one for each image. At 0 the image comes back bit for bit.

    Returns:
        The same shape and dtype, an array for an array and a tensor for a tensor. Integers are rounded.
    """
    if not hasattr(images, "shape"):
        images = np.asarray(images)
    batched = is_batch(images.shape)
    batch = images if batched else images[None]
    if isinstance(batch, np.ndarray) or isinstance(
        sigma, int | float | str | list | tuple | np.ndarray | np.generic
    ):
        sigma = np.asarray(sigma)
        check_sigmas(sigma)
        if sigma.ndim > 1 or (sigma.ndim == 1 and batch.shape[0] not in (None, len(sigma))):
            raise InputError(
                f"Got {sigma.size} sigmas for {batch.shape[0]} images. Give one, or one for each image."
            )

    if isinstance(batch, np.ndarray):
        blurred = blur_each(batch, np.broadcast_to(sigma, len(batch)))
    else:
        from keras_vac.images.tensor_blur import blur_tensor  # Arrays need no Keras.

        blurred = blur_tensor(batch, sigma)
    return blurred if batched else blurred[0]

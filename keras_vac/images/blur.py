"""The one Gaussian blur, and how it runs on arrays in main memory."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.images.framing import is_batch
from keras_vac.images.sigmas import RADIUS_IN_SIGMAS, check_sigmas

# Up to this side, taking Python's lock back after each image costs as much as blurring it.
SMALL_SIDE = 48
# Matrix products overtake OpenCV's filter once the kernel is this wide.
_BANDS_FROM_SIGMA = 6
# Few enough that, at 224 px, BLAS starts no threads of its own beside the pipeline's.
_BAND_ROWS = 16
_CACHE_LINE = 64
_MIRROR = cv2.BORDER_REFLECT_101
# A sigma of these types has a value that can be checked. A tensor's may be unknown until it runs.
_CONSTANT_TYPES = (int, float, str, list, tuple, np.ndarray, np.generic)

# Takes float pixels and a sigma, and writes into the third argument.
_Filter = Callable[[np.ndarray, float, np.ndarray], None]


def gaussian_blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur with a normalised Gaussian of radius ceil(3 sigma).

    The border is mirrored without repeating its pixel.

    Args:
        images: One image or a batch, channels last; grey images may leave that axis out. An array
            or a tensor.
        sigma: In pixels: one number, or one for each image. At 0 the image comes back bit for bit.

    Returns:
        The same shape and dtype, an array for an array and a tensor for a tensor. Integers are
        rounded.
    """
    if not hasattr(images, "shape"):
        images = np.asarray(images)
    if is_batch(images.shape):
        return _blur_batch(images, sigma)
    return _blur_batch(images[None], sigma)[0]


def _blur_batch(images: Tensor, sigma: Tensor) -> Tensor:
    is_array = isinstance(images, np.ndarray)
    if is_array or isinstance(sigma, _CONSTANT_TYPES):
        sigma = np.asarray(sigma)
        check_sigmas(sigma)
        _check_sigma_count(sigma, images.shape[0])
    if is_array:
        return blur_each(images, np.broadcast_to(sigma, len(images)))

    from keras_vac.images.tensor_blur import blur_tensor  # Arrays need no Keras.

    return blur_tensor(images, sigma)


def _check_sigma_count(sigmas: np.ndarray, image_count: int | None) -> None:
    if sigmas.ndim == 0:
        return
    if sigmas.ndim > 1 or image_count not in (None, len(sigmas)):
        raise InputError(
            f"Got {sigmas.size} sigmas for {image_count} images. Give one, or one for each image."
        )


def blur_each(images: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """Blur each image of a batch by its own sigma. Those at 0 are copied, with no arithmetic."""
    blurred = _aligned_empty_like(images)
    if max(images.shape[1:3]) <= SMALL_SIDE:
        for sigma, rows in _rows_by_sigma(sigmas):
            _blur_rows(_filter_small_batch, images, rows, sigma, blurred)
        return blurred

    for row, sigma in zip(range(len(images)), sigmas.tolist(), strict=True):
        if sigma >= _BANDS_FROM_SIGMA:
            _blur_rows(_filter_by_bands, images, row, sigma, blurred)
        else:
            _blur_rows(_filter_by_taps, images, row, sigma, blurred)
    return blurred


def _blur_rows(
    apply_filter: _Filter,
    images: np.ndarray,
    rows: int | slice | np.ndarray,
    sigma: float,
    blurred: np.ndarray,
) -> None:
    """Blur `images[rows]` into `blurred[rows]`."""
    if not sigma:
        blurred[rows] = images[rows]
        return
    float_type = _float_type_for(images.dtype)
    source = images[rows].astype(float_type, copy=False)
    selects_a_view = not isinstance(rows, np.ndarray)
    if selects_a_view and images.dtype == float_type:
        apply_filter(source, sigma, blurred[rows])
        return
    pixels = np.empty(source.shape, float_type)
    apply_filter(source, sigma, pixels)
    if images.dtype.kind in "iu":
        np.rint(pixels, out=pixels)
    blurred[rows] = pixels


def _float_type_for(dtype: np.dtype) -> type[np.floating]:
    """float32, unless that would lose some of the pixels' precision."""
    most_bytes = 2 if dtype.kind in "iu" else 4
    if dtype.itemsize > most_bytes:
        return np.float64
    return np.float32


def _rows_by_sigma(sigmas: np.ndarray) -> list[tuple[float, slice | np.ndarray]]:
    """Each distinct sigma, and the images that have it."""
    levels = np.unique(sigmas).tolist()
    if len(levels) == 1:
        return [(levels[0], slice(None))]  # A slice saves two copies.
    return [(sigma, np.flatnonzero(sigmas == sigma)) for sigma in levels]


def _aligned_empty_like(images: np.ndarray) -> np.ndarray:
    """TensorFlow copies an array that does not start on a cache line."""
    memory = np.empty(images.nbytes + _CACHE_LINE, np.uint8)
    offset = -memory.ctypes.data % _CACHE_LINE
    return np.ndarray(images.shape, images.dtype, memory, offset)


def _filter_small_batch(images: np.ndarray, sigma: float, result: np.ndarray) -> None:
    """Down by a matrix product, and across with the batch as one tall picture."""
    count, height, *row_shape = images.shape
    columns = images.reshape(count, height, -1)
    blurred_down = filter_matrix(sigma, height, images.dtype) @ columns
    tall = blurred_down.reshape(-1, *row_shape)
    taps = _taps(sigma, images.dtype)
    identity = np.ones(1, images.dtype)
    cv2.sepFilter2D(tall, -1, taps, identity, result.reshape(tall.shape), borderType=_MIRROR)


@lru_cache(maxsize=64)
def filter_matrix(sigma: float, side: int, dtype: np.dtype) -> np.ndarray:
    """The (side, side) matrix that blurs a column of pixels."""
    eye = np.eye(side, dtype=dtype)
    if not sigma:
        return eye
    identity = np.ones(1, dtype)
    return cv2.sepFilter2D(eye, -1, identity, _taps(sigma, dtype), borderType=_MIRROR)


def _filter_by_taps(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    taps = _taps(sigma, image.dtype)
    cv2.sepFilter2D(image, -1, taps, taps, result, borderType=_MIRROR)


def _filter_by_bands(image: np.ndarray, sigma: float, result: np.ndarray) -> None:
    """Multiply each channel by the filter's matrix from both sides.

    The zeros far from the matrix's diagonal are left out.
    """
    height, width, channels = np.atleast_3d(image).shape
    planes, blurred_down = np.empty((2, channels, height, width), image.dtype)
    cv2.split(image, list(planes))
    for targets, sources, weights in _bands(sigma, height, image.dtype):
        np.matmul(weights, planes[:, sources], out=blurred_down[:, targets])
    for targets, sources, weights in _bands(sigma, width, image.dtype):
        np.matmul(blurred_down[..., sources], weights.T.copy(), out=planes[..., targets])
    cv2.merge(list(planes), result)


class _Band(NamedTuple):
    """A block of a filter's matrix: the pixels written, those read, and their weights."""

    targets: slice
    sources: slice
    weights: np.ndarray


@lru_cache(maxsize=32)
def _bands(sigma: float, side: int, dtype: np.dtype) -> list[_Band]:
    """The matrix that filters a mirrored line, in blocks."""
    taps = _taps(sigma, dtype)
    mirrored_line = np.pad(np.arange(side), len(taps) // 2, mode="reflect")
    windows = sliding_window_view(mirrored_line, len(taps))  # The pixels that each pixel reads.
    bands = []
    for first in range(0, side, _BAND_ROWS):
        targets = slice(first, first + _BAND_ROWS)
        start = windows[targets].min()
        stop = windows[targets].max() + 1
        # Near the border a window reads a pixel twice, and the two taps add up.
        rows = [np.bincount(window - start, taps, stop - start) for window in windows[targets]]
        bands.append(_Band(targets, slice(start, stop), np.array(rows, dtype)))
    return bands


@lru_cache(maxsize=32)
def _taps(sigma: float, dtype: np.dtype) -> np.ndarray:
    radius = math.ceil(RADIUS_IN_SIGMAS * sigma)
    offsets = np.arange(-radius, radius + 1)
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    return (weights / weights.sum()).astype(dtype)

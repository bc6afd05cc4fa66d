"""Conversions and filters that corruptions share.

A batch is (N, H, W, C) in grey levels. Filters give float32.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from keras_vac._utils.types import Images, Picture

# Keeps float32's 99.99999 from being truncated to 99.
_ROUNDING_SLACK = np.float32(1e-4)


def truncate(values: np.ndarray) -> Images:
    """Clip to 0-255 and drop the fraction. The benchmark truncates; it does not round."""
    values = values + _ROUNDING_SLACK
    values.clip(0, 255, out=values)
    return values.astype(np.uint8)


def for_each_image(
    operation: Callable[..., object], images: Images, *per_image: np.ndarray
) -> Images:
    """Call an OpenCV `operation(image, *its rows of per_image, dst=...)`, and batch the results.

    OpenCV's last bit can depend on where a pixel lies in its array, so images are not joined into
    one tall picture.
    """
    results = np.empty(images.shape, images.dtype)
    for image, result, *arguments in zip(images, results, *per_image, strict=True):
        operation(image, *arguments, dst=result)
    return results


def to_grey(images: Images) -> Images:
    """Pillow's rounded luma of a uint8 batch, in one channel."""
    count, height, width, channels = images.shape
    if channels == 1:
        return images
    strip = Image.fromarray(images.reshape(count * height, width, 3))
    return np.asarray(strip.convert("L")).reshape(count, height, width, 1)


def to_rgb(images: Images) -> Images:
    """Repeat the one channel of a uint8 or float32 batch.

    NumPy broadcasts slowly along so short an axis.
    """
    count, height, width, _ = images.shape
    strip = images.reshape(count * height, width)
    return cv2.cvtColor(strip, cv2.COLOR_GRAY2RGB).reshape(count, height, width, 3)


def with_channels_of(images: Images, grey: Images) -> Images:
    """A one-channel batch, with as many channels as `images`."""
    if images.shape[-1] == 3:
        return to_rgb(grey)
    return grey


def to_hsv(images: Images) -> np.ndarray:
    """RGB as float32 hue (degrees), saturation (0 to 1) and value (grey levels)."""
    convert = partial(cv2.cvtColor, code=cv2.COLOR_RGB2HSV)
    return for_each_image(convert, images.astype(np.float32))


def from_hsv(hsv: np.ndarray) -> Images:
    """The inverse of `to_hsv`, still in float32."""
    convert = partial(cv2.cvtColor, code=cv2.COLOR_HSV2RGB)
    return for_each_image(convert, hsv)


def gaussian(
    images: Images, sigma: float, cut: float = 4, border: int = cv2.BORDER_REPLICATE
) -> Images:
    """A Gaussian filter over height and width, cut at `cut` sigmas."""
    images = images.astype(np.float32, copy=False)
    radius = int(cut * sigma + 0.5)
    if radius == 0:
        return images
    if 2 * radius > max(images.shape[1:3]):
        return _gaussian_by_matrices(images, sigma, radius, border)
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)

    def blur(image: Picture, dst: Picture) -> None:
        cv2.sepFilter2D(image, -1, kernel, kernel, dst, borderType=border)

    return for_each_image(blur, images)


def _gaussian_by_matrices(images: Images, sigma: float, radius: int, border: int) -> Images:
    """A kernel wider than the image is cheaper once it is folded into one matrix for each axis."""
    _, height, width, _ = images.shape
    vertical = _gaussian_matrix(height, sigma, radius, border)
    horizontal = _gaussian_matrix(width, sigma, radius, border)
    planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
    blurred = vertical @ planes @ horizontal.T
    return np.ascontiguousarray(blurred.transpose(0, 2, 3, 1))


@lru_cache(maxsize=16)
def _gaussian_matrix(side: int, sigma: float, radius: int, border: int) -> np.ndarray:
    """Row i holds each pixel's weight in pixel i, with what lies beyond the border folded in."""
    padded_axis = range(-radius, side + radius)
    sources = np.array([cv2.borderInterpolate(index, side, border) for index in padded_axis])
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma).ravel()
    windows = sliding_window_view(sources, len(kernel))
    rows = [np.bincount(window, weights=kernel, minlength=side) for window in windows]
    return np.array(rows, np.float32)


def streak(images: Images, radius: int, sigma: float, degrees: np.ndarray) -> Images:
    """A one-sided Gaussian blur of a uint8 batch along one angle for each image.

    An angle of 0 reads the pixels to the right, and one of 90 those below. The result is truncated
    to uint8.
    """
    count, height, width, channels = images.shape
    weights = _streak_weights(radius, sigma)
    down, right = _streak_offsets(len(weights), degrees)
    margins = ((0, 0), (-down.min(), down.max()), (-right.min(), right.max()), (0, 0))
    padded = np.pad(images, margins, mode="edge").astype(np.float32)
    windows = sliding_window_view(padded, (height, width), axis=(1, 2))
    windows = np.moveaxis(windows, 3, -1)  # (N, top, left, H, W, C)

    total = np.zeros((count * height, width * channels), np.float32)
    for weight, tops, lefts in zip(weights, down - down.min(), right - right.min(), strict=True):
        shifted = _pick_windows(windows, tops, lefts)
        cv2.scaleAdd(shifted.reshape(total.shape), weight, total, dst=total)
    return total.astype(np.uint8).reshape(images.shape)


def _streak_weights(radius: int, sigma: float) -> list[float]:
    # Multiples of 2**-16 that add up to 1 make every sum over uint8 pixels exact in float32,
    # whatever the batch.
    bell = np.exp(-0.5 * (np.arange(2 * radius + 1) / sigma) ** 2)
    running_total = np.round(np.cumsum(bell) / bell.sum() * 2**16) / 2**16
    weights = np.diff(running_total, prepend=0)
    return np.trim_zeros(weights, "b").tolist()


def _streak_offsets(taps: int, degrees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many pixels down, and how many to the right, each tap reads. Both are (taps, N)."""
    distances = np.arange(taps)[:, None]
    radians = np.radians(degrees, dtype=np.float64)
    down = np.ceil(distances * np.sin(radians) - 0.5).astype(int)
    right = np.ceil(distances * np.cos(radians) - 0.5).astype(int)
    return down, right


def _pick_windows(windows: np.ndarray, tops: np.ndarray, lefts: np.ndarray) -> np.ndarray:
    count = len(windows)
    if count == 1:
        return windows[0, tops[0], lefts[0]]  # A view, where arrays of indices would make a copy.
    return windows[np.arange(count), tops, lefts]


def zoom(images: Images, factor: float) -> Images:
    """Enlarge the centre of each image bilinearly, keeping the size."""
    images = images.astype(np.float32, copy=False)
    _, height, width, _ = images.shape
    step_y, top = _zoom_axis(height, factor)
    step_x, left = _zoom_axis(width, factor)
    matrix = np.array([[step_x, 0, left], [0, step_y, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP

    def warp(image: Picture, dst: Picture) -> None:
        cv2.warpAffine(image, matrix, (width, height), dst, flags, cv2.BORDER_REPLICATE)

    return for_each_image(warp, images)


def _zoom_axis(side: int, factor: float) -> tuple[float, float]:
    """The step and the offset with which pixel i is read from `step * i + offset`.

    That equals what the benchmark does: it crops, enlarges and crops again.
    """
    cropped = math.ceil(round(side / factor, 9))
    enlarged = math.floor(round(cropped * factor + 0.5, 9))
    step = (cropped - 1) / max(enlarged - 1, 1)
    first_margin = (side - cropped) // 2
    second_margin = (enlarged - side) // 2
    return step, first_margin + second_margin * step

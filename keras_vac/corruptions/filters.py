"""The filters that several corruptions are built from. Each takes a batch and returns it in float32, unless it says."""

import math
from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from keras_vac.corruptions.pixels import each


def gaussian(images: np.ndarray, sigma: float, cut: float = 4, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """A Gaussian filter over height and width, cut at `cut` sigmas."""
    images = images.astype(np.float32, copy=False)
    height, width = images.shape[1:3]
    radius = int(cut * sigma + 0.5)
    if radius == 0:
        return images
    if 2 * radius > max(height, width):
        # A kernel wider than the image is cheaper once it is folded into one matrix for each axis.
        down, across = (_folded_gaussian(side, sigma, radius, border) for side in (height, width))
        planes = np.ascontiguousarray(images.transpose(0, 3, 1, 2))
        return np.ascontiguousarray((down @ planes @ across.T).transpose(0, 2, 3, 1))
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)
    return each(lambda image, dst: cv2.sepFilter2D(image, -1, kernel, kernel, dst, borderType=border), images)


@lru_cache(maxsize=16)
def _folded_gaussian(side: int, sigma: float, radius: int, border: int) -> np.ndarray:
    sources = np.array([cv2.borderInterpolate(place, side, border) for place in range(-radius, side + radius)])
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma).ravel()
    rows = [np.bincount(window, kernel, side) for window in sliding_window_view(sources, len(kernel))]
    return np.array(rows, np.float32)


def streak(images: np.ndarray, radius: int, sigma: float, degrees: np.ndarray) -> np.ndarray:
    """A one-sided Gaussian blur of a uint8 batch along one angle for each image, truncated to uint8.

    An angle of 0 reads the pixels to the right, and one of 90 those below.
    """
    count, height, width, _ = images.shape
    weights = _streak_weights(radius, sigma)
    taps, radians = np.arange(len(weights))[:, None], np.radians(degrees, dtype=np.float64)
    down = np.ceil(taps * np.sin(radians) - 0.5).astype(int)
    right = np.ceil(taps * np.cos(radians) - 0.5).astype(int)

    margins = ((0, 0), (-down.min(), down.max()), (-right.min(), right.max()), (0, 0))
    padded = np.pad(images, margins, mode="edge").astype(np.float32)
    windows = np.moveaxis(sliding_window_view(padded, (height, width), axis=(1, 2)), 3, -1)
    total = np.zeros((count * height, images[0, 0].size), np.float32)
    for weight, tops, lefts in zip(weights, down - down.min(), right - right.min(), strict=True):
        cv2.scaleAdd(windows[np.arange(count), tops, lefts].reshape(total.shape), weight, total, total)
    return total.astype(np.uint8).reshape(images.shape)


def _streak_weights(radius: int, sigma: float) -> list[float]:
    # Multiples of 2**-16 that add up to 1 make every sum over uint8 pixels exact in float32, whatever the batch.
    bell = np.exp(-0.5 * (np.arange(2 * radius + 1) / sigma) ** 2)
    running_total = np.round(np.cumsum(bell) / bell.sum() * 2**16) / 2**16
    return np.trim_zeros(np.diff(running_total, prepend=0), "b").tolist()


def zoom(images: np.ndarray, factor: float) -> np.ndarray:
    """Enlarge the centre of each image bilinearly, keeping the size."""
    images = images.astype(np.float32, copy=False)
    height, width = images.shape[1:3]
    (step_y, top), (step_x, left) = _zoom_axis(height, factor), _zoom_axis(width, factor)
    sources = np.array([[step_x, 0, left], [0, step_y, top]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return each(
        lambda image, dst: cv2.warpAffine(image, sources, (width, height), dst, flags, cv2.BORDER_REPLICATE), images
    )


def _zoom_axis(side: int, factor: float) -> tuple[float, float]:
    """The benchmark crops, enlarges and crops again. That reads pixel i from `step * i + offset`; return those two."""
    cropped = math.ceil(round(side / factor, 9))
    enlarged = math.floor(round(cropped * factor + 0.5, 9))
    step = (cropped - 1) / max(enlarged - 1, 1)
    return step, (side - cropped) // 2 + (enlarged - side) // 2 * step

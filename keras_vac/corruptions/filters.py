"""Conversions and filters that corruptions share. A batch is (N, H, W, C) in grey levels; filters give float32."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

# Keeps float32's 99.99999 from being truncated to 99.
_ROUNDING_SLACK = np.float32(1e-4)


def truncate(values: np.ndarray) -> np.ndarray:
    """Clip to 0-255 and drop the fraction. The benchmark truncates; it does not round."""
    values = values + _ROUNDING_SLACK
    return values.clip(0, 255, out=values).astype(np.uint8)


def each(
    operation: Callable[..., Any], images: np.ndarray, *arguments: Iterable[Any]
) -> np.ndarray:
    """Call an OpenCV `operation(image, *its arguments, dst=...)` on every image, and return the batch of results.

    OpenCV's last bit can depend on where a pixel lies in its array, so images are not joined into one tall picture.
    """
    results = np.empty(images.shape, images.dtype)
    for image, result, *own in zip(images, results, *arguments, strict=True):
        operation(image, *own, dst=result)
    return results


def to_grey(images: np.ndarray) -> np.ndarray:
    """Pillow's rounded luma of a uint8 batch, in one channel."""
    count, height, width, channels = images.shape
    if channels == 1:
        return images
    strip = Image.fromarray(images.reshape(count * height, width, 3))
    return np.asarray(strip.convert("L")).reshape(count, height, width, 1)


def to_rgb(images: np.ndarray) -> np.ndarray:
    """Repeat the one channel of a uint8 or float32 batch. NumPy broadcasts slowly along so short an axis."""
    count, height, width, _ = images.shape
    return cv2.cvtColor(images.reshape(count * height, width), cv2.COLOR_GRAY2RGB).reshape(
        count, height, width, 3
    )


def like(images: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """A one-channel batch, with as many channels as `images`."""
    return to_rgb(plane) if images.shape[-1] == 3 else plane


def to_hsv(images: np.ndarray) -> np.ndarray:
    """RGB as float32 hue (degrees), saturation (0 to 1) and value (grey levels)."""
    return each(
        lambda image, dst: cv2.cvtColor(image, cv2.COLOR_RGB2HSV, dst), images.astype(np.float32)
    )


def from_hsv(hsv: np.ndarray) -> np.ndarray:
    """The inverse of `to_hsv`, still in float32."""
    return each(lambda image, dst: cv2.cvtColor(image, cv2.COLOR_HSV2RGB, dst), hsv)


def gaussian(
    images: np.ndarray, sigma: float, cut: float = 4, border: int = cv2.BORDER_REPLICATE
) -> np.ndarray:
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
    return each(
        lambda image, dst: cv2.sepFilter2D(image, -1, kernel, kernel, dst, borderType=border),
        images,
    )


@lru_cache(maxsize=16)
def _folded_gaussian(side: int, sigma: float, radius: int, border: int) -> np.ndarray:
    sources = np.array(
        [cv2.borderInterpolate(place, side, border) for place in range(-radius, side + radius)]
    )
    kernel = cv2.getGaussianKernel(2 * radius + 1, sigma).ravel()
    rows = [
        np.bincount(window, kernel, side) for window in sliding_window_view(sources, len(kernel))
    ]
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
        moved = (
            windows[np.arange(count), tops, lefts] if count > 1 else windows[0, tops[0], lefts[0]]
        )  # A view.
        cv2.scaleAdd(moved.reshape(total.shape), weight, total, total)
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
        lambda image, dst: cv2.warpAffine(
            image, sources, (width, height), dst, flags, cv2.BORDER_REPLICATE
        ),
        images,
    )


def _zoom_axis(side: int, factor: float) -> tuple[float, float]:
    """The benchmark crops, enlarges and crops again. That reads pixel i from `step * i + offset`; return those two."""
    cropped = math.ceil(round(side / factor, 9))
    enlarged = math.floor(round(cropped * factor + 0.5, 9))
    step = (cropped - 1) / max(enlarged - 1, 1)
    return step, (side - cropped) // 2 + (enlarged - side) // 2 * step

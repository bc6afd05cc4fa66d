"""Conversions that the corruptions share. A batch is (N, H, W, C), and its values are grey levels, 0 to 255."""

from collections.abc import Callable, Iterable
from typing import Any

import cv2
import numpy as np
from PIL import Image

# Keeps float32's 99.99999 from being truncated to 99.
_ROUNDING_SLACK = np.float32(1e-4)


def truncate(values: np.ndarray) -> np.ndarray:
    """Clip to 0-255 and drop the fraction. The benchmark truncates; it does not round."""
    values = values + _ROUNDING_SLACK
    return values.clip(0, 255, out=values).astype(np.uint8)


def each(operation: Callable[..., Any], images: np.ndarray, *arguments: Iterable[Any]) -> np.ndarray:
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
    return cv2.cvtColor(images.reshape(count * height, width), cv2.COLOR_GRAY2RGB).reshape(count, height, width, 3)


def like(images: np.ndarray, plane: np.ndarray) -> np.ndarray:
    """A one-channel batch, with as many channels as `images`."""
    return to_rgb(plane) if images.shape[-1] == 3 else plane


def to_hsv(images: np.ndarray) -> np.ndarray:
    """RGB as float32 hue (degrees), saturation (0 to 1) and value (grey levels)."""
    return each(lambda image, dst: cv2.cvtColor(image, cv2.COLOR_RGB2HSV, dst), images.astype(np.float32))


def from_hsv(hsv: np.ndarray) -> np.ndarray:
    """The inverse of `to_hsv`, still in float32."""
    return each(lambda image, dst: cv2.cvtColor(image, cv2.COLOR_HSV2RGB, dst), hsv)

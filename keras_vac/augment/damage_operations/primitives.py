"""What the operations are built from: noise, tone curves, resizing and blurs.

OpenCV drops the channel axis of a grey image, so its results are reshaped.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from keras_vac._utils.types import Picture

# The 256 grey levels from 0 to 1, as a column. It is the tone curve that changes nothing.
LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
# From this side on, what is smooth is made at a smaller size, where it looks the same.
LARGE_SIDE = 192


def short_side(image: Picture) -> int:
    return min(image.shape[:2])


def noise_scale(image: Picture) -> float:
    """Shrinking a picture averages its noise away, so a small one gets less."""
    return min(math.sqrt(short_side(image) / 128), 1)


def log_uniform(low: float, high: float, random: Generator) -> float:
    return low * (high / low) ** random.random()


def normal_noise(shape: tuple[int, ...], random: Generator) -> np.ndarray:
    """A random slice of a pool, since drawing each value would cost more than all the rest."""
    pool = _noise_pool()
    size = math.prod(shape)
    if size > len(pool) // 2:
        return random.standard_normal(shape, np.float32)
    start = random.integers(len(pool) - size)
    return pool[start : start + size].reshape(shape)


@cache
def _noise_pool() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**21, np.float32)


def smooth_noise(image: Picture, cells: float, random: Generator, channels: int = 1) -> np.ndarray:
    """A field of about unit deviation, with `cells` independent values along the short side."""
    grid = []
    for side in image.shape[:2]:
        count = round(cells * side / short_side(image))
        grid.append(min(max(count, 2), side))
    coarse = normal_noise((*grid, channels), random)
    return resize(coarse, image.shape, cv2.INTER_CUBIC)


def resize(image: Picture, shape: Sequence[int], interpolation: int) -> Picture:
    height, width = shape[:2]
    resized = cv2.resize(image, (width, height), interpolation=interpolation)
    return resized.reshape(height, width, -1)


def add(image: Picture, field: np.ndarray) -> Picture:
    """The sum, rounded and clipped. The field may have one channel for all."""
    total = cv2.add(image, _with_channels_of(image, field), dtype=cv2.CV_8U)
    return total.reshape(image.shape)


def multiply(image: Picture, field: np.ndarray) -> Picture:
    """The product, rounded and clipped. The field may have one channel for all."""
    product = cv2.multiply(image, _with_channels_of(image, field), dtype=cv2.CV_8U)
    return product.reshape(image.shape)


def _with_channels_of(image: Picture, field: np.ndarray) -> np.ndarray:
    if field.shape == image.shape:
        return field
    return cv2.cvtColor(field, cv2.COLOR_GRAY2RGB)


def apply_curves(image: Picture, curves: np.ndarray) -> Picture:
    """Map each grey level to its row of `curves`, whose values run from 0 to 1.

    There is a column for each channel, or one for all.
    """
    table = (255 * curves.clip(0, 1) + 0.5).astype(np.uint8)
    return cv2.LUT(image, table[None]).reshape(image.shape)


def apply_kernel(image: Picture, kernel: np.ndarray) -> Picture:
    normalised = (kernel / kernel.sum()).astype(np.float32)
    return cv2.filter2D(image, -1, normalised).reshape(image.shape)


def blur(image: Picture, width: float, make_kernel: Callable[[float], np.ndarray]) -> Picture:
    """Filter with `make_kernel(width)`. A wide blur of a large image is done at a smaller size."""
    if short_side(image) < LARGE_SIDE or width < 8:
        return apply_kernel(image, make_kernel(width))

    halvings = 2 if width >= 20 else 1
    small = image
    for _ in range(halvings):
        half_size = [side // 2 for side in small.shape[:2]]
        small = resize(small, half_size, cv2.INTER_AREA)
    blurred = apply_kernel(small, make_kernel(width / 2**halvings))
    return resize(blurred, image.shape, cv2.INTER_LINEAR)


def motion_blur(image: Picture, length: float, random: Generator) -> Picture:
    """Smear the image along a slightly bent path, in a random direction."""
    return blur(image, length, lambda scaled_length: _path_kernel(scaled_length, random))


def _path_kernel(length: float, random: Generator) -> np.ndarray:
    """How many points of a random path fall in each pixel."""
    radius = math.ceil(length / 2) + 1
    steps = np.linspace(-0.5, 0.5, 8 * math.ceil(length) + 1)
    direction = random.uniform(0, math.pi)
    bend = random.normal(0, 0.5)
    angles = direction + bend * steps

    def nearest_pixels(offsets: np.ndarray) -> np.ndarray:
        jitter = random.uniform(-0.5, 0.5, len(offsets))
        return np.rint(radius + offsets + jitter).astype(int)

    rows = nearest_pixels(length * steps * np.sin(angles))
    columns = nearest_pixels(length * steps * np.cos(angles))
    side = 2 * radius + 1
    counts = np.bincount(rows * side + columns, minlength=side**2)
    return counts.reshape(side, side)

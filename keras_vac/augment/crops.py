"""Random crops."""

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from keras_vac._utils.types import Images, Picture
from keras_vac.images.framing import Framing, resize, with_channels

Padding = Literal["constant", "reflect"]

CROPS = ("shift", "nudge", "resized", "none")
# How far each crop that moves the image may do so, as a share of its side, and what fills the gap.
_BORDERS: dict[str, tuple[float, Padding]] = {
    "shift": (1 / 8, "constant"),
    "nudge": (1 / 16, "reflect"),
}
_LOG_ASPECT_RANGE = np.log((3 / 4, 4 / 3)).tolist()
_ATTEMPTS = 10


class _Window(NamedTuple):
    top: float
    left: float
    bottom: float
    right: float


def border(crop: str, height: int, width: int) -> tuple[int, Padding]:
    """How far an image may move, and the mode of padding."""
    if crop not in _BORDERS:
        return 0, "constant"
    share, mode = _BORDERS[crop]
    return round(share * min(height, width)), mode


def shifted(images: Images, crop: str, random: Generator) -> Images:
    """For each image of a batch, a window of the same size from within its border."""
    count, height, width, _ = images.shape
    margin, mode = border(crop, height, width)
    if not margin:
        return images
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode)
    corners = random.integers(2 * margin + 1, size=(count, 2)).tolist()
    windows = []
    for image, (top, left) in zip(padded, corners, strict=True):
        windows.append(image[top : top + height, left : left + width])
    return np.stack(windows)


def resized_crop(
    image: Picture,
    framing: Framing,
    min_area: float,
    random: Generator,
    is_reduced: bool = False,
) -> Picture:
    """A window of random area and proportions, resized to the model's input.

    A picture that `is_reduced` is near enough to that size to need no antialiasing, which takes
    most of the time.
    """
    height, width = image.shape[:2]
    window = _random_window(height, width, framing, min_area, random)
    if window is None:
        return framing(image)

    rows = slice(int(window.top), math.ceil(window.bottom))
    columns = slice(int(window.left), math.ceil(window.right))
    if not framing.antialiases:
        return framing(image[rows, columns])
    if is_reduced:
        resized = cv2.resize(image[rows, columns], framing.size[::-1])
    else:
        box = (window.left, window.top, min(window.right, width), min(window.bottom, height))
        resized = resize(image, framing.size, box)
    return with_channels(resized, framing.channels)


def _random_window(
    height: int, width: int, framing: Framing, min_area: float, random: Generator
) -> _Window | None:
    """The first of several draws that fits inside the picture, if any does."""
    input_height, input_width = framing.size
    for _ in range(_ATTEMPTS):
        area = height * width * random.uniform(min_area, 1)
        stretch = math.exp(random.uniform(*_LOG_ASPECT_RANGE))
        aspect = stretch * input_width / input_height
        crop_height = math.sqrt(area / aspect)
        crop_width = math.sqrt(area * aspect)
        if crop_height <= height and crop_width <= width:
            top = random.uniform(0, height - crop_height)
            left = random.uniform(0, width - crop_width)
            return _Window(top, left, top + crop_height, left + crop_width)
    return None

"""Random crops."""

import math
from typing import Literal

import cv2
import numpy as np

from keras_vac.images.framing import Framing, resize, with_channels

CROPS = ("shift", "nudge", "resized", "none")
# The reach of each crop that moves the image, as a share of its side, and what fills the border.
_MOVES: dict[str, tuple[float, Literal["constant", "reflect"]]] = {
    "shift": (1 / 8, "constant"),
    "nudge": (1 / 16, "reflect"),
}
_LOG_ASPECTS = np.log((3 / 4, 4 / 3)).tolist()
_ATTEMPTS = 10


def border(crop: str, height: int, width: int) -> tuple[int, Literal["constant", "reflect"]]:
    """How far an image may move, and the mode of padding."""
    share, mode = _MOVES.get(crop, (0, "constant"))
    return round(share * min(height, width)), mode


def shifted(images: np.ndarray, crop: str, random: np.random.Generator) -> np.ndarray:
    """For each image of a batch, a window of the same size from within its border."""
    count, height, width, _ = images.shape
    margin, mode = border(crop, height, width)
    if not margin:
        return images
    padded = np.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode)
    corners = random.integers(2 * margin + 1, size=(count, 2)).tolist()
    return np.stack(
        [
            padded[n, top : top + height, left : left + width]
            for n, (top, left) in enumerate(corners)
        ]
    )


def resized_crop(
    image: np.ndarray,
    framing: Framing,
    min_area: float,
    random: np.random.Generator,
    is_reduced: bool = False,
) -> np.ndarray:
    """A window of random area and proportions, resized to the model's input.

    A picture that `is_reduced` is near enough to that size to need no antialiasing, which takes most of the time.
    """
    height, width = image.shape[:2]
    for _ in range(_ATTEMPTS):
        area = height * width * random.uniform(min_area, 1)
        aspect = math.exp(random.uniform(*_LOG_ASPECTS)) * framing.size[1] / framing.size[0]
        crop_height, crop_width = math.sqrt(area / aspect), math.sqrt(area * aspect)
        if crop_height <= height and crop_width <= width:
            top, left = (
                random.uniform(0, height - crop_height),
                random.uniform(0, width - crop_width),
            )
            if is_reduced:
                window = image[
                    int(top) : math.ceil(top + crop_height),
                    int(left) : math.ceil(left + crop_width),
                ]
                return with_channels(cv2.resize(window, framing.size[::-1]), framing.channels)
            box = left, top, min(left + crop_width, width), min(top + crop_height, height)
            return with_channels(resize(image, framing.size, box), framing.channels)
    return framing(image)

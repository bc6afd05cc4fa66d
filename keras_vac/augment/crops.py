"""Random crops."""

import math

import numpy as np

from keras_vac.images.framing import Framing, resize, with_channels

CROPS = ("shift", "resized", "none")
_PAD_SHARE = 1 / 8  # 4 px at 32 px
_ASPECTS = (3 / 4, 4 / 3)
_ATTEMPTS = 10


def shift_margin(height: int, width: int) -> int:
    return round(_PAD_SHARE * min(height, width))


def shifted(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A crop of the same size from the image padded with zeros."""
    height, width, channels = image.shape
    pad = shift_margin(height, width)
    padded = np.zeros((height + 2 * pad, width + 2 * pad, channels), image.dtype)
    padded[pad : pad + height, pad : pad + width] = image
    top, left = random.integers(2 * pad + 1, size=2)
    return padded[top : top + height, left : left + width]


def resized_crop(image: np.ndarray, framing: Framing, min_area: float, random: np.random.Generator) -> np.ndarray:
    """A window of random area and proportions, resized to the model's input."""
    height, width = image.shape[:2]
    for _ in range(_ATTEMPTS):
        area = height * width * random.uniform(min_area, 1)
        aspect = math.exp(random.uniform(*np.log(_ASPECTS))) * framing.size[1] / framing.size[0]
        crop_height, crop_width = math.sqrt(area / aspect), math.sqrt(area * aspect)
        if crop_height <= height and crop_width <= width:
            top, left = random.uniform(0, height - crop_height), random.uniform(0, width - crop_width)
            box = left, top, min(left + crop_width, width), min(top + crop_height, height)
            return with_channels(resize(image, framing.size, box), framing.channels)
    return framing(image)

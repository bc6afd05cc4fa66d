"""The operations of RandAugment and AutoAugment, at torchvision's magnitudes.

Each takes a Pillow image and a strength from -1 to 1. Geometry takes the nearest pixel and fills with black.
"""

import math
from collections.abc import Callable
from typing import Any

from PIL import Image, ImageEnhance, ImageOps

Operation = Callable[[Image.Image, float], Image.Image]
_MOST_SHEAR, _MOST_SHIFT, _MOST_DEGREES, _MOST_ENHANCEMENT = 0.3, 150 / 331, 30, 0.9


def _warp(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, Image.Resampling.NEAREST)


def _enhancer(kind: Any) -> Operation:
    return lambda image, strength: kind(image).enhance(1 + _MOST_ENHANCEMENT * strength)


OPERATIONS: dict[str, Operation] = {
    "identity": lambda image, strength: image,
    "shear_x": lambda image, strength: _warp(image, 1, _MOST_SHEAR * strength, 0, 0, 1, 0),
    "shear_y": lambda image, strength: _warp(image, 1, 0, 0, _MOST_SHEAR * strength, 1, 0),
    "translate_x": lambda image, strength: _warp(image, 1, 0, -int(_MOST_SHIFT * image.width * strength), 0, 1, 0),
    "translate_y": lambda image, strength: _warp(image, 1, 0, 0, 0, 1, -int(_MOST_SHIFT * image.height * strength)),
    "rotate": lambda image, strength: image.rotate(_MOST_DEGREES * strength),
    "brightness": _enhancer(ImageEnhance.Brightness),
    "color": _enhancer(ImageEnhance.Color),
    "contrast": _enhancer(ImageEnhance.Contrast),
    "sharpness": _enhancer(ImageEnhance.Sharpness),
    "posterize": lambda image, strength: ImageOps.posterize(image, 8 - round(4 * abs(strength))),
    "solarize": lambda image, strength: ImageOps.solarize(image, math.ceil(round(255 * (1 - abs(strength)), 6))),
    "autocontrast": lambda image, strength: ImageOps.autocontrast(image),
    "equalize": lambda image, strength: ImageOps.equalize(image),
    "invert": lambda image, strength: ImageOps.invert(image),
}

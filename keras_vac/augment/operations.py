"""The operations of RandAugment and AutoAugment, at torchvision's magnitudes.

An operation takes an (H, W, 1 or 3) uint8 image and a strength from -1 to 1. Geometry takes the
nearest pixel and fills with black. The tone curves give the pixels of Pillow's `ImageOps`, which
spends far longer building its tables.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from keras_vac._utils.types import Picture
from keras_vac.images.framing import as_pillow

Operation = Callable[[Picture, float], Picture]

_MAX_SHEAR = 0.3
_MAX_TRANSLATION = 150 / 331  # As a share of the side.
_MAX_DEGREES = 30
_MAX_ENHANCEMENT = 0.9
_LEVELS = np.arange(256, dtype=np.uint8)


def _identity(image: Picture, strength: float) -> Picture:
    return image


def _shear_x(image: Picture, strength: float) -> Picture:
    return _affine(image, (1, _MAX_SHEAR * strength, 0, 0, 1, 0))


def _shear_y(image: Picture, strength: float) -> Picture:
    return _affine(image, (1, 0, 0, _MAX_SHEAR * strength, 1, 0))


def _translate_x(image: Picture, strength: float) -> Picture:
    pixels = int(_MAX_TRANSLATION * image.shape[1] * strength)
    return _affine(image, (1, 0, -pixels, 0, 1, 0))


def _translate_y(image: Picture, strength: float) -> Picture:
    pixels = int(_MAX_TRANSLATION * image.shape[0] * strength)
    return _affine(image, (1, 0, 0, 0, 1, -pixels))


def _affine(image: Picture, matrix: tuple[float, ...]) -> Picture:
    """`matrix` holds, row by row, the 2 × 3 map from a pixel's x and y to those of its source."""
    picture = as_pillow(image)
    warped = picture.transform(
        picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.NEAREST
    )
    return np.asarray(warped).reshape(image.shape)


def _rotate(image: Picture, strength: float) -> Picture:
    rotated = as_pillow(image).rotate(_MAX_DEGREES * strength)
    return np.asarray(rotated).reshape(image.shape)


def _enhancement(enhancer: Callable[[Image.Image], "ImageEnhance._Enhance"]) -> Operation:
    """The operation for one of `ImageEnhance`'s classes."""

    def enhance(image: Picture, strength: float) -> Picture:
        factor = 1 + _MAX_ENHANCEMENT * strength
        enhanced = enhancer(as_pillow(image)).enhance(factor)
        return np.asarray(enhanced).reshape(image.shape)

    return enhance


def _posterize(image: Picture, strength: float) -> Picture:
    dropped_bits = round(4 * abs(strength))
    mask = 256 - 2**dropped_bits
    return image & mask


def _solarize(image: Picture, strength: float) -> Picture:
    # Rounded first, so that an error in the last digit does not raise the threshold by a level.
    threshold = math.ceil(round(255 * (1 - abs(strength)), 6))
    table = np.concatenate([_LEVELS[:threshold], ~_LEVELS[threshold:]])
    return cv2.LUT(image, table).reshape(image.shape)


def _autocontrast(image: Picture, strength: float) -> Picture:
    return _map_each_channel(image, _autocontrast_table)


def _equalize(image: Picture, strength: float) -> Picture:
    return _map_each_channel(image, _equalize_table)


def _map_each_channel(image: Picture, table_for: Callable[[np.ndarray], np.ndarray]) -> Picture:
    channels = [cv2.LUT(channel, table_for(channel)) for channel in cv2.split(image)]
    return cv2.merge(channels).reshape(image.shape)


def _autocontrast_table(channel: np.ndarray) -> np.ndarray:
    darkest, lightest, *_ = cv2.minMaxLoc(channel)
    if darkest == lightest:
        return _LEVELS
    scale = 255 / (lightest - darkest)
    stretched = _LEVELS * scale - darkest * scale
    # The levels that wrap round do not occur in the channel.
    return stretched.astype(int).astype(np.uint8)


def _equalize_table(channel: np.ndarray) -> np.ndarray:
    counts = np.bincount(channel.ravel(), minlength=256)
    pixels_per_level = (channel.size - counts[channel.max()]) // 255
    if pixels_per_level == 0:
        return _LEVELS
    darker_counts = counts.cumsum() - counts
    levels = (darker_counts + pixels_per_level // 2) // pixels_per_level
    return np.minimum(levels, 255).astype(np.uint8)


def _invert(image: Picture, strength: float) -> Picture:
    return ~image


OPERATIONS: dict[str, Operation] = {
    "identity": _identity,
    "shear_x": _shear_x,
    "shear_y": _shear_y,
    "translate_x": _translate_x,
    "translate_y": _translate_y,
    "rotate": _rotate,
    "brightness": _enhancement(ImageEnhance.Brightness),
    "color": _enhancement(ImageEnhance.Color),
    "contrast": _enhancement(ImageEnhance.Contrast),
    "sharpness": _enhancement(ImageEnhance.Sharpness),
    "posterize": _posterize,
    "solarize": _solarize,
    "autocontrast": _autocontrast,
    "equalize": _equalize,
    "invert": _invert,
}

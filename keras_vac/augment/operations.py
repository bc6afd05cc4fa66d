"""The operations of RandAugment and AutoAugment at torchvision's magnitudes, and the policies that AutoAugment found.

An operation takes an (H, W, 1 or 3) uint8 image and a strength from -1 to 1. Geometry takes the nearest pixel and fills
with black. The tone curves give the pixels of Pillow's `ImageOps`, which spends far longer building its tables.
"""

import math
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageEnhance

from keras_vac.images.framing import as_pillow

Operation = Callable[[np.ndarray, float], np.ndarray]
_MOST_SHEAR, _MOST_SHIFT, _MOST_DEGREES, _MOST_ENHANCEMENT = 0.3, 150 / 331, 30, 0.9
_LEVELS = np.arange(256, dtype=np.uint8)


def _by_pillow(change: Callable[[Image.Image, float], Image.Image]) -> Operation:
    return lambda image, strength: np.asarray(change(as_pillow(image), strength)).reshape(
        image.shape
    )


def _warp(image: np.ndarray, *matrix: float) -> np.ndarray:
    picture = as_pillow(image)
    warped = picture.transform(
        picture.size, Image.Transform.AFFINE, matrix, Image.Resampling.NEAREST
    )
    return np.asarray(warped).reshape(image.shape)


def _shift(side: int, strength: float) -> int:
    return -int(_MOST_SHIFT * side * strength)


def _enhancer(kind: Any) -> Operation:
    return _by_pillow(
        lambda picture, strength: kind(picture).enhance(1 + _MOST_ENHANCEMENT * strength)
    )


def _solarize(image: np.ndarray, strength: float) -> np.ndarray:
    threshold = math.ceil(round(255 * (1 - abs(strength)), 6))
    return cv2.LUT(image, np.concatenate([_LEVELS[:threshold], ~_LEVELS[threshold:]])).reshape(
        image.shape
    )


def _each_channel(curve_for: Callable[[np.ndarray], np.ndarray]) -> Operation:
    def operation(image: np.ndarray, strength: float) -> np.ndarray:
        return cv2.merge([cv2.LUT(plane, curve_for(plane)) for plane in cv2.split(image)]).reshape(
            image.shape
        )

    return operation


def _stretching(plane: np.ndarray) -> np.ndarray:
    darkest, lightest, *_ = cv2.minMaxLoc(plane)
    if darkest == lightest:
        return _LEVELS
    scale = 255 / (lightest - darkest)
    return (
        (_LEVELS * scale - darkest * scale).astype(int).astype(np.uint8)
    )  # Levels that wrap round do not occur.


def _equalising(plane: np.ndarray) -> np.ndarray:
    counts = np.bincount(plane.ravel(), minlength=256)
    step = (plane.size - counts[plane.max()]) // 255
    return (
        np.minimum((counts.cumsum() - counts + step // 2) // step, 255).astype(np.uint8)
        if step
        else _LEVELS
    )


OPERATIONS: dict[str, Operation] = {
    "identity": lambda image, strength: image,
    "shear_x": lambda image, strength: _warp(image, 1, _MOST_SHEAR * strength, 0, 0, 1, 0),
    "shear_y": lambda image, strength: _warp(image, 1, 0, 0, _MOST_SHEAR * strength, 1, 0),
    "translate_x": lambda image, strength: _warp(
        image, 1, 0, _shift(image.shape[1], strength), 0, 1, 0
    ),
    "translate_y": lambda image, strength: _warp(
        image, 1, 0, 0, 0, 1, _shift(image.shape[0], strength)
    ),
    "rotate": _by_pillow(lambda picture, strength: picture.rotate(_MOST_DEGREES * strength)),
    "brightness": _enhancer(ImageEnhance.Brightness),
    "color": _enhancer(ImageEnhance.Color),
    "contrast": _enhancer(ImageEnhance.Contrast),
    "sharpness": _enhancer(ImageEnhance.Sharpness),
    "posterize": lambda image, strength: image & (256 - 2 ** round(4 * abs(strength))),
    "solarize": _solarize,
    "autocontrast": _each_channel(_stretching),
    "equalize": _each_channel(_equalising),
    "invert": lambda image, strength: ~image,
}


# Cubuk et al. (2019): pairs of (operation, probability, magnitude of 9).
Step = tuple[str, float, int]

POLICIES: dict[str, list[tuple[Step, Step]]] = {
    "cifar10": [
        (("invert", 0.1, 0), ("contrast", 0.2, 6)),
        (("rotate", 0.7, 2), ("translate_x", 0.3, 9)),
        (("sharpness", 0.8, 1), ("sharpness", 0.9, 3)),
        (("shear_y", 0.5, 8), ("translate_y", 0.7, 9)),
        (("autocontrast", 0.5, 0), ("equalize", 0.9, 0)),
        (("shear_y", 0.2, 7), ("posterize", 0.3, 7)),
        (("color", 0.4, 3), ("brightness", 0.6, 7)),
        (("sharpness", 0.3, 9), ("brightness", 0.7, 9)),
        (("equalize", 0.6, 0), ("equalize", 0.5, 0)),
        (("contrast", 0.6, 7), ("sharpness", 0.6, 5)),
        (("color", 0.7, 7), ("translate_x", 0.5, 8)),
        (("equalize", 0.3, 0), ("autocontrast", 0.4, 0)),
        (("translate_y", 0.4, 3), ("sharpness", 0.2, 6)),
        (("brightness", 0.9, 6), ("color", 0.2, 8)),
        (("solarize", 0.5, 2), ("invert", 0.0, 0)),
        (("equalize", 0.2, 0), ("autocontrast", 0.6, 0)),
        (("equalize", 0.2, 0), ("equalize", 0.6, 0)),
        (("color", 0.9, 9), ("equalize", 0.6, 0)),
        (("autocontrast", 0.8, 0), ("solarize", 0.2, 8)),
        (("brightness", 0.1, 3), ("color", 0.7, 0)),
        (("solarize", 0.4, 5), ("autocontrast", 0.9, 0)),
        (("translate_y", 0.9, 9), ("translate_y", 0.7, 9)),
        (("autocontrast", 0.9, 0), ("solarize", 0.8, 3)),
        (("equalize", 0.8, 0), ("invert", 0.1, 0)),
        (("translate_y", 0.7, 9), ("autocontrast", 0.9, 0)),
    ],
    "imagenet": [
        (("posterize", 0.4, 8), ("rotate", 0.6, 9)),
        (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
        (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
        (("posterize", 0.6, 7), ("posterize", 0.6, 6)),
        (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
        (("equalize", 0.4, 0), ("rotate", 0.8, 8)),
        (("solarize", 0.6, 3), ("equalize", 0.6, 0)),
        (("posterize", 0.8, 5), ("equalize", 1.0, 0)),
        (("rotate", 0.2, 3), ("solarize", 0.6, 8)),
        (("equalize", 0.6, 0), ("posterize", 0.4, 6)),
        (("rotate", 0.8, 8), ("color", 0.4, 0)),
        (("rotate", 0.4, 9), ("equalize", 0.6, 0)),
        (("equalize", 0.0, 0), ("equalize", 0.8, 0)),
        (("invert", 0.6, 0), ("equalize", 1.0, 0)),
        (("color", 0.6, 4), ("contrast", 1.0, 8)),
        (("rotate", 0.8, 8), ("color", 1.0, 2)),
        (("color", 0.8, 8), ("solarize", 0.8, 7)),
        (("sharpness", 0.4, 7), ("invert", 0.6, 0)),
        (("shear_x", 0.6, 5), ("equalize", 1.0, 0)),
        (("color", 0.4, 0), ("equalize", 0.6, 0)),
        (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
        (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
        (("invert", 0.6, 0), ("equalize", 1.0, 0)),
        (("color", 0.6, 4), ("contrast", 1.0, 8)),
        (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
    ],
}

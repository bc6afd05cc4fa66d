"""Resizing with no antialiasing, as Keras's loaders do.

It is in whole numbers, so that `serving.resizing` can give the very same pixels.
"""

from typing import NamedTuple

import numpy as np

from keras_vac._utils.types import Picture, Tensor

# `image_dataset_from_directory`, `tf.image.resize` and OpenCV; `load_img` and its generators.
SAMPLING_MODES = ("bilinear", "nearest")


class Tap(NamedTuple):
    """For each new line, an old one, which may lie one beyond the edge, and its weight."""

    lines: Tensor
    weights: Tensor


def taps(total: Tensor, numbers: Tensor, count: int, mode: str) -> list[Tap]:
    """For the new lines `numbers`, of `count` among `total` old ones. Arrays or tensors will do.

    The weights add up to twice `count`.
    """
    whole = 2 * count
    centres = (2 * numbers + 1) * total
    if mode == "nearest":
        return [Tap(centres // whole, 0 * numbers + whole)]
    before = (centres - count) // whole
    beyond = (centres - count) % whole
    return [Tap(before, whole - beyond), Tap(before + 1, beyond)]


def rounded(sums: Tensor, size: tuple[int, int]) -> Tensor:
    """Levels, from sums that were weighted along both axes."""
    whole = 4 * size[0] * size[1]
    return (sums + whole // 2) // whole


def sampled(image: Picture, size: tuple[int, int], mode: str) -> Picture:
    height, width = size
    sums = np.zeros((height, width, image.shape[2]), np.int64)
    for down in taps(image.shape[0], np.arange(height), height, mode):
        rows = image.take(down.lines, axis=0, mode="clip")
        for across in taps(image.shape[1], np.arange(width), width, mode):
            pixels = rows.take(across.lines, axis=1, mode="clip")
            sums += np.outer(down.weights, across.weights)[..., None] * pixels
    return rounded(sums, size).astype(np.uint8)

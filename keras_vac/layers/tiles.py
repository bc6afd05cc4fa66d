"""Cutting a picture into square tiles, and putting it back together."""

from typing import Any

from keras import ops

from keras_vac.errors import InputError, check_whole

Tensor = Any  # of whichever backend is running


def check_patches_fit(height: int, width: int, patch_size: int) -> None:
    check_whole("patch_size", patch_size)
    if height % patch_size or width % patch_size:
        nearest = (max(round(side / patch_size), 1) * patch_size for side in (height, width))
        raise InputError(
            f"The patch size {patch_size} does not divide the image size {height}×{width}. "
            f"Use an image size that it divides, such as {'×'.join(map(str, nearest))}."
        )


def to_tiles(x: Tensor, size: int) -> Tensor:
    """(batch, height, width, channels) to (batch, rows, columns, size, size, channels)."""
    _, height, width, channels = x.shape
    x = ops.reshape(x, (-1, height // size, size, width // size, size, channels))
    return ops.transpose(x, (0, 1, 3, 2, 4, 5))


def from_tiles(tiles: Tensor) -> Tensor:
    """The inverse of `to_tiles`."""
    _, rows, columns, size, _, channels = tiles.shape
    return ops.reshape(ops.transpose(tiles, (0, 1, 3, 2, 4, 5)), (-1, rows * size, columns * size, channels))

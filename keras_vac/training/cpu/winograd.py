"""A 3 × 3 convolution with as little as a quarter of the multiplications (Lavin and Gray, 2016).

The map is cut into tiles. Tiles and kernel are taken as polynomials and evaluated at a few points,
where the convolution is a plain product, and the result is interpolated back. Every stage is a
matrix product, so the gradients save as much.
"""

import math
from dataclasses import dataclass

import numpy as np
import tensorflow as tf

# The points for each side of a tile, and one more at infinity. These round the least in float32.
_POINTS = {3: (0, 1, -1, 2), 4: (0, 1, -1, 0.5, -2)}
# With fewer channels, or on a larger map, the transforms cost what the products save.
_LEAST_CHANNELS = 128
_LARGEST_SIDE = 32


@dataclass(frozen=True)
class _Tiling:
    """Of one axis of a map.

    Attributes:
        to_points: From the axis to every point of every tile, with the padding's zeros left out.
        from_points: Back to the axis.
    """

    tiles: int
    to_points: np.ndarray
    from_points: np.ndarray


def suits(inputs: tf.Tensor, kernel: tf.Tensor) -> bool:
    """Half precision would not bear the transforms."""
    sides = inputs.shape[1:3]
    is_wide = min(kernel.shape[2:]) >= _LEAST_CHANNELS
    has_a_fit_size = min(sides) >= min(_POINTS) and max(sides) <= _LARGEST_SIDE
    return kernel.shape[:2] == (3, 3) and inputs.dtype == tf.float32 and is_wide and has_a_fit_size


def convolve(inputs: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    """With steps of one, and "same" padding."""
    _, height, width, channels = inputs.shape
    filters = kernel.shape[-1]
    tile = _cheapest_tile(height, width)
    points = tile + 2
    rows = _tiling(height, tile)
    columns = _tiling(width, tile)

    powers = _powers(tile, 3).astype(np.float32)
    kernels = tf.matmul(np.kron(powers, powers), tf.reshape(kernel, (9, -1)))
    kernels = tf.reshape(kernels, (points, 1, points, channels, filters))

    # With rows and columns first, no later stage needs its input rearranged.
    values = tf.transpose(inputs, (1, 2, 0, 3))
    values = tf.matmul(rows.to_points, tf.reshape(values, (height, -1)))
    values = tf.matmul(columns.to_points, tf.reshape(values, (points * rows.tiles, width, -1)))
    values = tf.matmul(tf.reshape(values, (points, rows.tiles, points, -1, channels)), kernels)
    values = tf.reshape(values, (points * rows.tiles, points * columns.tiles, -1))
    values = tf.matmul(columns.from_points, values)
    values = tf.matmul(rows.from_points, tf.reshape(values, (points * rows.tiles, -1)))
    return tf.transpose(tf.reshape(values, (height, width, -1, filters)), (2, 0, 1, 3))


def _cheapest_tile(height: int, width: int) -> int:
    def products(tile: int) -> int:
        return math.ceil(height / tile) * math.ceil(width / tile) * (tile + 2) ** 2

    return min(_POINTS, key=products)


def _powers(tile: int, count: int) -> np.ndarray:
    """It takes a polynomial's `count` coefficients to its values at the points."""
    finite = np.vander(_POINTS[tile], count, increasing=True)
    at_infinity = np.eye(count)[-1]
    return np.vstack([finite, at_infinity])


def _tiling(length: int, tile: int) -> _Tiling:
    points = tile + 2
    tiles = math.ceil(length / tile)
    to_points = np.zeros((points, tiles, tiles * tile + 2), np.float32)
    from_points = np.zeros((tiles * tile, points, tiles), np.float32)
    for number in range(tiles):
        first = number * tile
        to_points[:, number, first : first + points] = np.linalg.inv(_powers(tile, points)).T
        from_points[first : first + tile, :, number] = _powers(tile, tile).T
    return _Tiling(
        tiles,
        to_points[:, :, 1 : length + 1].reshape(-1, length),
        from_points[:length].reshape(length, -1),
    )

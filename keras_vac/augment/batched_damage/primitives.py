"""What the batched operations are built from. Every image has a size, kernel or matrix of its own.

A resampling is a matrix for each axis and a blur is a product of spectra, so no shape depends on a
random number.
"""

import math

import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.augment.batched_damage.blur import blurred
from keras_vac.augment.batched_damage.draws import Draws

_CUBIC_SHARPNESS = -0.75  # OpenCV's.


def short_side(images: Tensor) -> int:
    return min(images.shape[1:3])


def noise_scale(images: Tensor) -> float:
    return min(math.sqrt(short_side(images) / 128), 1)


def as_pixels(images: Tensor) -> Tensor:
    """Clipped, and rounded to 8 bits."""
    return ops.round(255 * ops.clip(images, 0, 1)) / 255


def places(length: int) -> Tensor:
    return ops.arange(length, dtype="float32")


def resampled(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each matrix is (N, new length, old length)."""
    return ops.einsum("njw,niwc->nijc", columns, ops.einsum("nih,nhwc->niwc", rows, images))


def linear_weights(positions: Tensor, length: int) -> Tensor:
    """The matrices that read an axis at `positions`, which are (N, new length, 1)."""
    return ops.relu(1 - ops.abs(positions - places(length)))


def enlarged_positions(count: Tensor, length: int) -> Tensor:
    """Where each of `length` pixels lies among `count` wider ones. `count` is (N, 1, 1)."""
    return (places(length)[:, None] + 0.5) * count / length - 0.5


def smooth_noise(noise: Tensor, cells: Tensor) -> Tensor:
    """A corner of `noise`, with `cells` values along the short side, enlarged to the whole."""
    matrices = []
    for side in noise.shape[1:3]:
        count = ops.round(cells[..., 0] * side / short_side(noise))
        matrices.append(_cubic_weights(ops.clip(count, 2, side), side))
    return resampled(noise, *matrices)


def _cubic_weights(count: Tensor, length: int) -> Tensor:
    positions = enlarged_positions(count, length)
    weights = 0
    for offset in (-1, 0, 1, 2):
        tap = ops.floor(positions) + offset
        distance = ops.abs(positions - tap)
        if offset in (0, 1):
            weight = ((_CUBIC_SHARPNESS + 2) * distance - _CUBIC_SHARPNESS - 3) * distance**2 + 1
        else:
            weight = _CUBIC_SHARPNESS * (((distance - 5) * distance + 8) * distance - 4)
        nearest_inside = ops.minimum(ops.relu(tap), count - 1)
        weights += ops.where(nearest_inside == places(length), weight, 0)
    return weights


def motion_blurred(images: Tensor, length: Tensor, longest: float, draws: Draws) -> Tensor:
    """Along a slightly bent path, in a random direction."""
    radius = math.ceil(longest / 2) + 1
    steps = np.linspace(-0.5, 0.5, 4 * math.ceil(longest) + 1, dtype=np.float32)[:, None]
    angles = draws.uniform(0, math.pi)[:, 0] + draws.normal(0.5)[:, 0] * steps
    distances = length[:, 0] * steps
    rows = linear_weights(radius + distances * ops.sin(angles), 2 * radius + 1)
    columns = linear_weights(radius + distances * ops.cos(angles), 2 * radius + 1)
    return blurred(images, ops.einsum("npi,npj->nij", rows, columns))

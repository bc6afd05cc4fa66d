"""The "generic" family, for a batch. Where an operation has two forms, it works out both."""

import math
from itertools import product

from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.augment.batched_damage.draws import Draws
from keras_vac.augment.batched_damage.primitives import (
    motion_blurred,
    noise_scale,
    places,
    short_side,
    smooth_noise,
)


def random_filter(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    _, height, width, _ = images.shape
    padded = ops.pad(images, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
    deviation = 0.6 * strength * noise_scale(images)
    filtered = images
    for top, left in product(range(3), repeat=2):
        neighbours = padded[:, top : top + height, left : left + width]
        filtered += draws.normal(deviation) * (neighbours - images)
    return filtered


def tone_curve(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    changed = images
    for frequency in range(1, 5):
        amplitude = draws.normal(0.16) + draws.normal(0.05, images.shape[-1])
        changed += strength * amplitude / frequency * ops.sin(math.pi * frequency * images)
    return changed


def contrast(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    factor = ops.power(ops.where(draws.chance(0.75), 0.04, 6.0), strength)
    means = ops.mean(images, axis=(1, 2), keepdims=True)
    pivot = ops.where(draws.chance(0.7), means, draws.uniform(0.2, 0.8))
    return pivot + factor * (images - pivot)


def warp(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    _, height, width, _ = images.shape
    cells = _random_cells(images, draws)
    amplitude = strength * short_side(images) * (0.015 + 0.2 / cells)
    shifts = amplitude * smooth_noise(draws.noise[..., :2], cells)
    rows = _reflected(shifts[..., :1] + places(height)[:, None, None], height)
    columns = _reflected(shifts[..., 1:] + places(width)[:, None], width)

    warped = 0
    for down, right in product((0, 1), repeat=2):
        row = ops.floor(rows) + down
        column = ops.floor(columns) + right
        weight = (1 - ops.abs(rows - row)) * (1 - ops.abs(columns - column))
        warped += weight * _pixels_at(images, row, column)
    return warped


def _reflected(positions: Tensor, length: int) -> Tensor:
    last = max(length - 1, 1)
    return last - ops.abs(ops.mod(positions, 2 * last) - last)


def _pixels_at(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    _, height, width, channels = images.shape
    row = ops.cast(ops.minimum(rows[..., 0], height - 1), "int32")
    column = ops.cast(ops.minimum(columns[..., 0], width - 1), "int32")
    image = ops.arange(ops.shape(images)[0], dtype="int32")[:, None, None]
    pixels = ops.reshape(images, (-1, channels))
    return ops.take(pixels, (image * height + row) * width + column, axis=0)


def _random_cells(images: Tensor, draws: Draws) -> Tensor:
    return draws.log_uniform(3, max(short_side(images), 4))


def random_field(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    coloured = smooth_noise(draws.noise[..., : images.shape[-1]], _random_cells(images, draws))
    field = ops.where(draws.chance(0.4), coloured, coloured[..., :1])
    field *= strength * noise_scale(images)
    return ops.where(draws.chance(0.6), images + 0.22 * field, images * ops.exp(0.5 * field))


def veil(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    roughness = draws.uniform(0.3, 1)
    texture = 0
    for octave in range(4):
        cells = 3 * 3**octave * ops.ones_like(strength)
        texture += roughness**octave * smooth_noise(draws.noise[..., octave : octave + 1], cells)
    colour = draws.uniform(0.35, 0.95) + draws.normal(0.04, images.shape[-1])
    opacity = 0.85 * strength**0.6
    return (1 - opacity) * images + opacity * (colour + draws.uniform(0.03, 0.2) * texture)


def specks(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    cells = short_side(images) / draws.log_uniform(1, 4)
    threshold = 2.6 - 1.7 * strength * noise_scale(images)
    noise = draws.noise[..., : images.shape[-1]]
    smooth = smooth_noise(noise, cells)

    field = ops.where(draws.chance(0.6), noise, smooth)
    is_speck = ops.abs(field) > threshold + 0.2
    dotted = ops.where(is_speck, ops.cast(field > 0, "float32"), images)

    peaks = ops.clip(3 * (smooth[..., :1] - threshold), 0, 1)
    longest = 1 + short_side(images) / 7
    streaks = motion_blurred(peaks, draws.uniform(1, longest), longest, draws)
    transparency = ops.relu(1 - 2 * streaks)
    haze = draws.uniform(0, 0.5) * strength
    lightened = 1 - (1 - images) * (1 - haze) * transparency
    streaked = ops.where(draws.chance(0.75), lightened, images * transparency)
    return ops.where(draws.chance(0.4), dotted, streaked)

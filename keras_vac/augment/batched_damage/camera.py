"""The "camera" family, for a batch. Where an operation has two forms, it works out both."""

import math

import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.augment.batched_damage.blur import blurred
from keras_vac.augment.batched_damage.draws import Draws
from keras_vac.augment.batched_damage.jpeg import saved_as_jpeg
from keras_vac.augment.batched_damage.primitives import (
    as_pixels,
    enlarged_positions,
    linear_weights,
    motion_blurred,
    noise_scale,
    places,
    resampled,
    short_side,
)


def defocus(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    most_growth = 2 * short_side(images) / 13
    radius = math.ceil(0.65 * (1 + most_growth))
    offsets = np.arange(-radius, radius + 1, dtype=np.float32)
    width = 1 + strength[:, 0] * most_growth
    distances = 2 / width * np.hypot(offsets, offsets[:, None])
    hardness = draws.log_uniform(2, 12)[:, 0]
    is_inside = ops.ceil(0.65 * width) >= np.maximum(abs(offsets), abs(offsets[:, None]))
    return blurred(images, ops.where(is_inside, ops.exp(-ops.power(distances, hardness)), 0))


def shake(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    most_growth = short_side(images) / 4
    slid = motion_blurred(images, 1 + strength * most_growth, 1 + most_growth, draws)
    zoomed = _zoom_blurred(images, 1 + 0.3 * strength, draws)
    return ops.where(draws.chance(0.75), slid, zoomed)


def _zoom_blurred(images: Tensor, closest_zoom: Tensor, draws: Draws) -> Tensor:
    sides = images.shape[1:3]
    centres = [side * draws.uniform(0.35, 0.65)[:, 0] for side in sides]
    for views in (1, 2, 4):
        zoom = closest_zoom[:, 0] ** (views / 7)
        matrices = []
        for side, centre in zip(sides, centres, strict=True):
            matrices.append(linear_weights(centre + (places(side)[:, None] - centre) / zoom, side))
        images = (images + resampled(images, *matrices)) / 2
    return images


def exposure(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    tinted = images * ops.exp(draws.normal(0.12 * strength, images.shape[-1]))
    dark = as_pixels(tinted * ops.power(0.12, strength))
    noisy = sensor_noise(dark, 0.12 * strength * draws.uniform(), draws)
    gain = ops.power(2.5, strength * draws.uniform())
    flare = 0.45 * strength * draws.uniform()
    return ops.where(draws.chance(0.5), noisy, tinted * gain + flare)


def sensor_noise(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    shot_share = draws.uniform()
    variances = 1 - shot_share + 2 * shot_share * images
    amplitude = 0.4 * strength * noise_scale(images) ** 2
    return images + amplitude * ops.sqrt(variances) * draws.noise[..., : images.shape[-1]]


def resolution(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    factor = 1 + 4 * strength[:, 0] * noise_scale(images) ** 2
    is_blocky = draws.chance(0.5)[:, 0]
    matrices = []
    for side in images.shape[1:3]:
        count = ops.maximum(ops.round(side / factor), 1)
        positions = ops.minimum(ops.relu(enlarged_positions(count, side)), count - 1)
        positions = ops.where(is_blocky, ops.floor(positions + 0.5), positions)
        matrices.append(ops.matmul(linear_weights(positions, side), _area_weights(count, side)))
    return resampled(images, *matrices)


def _area_weights(count: Tensor, length: int) -> Tensor:
    """Its first `count` rows shrink an axis to that many pixels."""
    width = length / count
    starts = places(length)[:, None] * width
    overlaps = ops.minimum(starts + width, places(length) + 1) - ops.maximum(starts, places(length))
    return ops.relu(overlaps) / width


def jpeg(images: Tensor, strength: Tensor, draws: Draws) -> Tensor:
    quality = ops.round(70 * ops.power(5 / 70, strength * noise_scale(images)))
    return saved_as_jpeg(images, quality)

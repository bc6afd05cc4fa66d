"""The "camera" family of operations: faults of the lens, the hand, the sensor and the file."""

import math
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from keras_vac._utils.types import Picture
from keras_vac.augment.damage_operations.primitives import (
    LEVELS,
    add,
    apply_curves,
    blur,
    log_uniform,
    motion_blur,
    noise_scale,
    normal_noise,
    resize,
    short_side,
)


def defocus(image: Picture, strength: float, random: Generator) -> Picture:
    """Through an aperture whose rim is anything from hard to soft."""
    width = 1 + 2 * strength * short_side(image) / 13
    hardness = log_uniform(2, 12, random)
    return blur(image, width, partial(_aperture_kernel, hardness=hardness))


def _aperture_kernel(width: float, hardness: float) -> np.ndarray:
    """A Gaussian at a hardness of 2, which tends to a disc as the hardness grows."""
    radius = math.ceil(0.65 * width)
    offsets = np.arange(-radius, radius + 1)
    distances = 2 * np.hypot(offsets, offsets[:, None]) / width
    return np.exp(-(distances**hardness))


def shake(image: Picture, strength: float, random: Generator) -> Picture:
    """The camera slides, or it moves along its axis."""
    if random.random() < 0.75:
        length = 1 + strength * short_side(image) / 4
        return motion_blur(image, length, random)
    return _zoom_blur(image, 1 + 0.3 * strength, random)


def _zoom_blur(image: Picture, closest_zoom: float, random: Generator) -> Picture:
    """The mean of eight views, which close in on a point near the centre."""
    height, width = image.shape[:2]
    centre = np.array([width, height]) * random.uniform(0.35, 0.65, 2)
    for views in (1, 2, 4):  # Each round doubles the number of views in the mean.
        matrix = cv2.getRotationMatrix2D(centre.tolist(), 0, closest_zoom ** (views / 7))
        closer = cv2.warpAffine(image, matrix, (width, height))
        image = cv2.addWeighted(image, 0.5, closer, 0.5, 0).reshape(image.shape)
    return image


def exposure(image: Picture, strength: float, random: Generator) -> Picture:
    """Too little light, which leaves noise; or too much, which flares."""
    tint = np.exp(random.normal(0, 0.12 * strength, image.shape[2]))
    tinted_levels = LEVELS * tint
    if random.random() < 0.5:
        dark = apply_curves(image, tinted_levels * 0.12**strength)
        noise_strength = 0.12 * strength * random.random()
        return sensor_noise(dark, noise_strength, random)

    gain = 2.5 ** (strength * random.random())
    flare = 0.45 * strength * random.random()
    return apply_curves(image, tinted_levels * gain + flare)


def sensor_noise(image: Picture, strength: float, random: Generator) -> Picture:
    """A mix of shot noise, which grows with the light, and read noise, which does not."""
    shot_share = random.random()
    variance_by_level = 1 - shot_share + 2 * shot_share * LEVELS
    amplitude = 255 * 0.4 * strength * noise_scale(image) ** 2
    deviation_by_level = np.sqrt(variance_by_level) * amplitude
    deviations = cv2.LUT(image, deviation_by_level).reshape(image.shape)
    return add(image, deviations * normal_noise(image.shape, random))


def resolution(image: Picture, strength: float, random: Generator) -> Picture:
    """Shrink, and enlarge again into blocks or smoothly."""
    factor = 1 + 4 * strength * noise_scale(image) ** 2
    small_size = [max(round(side / factor), 1) for side in image.shape[:2]]
    small = resize(image, small_size, cv2.INTER_AREA)
    interpolation = cv2.INTER_NEAREST_EXACT if random.random() < 0.5 else cv2.INTER_LINEAR
    return resize(small, image.shape, interpolation)


def jpeg(image: Picture, strength: float, random: Generator) -> Picture:
    """Save and read back, at a quality that falls from 70 to 5."""
    quality = round(70 * (5 / 70) ** (strength * noise_scale(image)))
    return saved_as_jpeg(image, quality)


def saved_as_jpeg(image: Picture, quality: int) -> Picture:
    if image.shape[2] != 3:
        return _encode_and_decode(image, quality).reshape(image.shape)
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.cvtColor(_encode_and_decode(bgr, quality), cv2.COLOR_BGR2RGB)


def _encode_and_decode(image: Picture, quality: int) -> Picture:
    _, encoded = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_UNCHANGED))

"""The "generic" family of operations, which imitates no one fault."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from keras_vac._utils.types import Picture
from keras_vac.augment.damage_operations.primitives import (
    LARGE_SIDE,
    LEVELS,
    add,
    apply_curves,
    apply_kernel,
    log_uniform,
    motion_blur,
    multiply,
    noise_scale,
    normal_noise,
    resize,
    short_side,
    smooth_noise,
)


def random_filter(image: Picture, strength: float, random: Generator) -> Picture:
    """A random 3 × 3 kernel whose weights add up to 1."""
    kernel = random.normal(0, 0.6 * strength * noise_scale(image), (3, 3))
    kernel[1, 1] += 1 - kernel.sum()
    return apply_kernel(image, kernel)


def tone_curve(image: Picture, strength: float, random: Generator) -> Picture:
    """A smooth curve that the channels share, and a weaker one for each."""
    frequencies = np.arange(1, 5)
    shared = random.normal(0, 0.16, (len(frequencies), 1))
    per_channel = random.normal(0, 0.05, (len(frequencies), image.shape[2]))
    amplitudes = (shared + per_channel) / frequencies[:, None]
    waves = strength * np.sin(math.pi * LEVELS * frequencies)
    return apply_curves(image, LEVELS + waves @ amplitudes)


def contrast(image: Picture, strength: float, random: Generator) -> Picture:
    """Mostly lowered, and sometimes raised until it clips."""
    strongest_factor = 0.04 if random.random() < 0.75 else 6
    factor = strongest_factor**strength
    pivot = _contrast_pivot(image, random)
    return apply_curves(image, pivot + factor * (LEVELS - pivot))


def _contrast_pivot(image: Picture, random: Generator) -> np.ndarray | float:
    """The level that stays: mostly each channel's mean, and sometimes a random grey."""
    if random.random() < 0.7:
        channel_means = cv2.mean(image)[: image.shape[2]]
        return np.array(channel_means) / 255
    return random.uniform(0.2, 0.8)


def warp(image: Picture, strength: float, random: Generator) -> Picture:
    """From a bend of the whole picture to a shuffle of neighbouring pixels."""
    height, width = image.shape[:2]
    cells = _random_cells(image, random)
    field_x = smooth_noise(image, cells, random)[..., 0]
    field_y = smooth_noise(image, cells, random)[..., 0]
    amplitude = np.float32(strength * short_side(image) * (0.015 + 0.2 / cells))
    map_x = amplitude * field_x + np.arange(width, dtype=np.float32)
    map_y = amplitude * field_y + np.arange(height, dtype=np.float32)[:, None]
    warped = cv2.remap(image, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101)
    return warped.reshape(image.shape)


def _random_cells(image: Picture, random: Generator) -> float:
    """How fine a field is: from three values along the short side to one for each pixel."""
    return log_uniform(3, max(short_side(image), 4), random)


def random_field(image: Picture, strength: float, random: Generator) -> Picture:
    """Add a grey or coloured field, or multiply by one."""
    cells = _random_cells(image, random)
    channels = image.shape[2] if random.random() < 0.4 else 1
    field = smooth_noise(image, cells, random, channels)
    amplitude = strength * noise_scale(image)
    if random.random() < 0.6:
        return add(image, 255 * 0.22 * amplitude * field)
    return multiply(image, np.exp(0.5 * amplitude * field))


def veil(image: Picture, strength: float, random: Generator) -> Picture:
    """A blend towards a mottled sheet, with detail at several scales."""
    texture = _fractal_noise(image, random)
    lightness = random.uniform(0.35, 0.95)
    colour = random.normal(lightness, 0.04, image.shape[2])
    opacity = 0.85 * strength**0.6
    veiled = apply_curves(image, (1 - opacity) * LEVELS + opacity * colour)

    amplitude = 255 * opacity * random.uniform(0.03, 0.2)
    mottling = resize(amplitude * texture, image.shape, cv2.INTER_LINEAR)
    return add(veiled, mottling)


def _fractal_noise(image: Picture, random: Generator) -> np.ndarray:
    """The sum of four ever finer and weaker fields. For a large image it has half the size."""
    roughness = random.uniform(0.3, 1)
    if short_side(image) >= LARGE_SIDE:
        image = image[::2, ::2]
    total = np.zeros((*image.shape[:2], 1), np.float32)
    for octave in range(4):
        total += roughness**octave * smooth_noise(image, 3 * 3**octave, random)
    return total


def specks(image: Picture, strength: float, random: Generator) -> Picture:
    """The peaks of a fine field, as dots or as streaks, light or dark."""
    cells = short_side(image) / log_uniform(1, 4, random)
    threshold = 2.6 - 1.7 * strength * noise_scale(image)
    if random.random() < 0.4:
        return _salt_and_pepper(image, cells, threshold, random)

    transparency = _streak_transparency(image, cells, threshold, random)
    if random.random() < 0.75:
        # Darkening the negative lightens the image.
        haze = random.uniform(0, 0.5) * strength
        return ~multiply(~image, (1 - haze) * transparency)
    return multiply(image, transparency)


def _salt_and_pepper(image: Picture, cells: float, threshold: float, random: Generator) -> Picture:
    """Black in the troughs of a field, and white on its peaks."""
    if random.random() < 0.6:
        field = normal_noise(image.shape, random)
    else:
        field = smooth_noise(image, cells, random, image.shape[2])
    is_not_black = field > -threshold - 0.2
    is_white = field > threshold + 0.2
    return np.maximum(image * is_not_black, np.uint8(255) * is_white)


def _streak_transparency(
    image: Picture, cells: float, threshold: float, random: Generator
) -> np.ndarray:
    """A mask that is 1 between the streaks, and falls to 0 in the densest."""
    field = smooth_noise(image, cells, random)
    peaks = np.clip(3 * (field - threshold), 0, 1)
    length = random.uniform(1, 1 + short_side(image) / 7)
    streaks = motion_blur(peaks, length, random)
    return np.maximum(1 - 2 * streaks, 0)

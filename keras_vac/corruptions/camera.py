"""What goes wrong in real cameras, worked in linear light. Lengths follow the picture's size.

Each fault takes one (H, W, 3) float32 picture in linear light, a severity's index from 0 to 4 and
a generator.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from keras_vac._utils.types import Images, Picture

Fault = Callable[[Picture, int, Generator], Picture]

_LUMINANCE_WEIGHTS = np.array([0.2126, 0.7152, 0.0722])
_HAZE_COLOUR = np.array([0.3, 0.33, 0.37])
_DIRT_COLOUR = np.array([0.05, 0.035, 0.02])
_SHAKE_STEPS = 128


def _srgb_to_linear(values: np.ndarray) -> np.ndarray:
    return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)


def _linear_to_srgb(light: np.ndarray) -> np.ndarray:
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


_LIGHT_BY_LEVEL = _srgb_to_linear(np.arange(256) / 255).astype(np.float32)


def through_camera(fault: Fault, images: Images, severity: int, random: Generator) -> Images:
    """From sRGB to light, through the fault, and back."""
    _, height, width, channels = images.shape
    results = []
    for image in images:
        rgb = np.broadcast_to(image, (height, width, 3))
        results.append(fault(_LIGHT_BY_LEVEL[rgb], severity - 1, random))
    light = np.stack(results)
    if channels != 3:
        light = light.mean(axis=-1, keepdims=True)
    srgb = _linear_to_srgb(np.clip(light, 0, 1))
    return (255 * srgb + 0.5).astype(np.uint8)


def _blur(light: Picture, sigma: float) -> Picture:
    return cv2.GaussianBlur(light, (0, 0), max(sigma, 0.01)).reshape(light.shape)


def _short_side(light: Picture) -> int:
    return min(light.shape[:2])


def low_light(light: Picture, level: int, random: Generator) -> Picture:
    """Photons are counted, with read noise. The camera's gain makes up only part of the loss."""
    electrons = (400, 150, 60, 25, 11)[level]
    brightness = (0.35, 0.2, 0.11, 0.06, 0.03)[level]
    photons = random.poisson(light * electrons)
    counts = photons + random.normal(0, 1.5, light.shape)
    grey = counts.mean(axis=-1, keepdims=True)
    colour = _blur(counts - grey, 0.8)  # Demosaicing spreads the noise of colour.
    return (grey + colour) * brightness / electrons


def overexposure(light: Picture, level: int, random: Generator) -> Picture:
    """What the sensor cannot hold spills into the other colours, and into its neighbours."""
    stops = (1.2, 2, 2.8, 3.6, 4.4)[level]
    light = light * 2**stops
    spill = np.maximum(light - 1, 0).mean(axis=-1, keepdims=True)
    bloom = _blur(spill, _short_side(light) / 40)
    return light + 0.12 * spill + 0.05 * bloom


def colour_cast(light: Picture, level: int, random: Generator) -> Picture:
    """A wrong white balance: warm or cold, with a little green or magenta."""
    strength = (0.3, 0.55, 0.8, 1.1, 1.5)[level]
    warmth = strength * random.choice([-1, 1])
    green = random.uniform(-0.35, 0.35)
    gains = np.exp(warmth * np.array([0.8, green, -1.1]))
    return light * gains / (gains @ _LUMINANCE_WEIGHTS)


def shake(light: Picture, level: int, random: Generator) -> Picture:
    """A hand's path during the exposure, which drifts and curves."""
    share_of_side = (0.03, 0.05, 0.08, 0.12, 0.17)[level]
    first_heading = random.uniform(0, 2 * math.pi)
    turns = random.normal(0, 0.16, _SHAKE_STEPS)
    headings = first_heading + np.cumsum(turns)
    path = np.cumsum([np.sin(headings), np.cos(headings)], axis=1)
    centred = path - path.mean(axis=1, keepdims=True)
    in_pixels = centred * share_of_side * _short_side(light) / _SHAKE_STEPS
    return cv2.filter2D(light, -1, _path_kernel(in_pixels))


def _path_kernel(path: np.ndarray) -> np.ndarray:
    """Spread each point of a path, (2, points) in y and x, bilinearly over its nearest pixels."""
    radius = math.ceil(np.abs(path).max()) + 1
    offsets = np.arange(-radius, radius + 1)[:, None]
    row_weights = np.maximum(1 - np.abs(offsets - path[0]), 0)
    column_weights = np.maximum(1 - np.abs(offsets - path[1]), 0)
    return row_weights @ column_weights.T / path.shape[1]


def low_resolution(light: Picture, level: int, random: Generator) -> Picture:
    """Digital zoom: few pixels, enlarged and then sharpened."""
    height, width = light.shape[:2]
    strength = (1, 2, 3, 4.5, 6.5)[level]
    factor = 1 + strength * math.sqrt(_short_side(light) / 128)
    small_size = [max(round(side / factor), 1) for side in (width, height)]
    small = cv2.resize(light, small_size, interpolation=cv2.INTER_AREA)

    gamma_encoded = small ** (1 / 2.2)
    large = cv2.resize(gamma_encoded, (width, height), interpolation=cv2.INTER_CUBIC)
    sharpened = large + 0.3 * (large - _blur(large, factor / 2))
    return np.maximum(sharpened, 0) ** 2.2


class _RainLayer(NamedTuple):
    """The streaks at one distance. Their length and thickness are shares of the short side."""

    density: float
    length: float
    thickness: float


_RAIN_LAYERS = (
    _RainLayer(density=1, length=0.07, thickness=0.002),
    _RainLayer(density=0.25, length=0.16, thickness=0.003),
    _RainLayer(density=0.03, length=0.35, thickness=0.008),
)


def rain(light: Picture, level: int, random: Generator) -> Picture:
    """Streaks at three distances, over a scene that is duller and hazier."""
    height, width = light.shape[:2]
    side = _short_side(light)
    haze = (0.03, 0.06, 0.1, 0.15, 0.22)[level]
    brightness = 0.92 - 0.08 * level
    light = (1 - haze) * brightness * _blur(light, level * side / 700) + haze * _HAZE_COLOUR

    streaks_per_square = (120, 260, 450, 700, 1000)[level]
    slant = random.uniform(-0.3, 0.3)
    for layer in _RAIN_LAYERS:
        count = round(streaks_per_square * layer.density * height * width / side**2)
        opacity = _draw_streaks(height, width, layer, count, slant, random)
        light = light + opacity[..., None] * (0.8 - light)
    return light


def _draw_streaks(
    height: int, width: int, layer: _RainLayer, count: int, slant: float, random: Generator
) -> np.ndarray:
    """An (H, W) opacity. It is drawn larger and shrunk, as a streak is thinner than a pixel."""
    side = min(height, width)
    scale = min(max(512 // side, 1), 16)
    canvas = np.zeros((scale * height, scale * width), np.uint8)
    thickness = max(round(layer.thickness * side * scale), 1)
    for _ in range(count):
        centre = random.random(2) * canvas.shape[::-1]
        direction = np.array([slant + random.normal(0, 0.03), 1])
        half_streak = direction * layer.length * side * scale * random.uniform(0.3, 0.7)
        start = (centre - half_streak).astype(int).tolist()
        end = (centre + half_streak).astype(int).tolist()
        grey_level = random.uniform(6, 45)
        cv2.line(canvas, start, end, grey_level, thickness, cv2.LINE_AA)
    opacity = cv2.resize(canvas / np.float32(255), (width, height), interpolation=cv2.INTER_AREA)
    return _blur(opacity, layer.thickness * side)


def dirty_lens(light: Picture, level: int, random: Generator) -> Picture:
    """Grease scatters the scene's light, and dirt shades it. Both lie far out of focus."""
    grease_coverage = (0.15, 0.3, 0.45, 0.6, 0.8)[level]
    dirt_coverage = (0.02, 0.05, 0.1, 0.17, 0.26)[level]
    grease = _patches(light, 4, grease_coverage, random)
    dirt = _patches(light, 10, dirt_coverage, random)

    side = _short_side(light)
    near_glow = _blur(light, side / (70 - 10 * level))
    far_glow = _blur(light, side / 7)
    glow = 0.65 * near_glow + 0.35 * far_glow + 0.02
    light = light + grease * (glow - light)

    dirt_opacity = (0.55 + 0.09 * level) * dirt
    return light + dirt_opacity * (_DIRT_COLOUR - light)


def _patches(light: Picture, cells: int, coverage: float, random: Generator) -> np.ndarray:
    """A soft (H, W, 1) mask over about `coverage` of the picture, from a grid of `cells` a side."""
    height, width = light.shape[:2]
    coarse = random.standard_normal((cells, cells), np.float32)
    field = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    threshold = np.quantile(field, 1 - coverage)
    mask = np.clip(1.2 * (field - threshold) + 0.4, 0, 1)
    return _blur(mask, _short_side(light) / 45)[..., None]


FAULTS = (low_light, overexposure, colour_cast, shake, low_resolution, rain, dirty_lens)
CAMERA = tuple(fault.__name__ for fault in FAULTS)

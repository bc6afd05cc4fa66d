"""Weather: snow, frost, fog, daylight, and spatters of water or mud."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from importlib.resources import files

import cv2
import numpy as np
from PIL import Image

from keras_vac._utils.types import Images, Picture
from keras_vac.corruptions.draws import Draws, below
from keras_vac.corruptions.filters import (
    from_hsv,
    gaussian,
    streak,
    to_hsv,
    to_rgb,
    truncate,
    with_channels_of,
    zoom,
)
from keras_vac.corruptions.strengths import Snow, Spatter

_FROST_FILES = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg")
_WATER_COLOUR = np.array([175, 238, 238], np.float32)
_MUD_COLOUR = np.array([63, 42, 20], np.float32)
_EMBOSS_KERNEL = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32)


def snow(images: Images, strengths: Sequence[Snow], draws: Draws) -> Iterator[Images]:
    """Whiten the image and add streaked flakes."""
    _, height, width, _ = images.shape
    values = images.astype(np.float32)
    luma = 0.299 * values[..., :1] + 0.587 * values[..., 1:2] + 0.114 * values[..., 2:]
    whitening = np.maximum(to_rgb(1.5 * luma + 127.5) - values, 0)
    noise = draws.normal("flakes", height, width, 1)
    degrees = 45 * draws.uniform("angle") - 90
    for strength in strengths:
        flakes = _snowflakes(noise, degrees, strength)
        yield truncate(values + (1 - strength.image_weight) * whitening + to_rgb(flakes))


def _snowflakes(noise: np.ndarray, degrees: np.ndarray, strength: Snow) -> Images:
    """The streaked peaks of the noise, together with the same turned by half a circle."""
    field = zoom(strength.mean + strength.deviation * noise, strength.flake_size)
    peaks = truncate(255 * field * (field >= strength.threshold))
    flakes = streak(peaks, strength.streak_radius, strength.streak_sigma, degrees)
    flakes = flakes.astype(np.float32)
    return flakes + flakes[:, ::-1, ::-1]


def frost(
    images: Images, strengths: Sequence[tuple[float, float, float]], draws: Draws
) -> Iterator[Images]:
    """Blend in a crop of a photograph of frost."""
    _, height, width, _ = images.shape
    values = images.astype(np.float32)
    scales = {scale for _, _, scale in strengths}
    crops = {scale: _frost_crops(draws, scale, height, width) for scale in scales}
    for image_weight, frost_weight, scale in strengths:
        yield truncate(image_weight * values + frost_weight * crops[scale])


def _frost_crops(draws: Draws, scale: float, height: int, width: int) -> Images:
    """For each image, a random window of a random photograph."""
    photographs = _frost_photographs(scale, height, width)
    choices = below(draws.bits("photograph"), len(photographs))
    chosen = [photographs[choice] for choice in choices]
    sizes = np.array([photograph.shape[:2] for photograph in chosen])
    last_corners = sizes - (height, width)
    corners = below(draws.bits("corner", 2), last_corners + 1).tolist()
    crops = []
    for photograph, (top, left) in zip(chosen, corners, strict=True):
        crops.append(photograph[top : top + height, left : left + width])
    return np.array(crops, np.float32)


@lru_cache(maxsize=4)
def _frost_photographs(scale: float, height: int, width: int) -> list[Picture]:
    """The photographs at `scale`, each enlarged if it would not cover an image of this size."""
    photographs = []
    for name in _FROST_FILES:
        scaled = cv2.resize(_read_frost(name), None, fx=scale, fy=scale)
        photographs.append(_enlarged_to_cover(scaled, height, width))
    return photographs


def _read_frost(name: str) -> Picture:
    resource = files("keras_vac.corruptions") / "frost" / name
    with resource.open("rb") as file:
        return np.asarray(Image.open(file).convert("RGB"))


def _enlarged_to_cover(photograph: Picture, height: int, width: int) -> Picture:
    rows, columns = photograph.shape[:2]
    factor = max(height / rows, width / columns)
    if factor <= 1:
        return photograph
    return cv2.resize(photograph, (math.ceil(columns * factor), math.ceil(rows * factor)))


def fog(images: Images, strengths: Sequence[tuple[float, float]], draws: Draws) -> Iterator[Images]:
    """Add fractal clouds, then dim the image so that its maximum does not rise."""
    _, height, width, _ = images.shape
    side = _next_power_of_two(max(height, width))
    noise = draws.uniform("clouds", side, side)
    values = images.astype(np.float32)
    brightest = values.max(axis=(1, 2, 3), keepdims=True)
    for thickness, decay in strengths:
        height_maps = _diamond_square(noise, decay)
        clouds = with_channels_of(images, height_maps[:, :height, :width, None])
        dimming = brightest / (brightest + 255 * thickness)
        yield truncate((values + 255 * thickness * clouds) * dimming)


def _next_power_of_two(number: int) -> int:
    """The least that is not below `number`."""
    return 1 << (number - 1).bit_length()


def _diamond_square(noise: np.ndarray, decay: float) -> np.ndarray:
    """Height maps from 0 to 1 on a wrapping grid.

    Each point is displaced by its value in `noise`, which is (N, side, side).
    """
    count, side, _ = noise.shape
    grid = np.zeros((count, 1, 1), np.float32)
    roughness = 100.0
    while grid.shape[1] < side:
        step = side // (2 * grid.shape[1])
        # The benchmark draws from ±roughness and multiplies by roughness again.
        displacements = roughness**2 * noise[:, ::step, ::step]
        grid = _subdivide(grid, displacements)
        roughness /= decay
    grid -= grid.min(axis=(1, 2), keepdims=True)
    highest = grid.max(axis=(1, 2), keepdims=True)
    return grid / np.maximum(highest, 1e-12)


def _subdivide(grid: np.ndarray, displacements: np.ndarray) -> np.ndarray:
    """A grid twice as fine, written over `displacements`.

    The old points stay. A new one is the mean of its four neighbours, plus its displacement.
    """
    vertical_pairs = grid + np.roll(grid, -1, axis=1)
    horizontal_pairs = grid + np.roll(grid, -1, axis=2)
    corner_sums = vertical_pairs + np.roll(vertical_pairs, -1, axis=2)

    finer = displacements
    finer[:, ::2, ::2] = grid
    centres = finer[:, 1::2, 1::2] + corner_sums / 4
    finer[:, 1::2, 1::2] = centres
    finer[:, ::2, 1::2] += (horizontal_pairs + centres + np.roll(centres, 1, axis=1)) / 4
    finer[:, 1::2, ::2] += (vertical_pairs + centres + np.roll(centres, 1, axis=2)) / 4
    return finer


def brightness(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Raise HSV's value."""
    hsv = to_hsv(images)
    value = hsv[..., 2].copy()
    for rise in strengths:
        hsv[..., 2] = np.minimum(value + 255 * rise, 255)
        yield truncate(from_hsv(hsv))


def spatter(images: Images, strengths: Sequence[Spatter], draws: Draws) -> Iterator[Images]:
    """Splash the image with water or mud."""
    _, height, width, _ = images.shape
    values = images.astype(np.float32)
    noise = draws.normal("liquid", height, width, 1)
    for strength in strengths:
        liquid = gaussian(strength.mean + strength.deviation * noise, strength.sigma)
        if strength.kind == "mud":
            yield truncate(_with_mud(values, liquid, strength))
        else:
            yield truncate(_with_water(values, liquid, strength))


def _with_mud(values: Images, liquid: np.ndarray, strength: Spatter) -> Images:
    coverage = gaussian(liquid > strength.threshold, sigma=strength.amount)
    opacity = coverage * (coverage >= 0.8)
    return values + opacity * (_MUD_COLOUR - values)


def _with_water(values: Images, liquid: np.ndarray, strength: Spatter) -> Images:
    depths = 255 * liquid * (liquid >= strength.threshold)
    # Depths past 255 wrap round in the benchmark. Going through int32 does that on every processor.
    depths = depths.astype(np.int32).astype(np.uint8)
    drops = np.stack([_shade_drops(depth) for depth in depths[..., 0]])
    return values + strength.amount * drops[..., None] * _WATER_COLOUR


def _shade_drops(depth: np.ndarray) -> np.ndarray:
    """Light one uint8 map of water from the side. The result runs from 0 to 1."""
    edges = cv2.Canny(depth, 50, 150)
    distance_to_edge = cv2.distanceTransform(255 - edges, cv2.DIST_L2, 5)
    relief = cv2.blur(np.minimum(distance_to_edge, 20), (3, 3))
    equalised = cv2.equalizeHist(relief.astype(np.uint8))
    embossed = cv2.filter2D(equalised, cv2.CV_8U, _EMBOSS_KERNEL)
    shine = depth * cv2.blur(embossed, (3, 3)).astype(np.float32)
    return shine / max(shine.max(), 1)

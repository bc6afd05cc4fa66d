"""Weather: snow, frost, fog, daylight, and spatters of water or mud."""

import math
from collections.abc import Iterator
from functools import lru_cache
from importlib.resources import files

import cv2
import numpy as np
from PIL import Image

from keras_vac.corruptions.draws import Draws, below
from keras_vac.corruptions.filters import (
    from_hsv,
    gaussian,
    like,
    streak,
    to_hsv,
    to_rgb,
    truncate,
    zoom,
)
from keras_vac.corruptions.strengths import Strengths

_FROST_FILES = ("frost1.png", "frost2.png", "frost3.png", "frost4.jpg", "frost5.jpg")
_WATER = np.array([175, 238, 238], np.float32)
_MUD = np.array([63, 42, 20], np.float32)
_EMBOSS = np.array([[-2, -1, 0], [-1, 1, 1], [0, 1, 2]], np.float32)


def snow(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Whiten the image and add streaked flakes."""
    values = images.astype(np.float32)
    luma = 0.299 * values[..., :1] + 0.587 * values[..., 1:2] + 0.114 * values[..., 2:]
    whitening = np.maximum(to_rgb(1.5 * luma + 127.5) - values, 0)
    noise = draws.normal("flakes", *images.shape[1:3], 1)
    degrees = 45 * draws.uniform("angle") - 90
    for mean, deviation, flake_size, floor, radius, sigma, keep in strengths:
        field = zoom(mean + deviation * noise, flake_size)
        flakes = streak(truncate(255 * field * (field >= floor)), radius, sigma, degrees).astype(
            np.float32
        )
        yield truncate(values + (1 - keep) * whitening + to_rgb(flakes + flakes[:, ::-1, ::-1]))


def frost(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Blend in a crop of a photograph of frost."""
    values = images.astype(np.float32)
    crops = {
        scale: _frost_crops(draws, scale, *images.shape[1:3])
        for scale in {scale for *_, scale in strengths}
    }
    for image_weight, frost_weight, scale in strengths:
        yield truncate(image_weight * values + frost_weight * crops[scale])


def _frost_crops(draws: Draws, scale: float, height: int, width: int) -> np.ndarray:
    choices = _frost_photographs(scale, height, width)
    photographs = [choices[choice] for choice in below(draws.bits("photograph"), len(choices))]
    room = np.array([photograph.shape[:2] for photograph in photographs]) - (height, width)
    corners = below(draws.bits("corner", 2), room + 1).tolist()
    crops = [
        photograph[top : top + height, left : left + width]
        for photograph, (top, left) in zip(photographs, corners, strict=True)
    ]
    return np.array(crops, np.float32)


@lru_cache(maxsize=4)
def _frost_photographs(scale: float, height: int, width: int) -> list[np.ndarray]:
    """The photographs at `scale`, each enlarged if it would not cover an image of this size."""
    photographs = []
    for name in _FROST_FILES:
        with (files("keras_vac.corruptions") / "frost" / name).open("rb") as file:
            photograph = cv2.resize(
                np.asarray(Image.open(file).convert("RGB")), None, fx=scale, fy=scale
            )
        rows, columns = photograph.shape[:2]
        shortfall = max(height / rows, width / columns)
        if shortfall > 1:
            photograph = cv2.resize(
                photograph, (math.ceil(columns * shortfall), math.ceil(rows * shortfall))
            )
        photographs.append(photograph)
    return photographs


def fog(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Add fractal clouds, then dim the image so that its maximum does not rise."""
    _, height, width, _ = images.shape
    side = 1 << (max(height, width) - 1).bit_length()
    noise = draws.uniform("clouds", side, side)
    values = images.astype(np.float32)
    brightest = values.max(axis=(1, 2, 3), keepdims=True)
    for thickness, decay in strengths:
        clouds = like(images, _diamond_square(noise, decay)[:, :height, :width, None])
        yield truncate(
            (values + 255 * thickness * clouds) * (brightest / (brightest + 255 * thickness))
        )


def _diamond_square(noise: np.ndarray, decay: float) -> np.ndarray:
    """Height maps from 0 to 1 on a wrapping grid, each point displaced by its value in `noise`, (N, side, side)."""
    count, side, _ = noise.shape
    grid = np.zeros((count, 1, 1), np.float32)
    roughness = 100.0
    while (points := 2 * grid.shape[1]) <= side:
        # The benchmark draws from ±roughness and multiplies by roughness again.
        finer = roughness**2 * noise[:, :: side // points, :: side // points]
        above_and_below, left_and_right = (
            grid + np.roll(grid, -1, axis=1),
            grid + np.roll(grid, -1, axis=2),
        )
        centres = (
            finer[:, 1::2, 1::2] + (above_and_below + np.roll(above_and_below, -1, axis=2)) / 4
        )
        finer[:, ::2, ::2], finer[:, 1::2, 1::2] = grid, centres
        finer[:, ::2, 1::2] += (left_and_right + centres + np.roll(centres, 1, axis=1)) / 4
        finer[:, 1::2, ::2] += (above_and_below + centres + np.roll(centres, 1, axis=2)) / 4
        grid, roughness = finer, roughness / decay
    grid -= grid.min(axis=(1, 2), keepdims=True)
    return grid / np.maximum(grid.max(axis=(1, 2), keepdims=True), 1e-12)


def brightness(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Raise HSV's value."""
    hsv = to_hsv(images)
    value = hsv[..., 2].copy()
    for rise in strengths:
        hsv[..., 2] = np.minimum(value + 255 * rise, 255)
        yield truncate(from_hsv(hsv))


def spatter(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Splash the image with water or mud."""
    values = images.astype(np.float32)
    noise = draws.normal("liquid", *images.shape[1:3], 1)
    for mean, deviation, sigma, floor, amount, kind in strengths:
        liquid = gaussian(mean + deviation * noise, sigma)
        if kind == "mud":
            cover = gaussian(liquid > floor, amount)
            yield truncate(values + cover * (cover >= 0.8) * (_MUD - values))
        else:
            # Depths past 255 wrap round in the benchmark. Going through int32 does that on every processor.
            depths = (255 * liquid * (liquid >= floor)).astype(np.int32).astype(np.uint8)
            drops = np.stack([_shade_drops(depth) for depth in depths[..., 0]])
            yield truncate(values + amount * drops[..., None] * _WATER)


def _shade_drops(depth: np.ndarray) -> np.ndarray:
    """Light one uint8 map of water from the side. The result runs from 0 to 1."""
    distance = cv2.distanceTransform(255 - cv2.Canny(depth, 50, 150), cv2.DIST_L2, 5)
    relief = cv2.equalizeHist(cv2.blur(np.minimum(distance, 20), (3, 3)).astype(np.uint8))
    shine = depth * cv2.blur(cv2.filter2D(relief, cv2.CV_8U, _EMBOSS), (3, 3)).astype(np.float32)
    return shine / max(shine.max(), 1)

"""Measures of a picture's quality that depend little on what it shows."""

from typing import NamedTuple

import cv2
import numpy as np

from keras_vac._utils.types import Picture
from keras_vac.images.framing import resize, with_channels

LEAST_SIDE = 16
_BLOCK = 8  # JPEG's.
# Second differences are taken along eight directions, over about two pixels: (down, across).
_DIRECTIONS = ((0, 2), (1, 2), (1, 1), (2, 1), (2, 0), (2, -1), (1, -1), (1, -2))
_AXES = ((0, 2), (2, 0))
_ROUNDING = 0.3  # The noise of 8 bits, which keeps a ratio of two tiny noises from mattering.
_MOST_ELONGATED = 4
_LARGEST_STEP = 12  # In grey levels. A real edge should not count for more.
_SIDE_SEARCHED_FOR_BLOCKS = 1024


class Quality(NamedTuple):
    brightness: float  # The mean grey level.
    highlights: float  # The grey level that a fifth of the pixels exceed.
    contrast: float  # The deviation of the grey levels, over the brightest level.
    sharpness: float  # Fine detail over coarse detail, in the direction that has least.
    streaking: float  # That in the direction with most, over the same.
    noise: float  # The deviation in the smoothest parts, where 255 is the brightest level.
    compression: float  # The steps at the edges of JPEG's blocks, over those within.
    red_cast: float  # Red over green, in the brightest parts.
    blue_cast: float


def quality_of(picture: Picture, side: int) -> Quality:
    """Measure a picture as a model would see it, with a short side of `side`."""
    picture = with_channels(_central_part(picture), 3)
    compression = blockiness(picture)  # It shows only in the original pixels.
    pixels = _with_short_side(picture, side).astype(np.float32)
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    red, green, blue = _brightest_levels(pixels)
    white = max(red, green, blue)
    detail = _detail(grey)
    return Quality(
        brightness=float(grey.mean()),
        highlights=float(np.percentile(grey, 80)),
        contrast=float(cv2.blur(grey, (3, 3)).std() / white),
        sharpness=float(detail.min()),
        streaking=float(detail.max() / detail.min()),
        noise=float(255 * _noise(pixels) / white + _ROUNDING),
        compression=compression,
        red_cast=float(red / green),
        blue_cast=float(blue / green),
    )


def _central_part(picture: Picture) -> Picture:
    """Of a strip, which would be enormous once its short side had the model's length."""
    height, width = picture.shape[:2]
    longest = _MOST_ELONGATED * min(height, width)
    top = max(height - longest, 0) // 2
    left = max(width - longest, 0) // 2
    return picture[top : top + longest, left : left + longest]


def _with_short_side(picture: Picture, side: int) -> Picture:
    height, width = picture.shape[:2]
    scale = side / min(height, width)
    if scale == 1:
        return picture
    return resize(picture, (round(scale * height), round(scale * width)))


def _brightest_levels(pixels: np.ndarray) -> np.ndarray:
    """For each channel. They are at least 1, so that they can be divided by."""
    smooth = cv2.blur(pixels, (3, 3))
    samples = smooth[::2, ::2].reshape(-1, 3)
    return np.percentile(samples, 99, axis=0) + 1


def _noise(pixels: np.ndarray) -> float:
    """By Immerkær's (1996) filter, blind to edges, in the quietest quarter of unclipped blocks."""
    taps = np.array([1, -2, 1], np.float32) / 6**0.5
    residuals = cv2.sepFilter2D(pixels, -1, taps, taps)
    energy = _block_means(residuals**2)
    level = _block_means(pixels)
    is_unclipped = (level > 4) & (level < 250)
    if not is_unclipped.any():
        return 0.0
    return float(np.sqrt(np.percentile(energy[is_unclipped], 25)))


def _block_means(pixels: np.ndarray) -> np.ndarray:
    height, width = pixels.shape[:2]
    return cv2.resize(pixels, (width // _BLOCK, height // _BLOCK), interpolation=cv2.INTER_AREA)


def _detail(grey: np.ndarray) -> np.ndarray:
    """Fine detail in each direction, over coarse detail."""
    fine = cv2.GaussianBlur(grey, (0, 0), 0.8)
    coarse = cv2.GaussianBlur(grey, (0, 0), 3)
    fine_detail = np.array([_curvature(fine, down, across) for down, across in _DIRECTIONS])
    coarse_detail = np.mean([_curvature(coarse, down, across) for down, across in _AXES])
    return fine_detail / coarse_detail


def _curvature(grey: np.ndarray, down: int, across: int) -> float:
    """The size of the second differences along one direction."""

    def shifted(steps: int) -> np.ndarray:
        rolled = np.roll(grey, (steps * down, steps * across), axis=(0, 1))
        return rolled[2:-2:2, 2:-2:2]

    differences = shifted(1) + shifted(-1) - 2 * shifted(0)
    # The fourth power lets the strongest count most, since noise adds weak ones everywhere.
    magnitude = np.mean(differences**4) ** 0.25
    return float(magnitude + 0.01) / (down**2 + across**2)


def blockiness(picture: Picture) -> float:
    """The lesser of that between rows and that between columns."""
    corner = picture[:_SIDE_SEARCHED_FOR_BLOCKS, :_SIDE_SEARCHED_FOR_BLOCKS]
    grey = cv2.cvtColor(corner, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return min(_blockiness_between_rows(grey), _blockiness_between_rows(grey.T))


def _blockiness_between_rows(grey: np.ndarray) -> float:
    """At whichever offset it is highest, since a picture may have been cropped or turned."""
    if len(grey) == 1:
        return 1.0
    differences = np.abs(np.diff(grey, axis=0))
    steps = np.minimum(differences, _LARGEST_STEP).mean(axis=1)
    offsets = range(min(_BLOCK, len(steps)))
    step_at_offset = np.array([steps[offset::_BLOCK].mean() for offset in offsets]) + 0.05
    return float(step_at_offset.max() / np.median(step_at_offset))

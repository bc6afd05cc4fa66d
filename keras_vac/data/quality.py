"""Measures of a picture's quality that depend little on what it shows."""

from typing import NamedTuple

import cv2
import numpy as np

from keras_vac.images.framing import resize, with_channels

_BLOCK = 8  # JPEG's.
# Second differences along eight directions, over about two pixels.
_STEPS = ((0, 2), (1, 2), (1, 1), (2, 1), (2, 0), (2, -1), (1, -1), (1, -2))
_ROUNDING = 0.3  # The noise of 8 bits, which keeps a ratio of two tiny noises from mattering.
_MOST_ELONGATED = 4
LEAST_SIDE = 16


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


def quality_of(picture: np.ndarray, side: int) -> Quality:
    """As a model would see it, with a short side of `side`. Compression shows only in the original pixels."""
    picture = with_channels(_central_part(picture), 3)
    compression = _blockiness(
        cv2.cvtColor(picture[:1024, :1024], cv2.COLOR_RGB2GRAY).astype(np.float32)
    )
    if (scale := side / min(picture.shape[:2])) != 1:
        picture = resize(
            picture, (round(scale * picture.shape[0]), round(scale * picture.shape[1]))
        )
    pixels = picture.astype(np.float32)
    grey, smooth = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), cv2.blur(pixels, (3, 3))
    red, green, blue = np.percentile(smooth[::2, ::2].reshape(-1, 3), 99, axis=0) + 1
    white, detail = max(red, green, blue), _detail(grey)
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


def _central_part(picture: np.ndarray) -> np.ndarray:
    """Of a strip, which would be enormous once its short side had the model's length."""
    longest = _MOST_ELONGATED * min(picture.shape[:2])
    top, left = (max(length - longest, 0) // 2 for length in picture.shape[:2])
    return picture[top : top + longest, left : left + longest]


def _noise(pixels: np.ndarray) -> float:
    """Immerkær's (1996) filter, which is blind to edges, in the quietest quarter of the unclipped blocks."""
    taps = np.array([1, -2, 1], np.float32) / 6**0.5
    size = pixels.shape[1] // _BLOCK, pixels.shape[0] // _BLOCK
    energy, level = (
        cv2.resize(one, size, interpolation=cv2.INTER_AREA)
        for one in (cv2.sepFilter2D(pixels, -1, taps, taps) ** 2, pixels)
    )
    unclipped = (level > 4) & (level < 250)
    return float(np.sqrt(np.percentile(energy[unclipped], 25))) if unclipped.any() else 0.0


def _detail(grey: np.ndarray) -> np.ndarray:
    """For each direction. The strongest bends count most, since noise adds weak ones everywhere."""
    fine, coarse = cv2.GaussianBlur(grey, (0, 0), 0.8), cv2.GaussianBlur(grey, (0, 0), 3)

    def bend(image: np.ndarray, down: int, across: int) -> float:
        def moved(times: int) -> np.ndarray:
            return np.roll(image, (times * down, times * across), (0, 1))[2:-2:2, 2:-2:2]

        return float(np.mean((moved(1) + moved(-1) - 2 * moved(0)) ** 4) ** 0.25 + 0.01) / (
            down**2 + across**2
        )

    return np.array([bend(fine, *step) for step in _STEPS]) / np.mean(
        [bend(coarse, *step) for step in _STEPS[::4]]
    )


def _blockiness(grey: np.ndarray) -> float:
    """At whichever offset it is highest, since a picture may have been cropped or turned."""
    ratios = []
    for lines in (grey, grey.T):
        steps = np.minimum(np.abs(np.diff(lines, axis=0)), 12).mean(
            axis=1
        )  # A real edge should not count for more.
        phases = (
            np.array(
                [steps[phase::_BLOCK].mean() for phase in range(min(_BLOCK, len(steps)))] or [0]
            )
            + 0.05
        )
        ratios.append(phases.max() / np.median(phases))
    return float(min(ratios))

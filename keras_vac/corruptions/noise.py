"""Noise, drawn anew for every channel of every pixel."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from keras_vac.corruptions.draws import LEVELS, Draws
from keras_vac.corruptions.filters import truncate
from keras_vac.corruptions.strengths import Strengths

# Few enough that a table of shot noise, 1 MB, stays in the processor's cache.
_SHOT_QUANTILES = 2**12


def gaussian_noise(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Add normal noise."""
    values, noise = images.astype(np.float32), draws.normal("noise", *images.shape[1:])
    for deviation in strengths:
        yield truncate(values + noise * (255 * deviation))


def speckle_noise(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Add normal noise in proportion to each value."""
    values = images.astype(np.float32)
    noise = values * draws.normal("noise", *images.shape[1:])
    for deviation in strengths:
        yield truncate(values + noise * deviation)


def shot_noise(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Count photons: a Poisson draw, whose mean is `photons` for white."""
    quantiles = draws.bits("noise", *images.shape[1:]) // (LEVELS // _SHOT_QUANTILES)
    cells = images.astype(np.intp) * _SHOT_QUANTILES + quantiles
    for photons in strengths:
        yield _shot_table(photons).take(cells)


@cache
def _shot_table(photons: int) -> np.ndarray:
    """The noisy grey level for each clean grey level (rows) and each quantile of its Poisson distribution."""
    means = np.arange(256)[:, None] / 255 * photons
    # P(k) = P(k - 1) * mean / k. Counts from `photons` up all clip to white, so they need no entries.
    ratios = np.hstack([np.exp(-means), means / np.arange(1, photons)])
    cumulative = ratios.cumprod(axis=1).cumsum(axis=1)
    quantiles = (np.arange(_SHOT_QUANTILES) + 0.5) / _SHOT_QUANTILES
    counts = np.stack([np.searchsorted(row, quantiles) for row in cumulative])
    return (counts * 255 // photons).astype(np.uint8)


def impulse_noise(images: np.ndarray, strengths: Strengths, draws: Draws) -> Iterator[np.ndarray]:
    """Set a share of the values to black or white."""
    bits = draws.bits("noise", *images.shape[1:])
    for share in strengths:
        tail = round(share / 2 * LEVELS)
        not_black, white = bits >= tail, bits >= LEVELS - tail
        yield np.maximum(images * not_black, white * np.uint8(255))

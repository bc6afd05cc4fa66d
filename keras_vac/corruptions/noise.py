"""Noise, drawn anew for every channel of every pixel."""

from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from keras_vac._utils.types import Images
from keras_vac.corruptions.draws import LEVELS, Draws
from keras_vac.corruptions.filters import truncate

# Few enough that a table of shot noise, 1 MB, stays in the processor's cache.
_SHOT_QUANTILES = 2**12


def gaussian_noise(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Add normal noise."""
    values = images.astype(np.float32)
    noise = draws.normal("noise", *images.shape[1:])
    for deviation in strengths:
        yield truncate(values + noise * (255 * deviation))


def speckle_noise(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Add normal noise in proportion to each value."""
    values = images.astype(np.float32)
    noise = values * draws.normal("noise", *images.shape[1:])
    for deviation in strengths:
        yield truncate(values + noise * deviation)


def shot_noise(images: Images, strengths: Sequence[int], draws: Draws) -> Iterator[Images]:
    """Count photons: a Poisson draw, whose mean is `photons` for white."""
    bits = draws.bits("noise", *images.shape[1:])
    quantiles = bits // (LEVELS // _SHOT_QUANTILES)
    table_indices = images.astype(np.intp) * _SHOT_QUANTILES + quantiles
    for photons in strengths:
        yield _shot_table(photons).take(table_indices)


@cache
def _shot_table(photons: int) -> np.ndarray:
    """The noisy grey level for each clean one (rows) and each quantile of its Poisson draw."""
    means = np.arange(256)[:, None] / 255 * photons
    # P(k) = P(k - 1) * mean / k. Counts from `photons` up all clip to white, and need no entries.
    ratios = np.hstack([np.exp(-means), means / np.arange(1, photons)])
    probabilities = ratios.cumprod(axis=1)
    cumulative = probabilities.cumsum(axis=1)
    quantiles = (np.arange(_SHOT_QUANTILES) + 0.5) / _SHOT_QUANTILES
    counts = np.stack([np.searchsorted(row, quantiles) for row in cumulative])
    return (counts * 255 // photons).astype(np.uint8)


def impulse_noise(images: Images, strengths: Sequence[float], draws: Draws) -> Iterator[Images]:
    """Set a share of the values to black or white."""
    bits = draws.bits("noise", *images.shape[1:])
    for share in strengths:
        tail = round(share / 2 * LEVELS)
        is_not_black = bits >= tail
        is_white = bits >= LEVELS - tail
        yield np.maximum(images * is_not_black, is_white * np.uint8(255))

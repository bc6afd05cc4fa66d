"""Random numbers addressed by image index, so that no result depends on how the images were batched."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

LEVELS = 2**16


@dataclass(frozen=True)
class Draws:
    """The random numbers of corruption `name` for the images with these rising `numbers`.

    Each `purpose` names a stream in which every image owns a stretch of equal length. A batch jumps to its first
    image's stretch and reads all of its numbers in one call. Every result has the shape (images, *shape).
    """

    seed: int
    name: str
    numbers: Sequence[int]

    def bits(self, purpose: str, *shape: int) -> np.ndarray:
        """Whole numbers, uniform below `LEVELS`."""
        size = math.prod(shape)
        words = math.ceil(size / 4)
        stream = zlib.crc32(f"{self.name}/{purpose}".encode())
        generator = np.random.PCG64DXSM(np.random.SeedSequence(self.seed, spawn_key=(stream,)))
        first, count = self.numbers[0], len(self.numbers)
        generator.advance(first * words)
        stretches = generator.random_raw((self.numbers[-1] - first + 1, words)).astype(
            "<u8", copy=False
        )
        stretches = (
            stretches[np.subtract(self.numbers, first)] if len(stretches) > count else stretches
        )
        return stretches.view("<u2")[:, :size].reshape(count, *shape)

    def uniform(self, purpose: str, *shape: int) -> np.ndarray:
        """float32, uniform between -1 and 1."""
        return (self.bits(purpose, *shape) - np.float32((LEVELS - 1) / 2)) * np.float32(2 / LEVELS)

    def normal(self, purpose: str, *shape: int) -> np.ndarray:
        """float32, standard normal."""
        return _normal_quantiles().take(self.bits(purpose, *shape))


def below(bits: np.ndarray, limit: int | np.ndarray) -> np.ndarray:
    """Turn `Draws.bits` into whole numbers from 0 to `limit` - 1."""
    return bits.astype(np.intp) * limit // LEVELS


@cache
def _normal_quantiles() -> np.ndarray:
    # A look-up is several times as fast as NumPy's sampler, and uses a fixed number of bits for each value.
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / LEVELS) for level in range(LEVELS)], np.float32)

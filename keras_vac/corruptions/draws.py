"""Random numbers addressed by image index, so that no result depends on how images are batched."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import NormalDist

import numpy as np

LEVELS = 2**16
_VALUES_PER_WORD = 4  # The generator gives 64 bits at a time.


@dataclass(frozen=True)
class Draws:
    """The random numbers of corruption `name` for the images with these rising `numbers`.

    Each `purpose` names a stream in which every image owns a block of equal length. A batch jumps
    to its first image's block and reads all of its numbers in one call. Every result has the shape
    (images, *shape).
    """

    seed: int
    name: str
    numbers: Sequence[int]

    def bits(self, purpose: str, *shape: int) -> np.ndarray:
        """Whole numbers, uniform below `LEVELS`."""
        size = math.prod(shape)
        blocks = self._blocks(purpose, math.ceil(size / _VALUES_PER_WORD))
        values = blocks.astype("<u8", copy=False).view("<u2")
        return values[:, :size].reshape(len(self.numbers), *shape)

    def uniform(self, purpose: str, *shape: int) -> np.ndarray:
        """float32, uniform between -1 and 1."""
        middle = np.float32((LEVELS - 1) / 2)
        scale = np.float32(2 / LEVELS)
        return (self.bits(purpose, *shape) - middle) * scale

    def normal(self, purpose: str, *shape: int) -> np.ndarray:
        """float32, standard normal."""
        return _normal_quantiles().take(self.bits(purpose, *shape))

    def _blocks(self, purpose: str, words: int) -> np.ndarray:
        """Each image's block of 64-bit words, as a row."""
        stream = zlib.crc32(f"{self.name}/{purpose}".encode())
        generator = np.random.PCG64DXSM(np.random.SeedSequence(self.seed, spawn_key=(stream,)))
        first = self.numbers[0]
        span = self.numbers[-1] - first + 1
        generator.advance(first * words)
        blocks = generator.random_raw((span, words))
        has_gaps = span > len(self.numbers)
        if has_gaps:
            return blocks[np.subtract(self.numbers, first)]
        return blocks


def below(bits: np.ndarray, limit: int | np.ndarray) -> np.ndarray:
    """Turn `Draws.bits` into whole numbers from 0 to `limit` - 1."""
    return bits.astype(np.intp) * limit // LEVELS


@cache
def _normal_quantiles() -> np.ndarray:
    # A look-up is several times as fast as NumPy's sampler, and uses a fixed number of bits for
    # each value.
    quantile = NormalDist().inv_cdf
    return np.array([quantile((level + 0.5) / LEVELS) for level in range(LEVELS)], np.float32)

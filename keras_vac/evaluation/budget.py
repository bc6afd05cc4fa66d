"""Which of the benchmark's cells each image is scored in, when it is not scored in all."""

import math
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.errors import InputError, check_whole
from keras_vac.corruptions.strengths import BENCHMARK, SEVERITIES

ALL_CELLS = len(BENCHMARK) * len(SEVERITIES)
# These keep corruptions of one group, and severities that are close, apart in the cycle.
_CORRUPTION_STRIDE = 4
_SEVERITY_STRIDE = 3


@dataclass(frozen=True)
class Budget:
    """A cyclic design: the 75 cells stand in a cycle, and each image takes the next `cells`.

    Any 15 cells in a row hold every corruption, and any 5 nearly every severity, so all images get
    about equally hard cells. A block is a run of images that uses each cell equally often. Each
    block is shifted at random, which gives every image the same chance of every cell.
    """

    cells: int
    seed: int

    def __post_init__(self) -> None:
        check_whole("cells", self.cells)
        if self.cells > ALL_CELLS:
            raise InputError(
                f"The benchmark has {ALL_CELLS} cells, so cells cannot be {self.cells}. Try 15."
            )

    @property
    def is_full(self) -> bool:
        """Whether every image is scored in every cell."""
        return self.cells == ALL_CELLS

    def check(self, images: int) -> None:
        """Refuse a number of images that would leave a cell empty."""
        if images * self.cells < ALL_CELLS:
            least = math.ceil(ALL_CELLS / images)
            raise InputError(
                f"{images} images leave some cells empty. "
                f"Give more images, or --cells={least} or more."
            )

    def picks(self, start: int, count: int) -> np.ndarray:
        """Booleans as (corruptions, severities, images), for the images from number `start` on."""
        block_size = ALL_CELLS // math.gcd(ALL_CELLS, self.cells)
        blocks, places_in_block = np.divmod(np.arange(start, start + count), block_size)
        shifts = self._shifts(blocks)
        corruption_shifts, severity_shifts = np.divmod(shifts[:, None], len(SEVERITIES))

        # Each of these is (images, cells).
        steps = places_in_block[:, None] * self.cells + np.arange(self.cells)
        laps = steps // len(BENCHMARK)
        corruptions = (_CORRUPTION_STRIDE * steps + corruption_shifts) % len(BENCHMARK)
        severities = (_SEVERITY_STRIDE * steps + laps + severity_shifts) % len(SEVERITIES)

        picks = np.zeros((len(BENCHMARK), len(SEVERITIES), count), bool)
        picks[corruptions, severities, np.arange(count)[:, None]] = True
        return picks

    def _shifts(self, blocks: np.ndarray) -> np.ndarray:
        """Each image's shift, which follows from the seed and the number of its block."""
        distinct, places = np.unique(blocks, return_inverse=True)
        shifts = [
            np.random.default_rng([self.seed, block]).integers(ALL_CELLS)
            for block in distinct.tolist()
        ]
        return np.array(shifts)[places]

"""Which of the benchmark's cells each image is scored in, when it is not scored in all."""

import math
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.errors import InputError, check_whole
from keras_vac.corruptions.strengths import BENCHMARK, SEVERITIES

ALL_CELLS = len(BENCHMARK) * len(SEVERITIES)


@dataclass(frozen=True)
class Budget:
    """The 75 cells form a deck, which is dealt to the images in turn, `cells` to each.

    Any 15 cards in a row hold every corruption, and any 5 nearly every severity, so the images' hands are about equally
    hard. Each deck is shifted at random, which gives every image the same chance of every cell.
    """

    cells: int
    seed: int

    def __post_init__(self) -> None:
        check_whole("cells", self.cells)
        if self.cells > ALL_CELLS:
            raise InputError(
                f"The benchmark has {ALL_CELLS} cells, so cells cannot be {self.cells}. Try 15."
            )

    def check(self, images: int) -> None:
        if images * self.cells < ALL_CELLS:
            least = math.ceil(ALL_CELLS / images)
            raise InputError(
                f"{images} images leave some cells empty. Give more images, or --cells={least} or more."
            )

    def picks(self, start: int, count: int) -> np.ndarray:
        """For the images from number `start` on, booleans of shape (corruptions, severities, images)."""
        rows, columns = len(BENCHMARK), len(SEVERITIES)
        decks, turns = np.divmod(
            np.arange(start, start + count), ALL_CELLS // math.gcd(ALL_CELLS, self.cells)
        )
        shifts = [
            np.random.default_rng([self.seed, deck]).integers(ALL_CELLS)
            for deck in np.unique(decks).tolist()
        ]
        across, down = np.divmod(np.array(shifts)[decks - decks[0], None], columns)
        cards = turns[:, None] * self.cells + np.arange(self.cells)
        picks = np.zeros((rows, columns, count), bool)
        # The strides part corruptions of one group, and severities that are close.
        picks[
            (4 * cards + across) % rows,
            (3 * cards + cards // rows + down) % columns,
            np.arange(count)[:, None],
        ] = 1
        return picks

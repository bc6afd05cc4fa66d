"""Each image's sigma, as a function of the seed and of the image's place in the run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_vac.curriculum.schedule import Mix, Schedule, changes_within

# Keeps these draws apart from others, such as crops, that are keyed on the same seed, epoch and position.
_PURPOSE = int.from_bytes(b"blur")


@dataclass
class SigmaDraws:
    """The draws of one run, with a tally of them for each epoch."""

    schedule: Schedule
    seed: int
    worker: int = 0
    per_batch: bool = False
    tallies: defaultdict[int, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))

    def sigmas(self, epoch: int, position: int, length: int | None, count: int) -> np.ndarray:
        """Sigmas for the `count` images of element `position`, in an epoch of `length` elements."""
        mix, is_level = self.schedule.probabilities(epoch), not (length and changes_within(self.schedule, epoch))
        if is_level and len(mix) == 1:  # Nothing to draw.
            self.tallies[epoch].update(dict.fromkeys(map(float, mix), count))
            return np.full(count, float(*mix))
        chances = np.random.default_rng([_PURPOSE, self.seed, self.worker, epoch, position]).random(count)
        places = np.arange(count) / max(count, 1)
        if self.per_batch:
            chances[:], places[:] = chances[:1], 0
        if length and not is_level:
            times = epoch + (min(position, length - 1) + places) / length
            mixes = map(self.schedule.probabilities, times)
            sigmas = np.array([_pick(mix, chance) for mix, chance in zip(mixes, chances, strict=True)], np.float64)
        else:
            sigmas = _pick(mix, chances)
        self.tallies[epoch].update(sigmas.tolist())
        return sigmas

    def damaged(self, damage: Any, images: np.ndarray, sigmas: np.ndarray, epoch: int, position: int) -> np.ndarray:
        """`Damage` in the blur's place, as strong as each sigma's share of the schedule's strongest."""
        strongest = max([sigma for _, sigma in self.schedule.segments] or self.schedule.probabilities(0)) or 1
        random = np.random.default_rng([_PURPOSE + 1, self.seed, self.worker, epoch, position])
        return damage.steered(images, np.minimum(sigmas / strongest, 1), random)

    def mix(self, epoch: int) -> Mix:
        """The share of the epoch's images that drew each sigma."""
        tally = self.tallies[epoch]
        return {sigma: tally[sigma] / tally.total() for sigma in sorted(tally, reverse=True)}


def _pick(mix: Mix, chances: np.ndarray) -> np.ndarray:
    thresholds = np.cumsum(list(mix.values()))[:-1]
    return np.array(list(mix), np.float64)[np.searchsorted(thresholds, chances, side="right")]


@dataclass(eq=False)
class Cursor:
    """Where a reader is in the run.

    Prefetching reads ahead of the model, so an element's epoch comes from counting elements, never from asking the
    callback which epoch is under way.

    Attributes:
        stride: The elements after which the next epoch begins. With None, all belong to `first_epoch`.
        passes: How many have opened.
        surpluses: How many of them opened in an epoch's first step, with some of the pass before not trained on.
    """

    draws: SigmaDraws
    first_epoch: int
    last_epoch: int
    epoch_length: int | None = None
    stride: int | None = None
    position: int = 0
    passes: int = 0
    surpluses: int = 0

    def ahead_of(self, epoch: int) -> int:
        """How many elements it has read since that epoch's first."""
        return self.position - (epoch - self.first_epoch) * (self.stride or 0)

    def next_sigmas(self, count: int) -> tuple[np.ndarray, int, int]:
        """With the epoch, and the element's position in it."""
        epochs_passed, position = divmod(self.position, self.stride) if self.stride else (0, self.position)
        self.position += 1
        if (epoch := self.first_epoch + epochs_passed) > self.last_epoch:  # Prefetched, and never trained on.
            return np.zeros(count), epoch, position
        return self.draws.sigmas(epoch, position, self.epoch_length, count), epoch, position

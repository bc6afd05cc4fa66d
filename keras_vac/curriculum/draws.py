"""Each image's sigma, as a function of the seed and of the image's place in the run."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from keras_vac._utils.types import Images
from keras_vac.curriculum.schedule import Mix, Schedule, changes_within

# Keeps these draws apart from others, such as crops, that have the same seed, epoch and position.
_FOR_SIGMAS = int.from_bytes(b"blur")
_FOR_DAMAGE = _FOR_SIGMAS + 1


class Steerable(Protocol):
    """`augment.Damage`, which may take the blur's place."""

    def steered(
        self, images: Images, strengths: np.ndarray, random: np.random.Generator, /
    ) -> Images: ...


@dataclass
class SigmaDraws:
    """The draws of one run, with a tally of them for each epoch."""

    schedule: Schedule
    seed: int
    worker: int = 0
    per_batch: bool = False
    tallies: defaultdict[int, Counter[float]] = field(default_factory=lambda: defaultdict(Counter))

    def sigmas(self, epoch: int, position: int, length: int | None, count: int) -> np.ndarray:
        """For the `count` images of element `position`, in an epoch of `length` elements."""
        mix = self.schedule.probabilities(epoch)
        if length and changes_within(self.schedule, epoch):
            sigmas = self._from_changing_mix(epoch, position, length, count)
        elif len(mix) == 1:
            sigmas = np.full(count, float(*mix))
        else:
            sigmas = _pick(mix, self._chances(epoch, position, count))
        self.tallies[epoch].update(sigmas.tolist())
        return sigmas

    def damaged(
        self, damage: Steerable, images: Images, sigmas: np.ndarray, epoch: int, position: int
    ) -> Images:
        """Each image's damage is as strong as its sigma's share of the schedule's strongest."""
        levels = [sigma for _, sigma in self.schedule.segments]
        strongest = max(levels or self.schedule.probabilities(0)) or 1
        strengths = np.minimum(sigmas / strongest, 1)
        return damage.steered(images, strengths, self._random(_FOR_DAMAGE, epoch, position))

    def mix(self, epoch: int) -> Mix:
        """The share of the epoch's images that drew each sigma."""
        tally = self.tallies[epoch]
        return {sigma: tally[sigma] / tally.total() for sigma in sorted(tally, reverse=True)}

    def _from_changing_mix(self, epoch: int, position: int, length: int, count: int) -> np.ndarray:
        """Each image draws from the mix of its own moment in the epoch."""
        within_element = np.arange(count) / max(count, 1)
        if self.per_batch:
            within_element[:] = 0
        moments = epoch + (min(position, length - 1) + within_element) / length
        sigmas = []
        for moment, chance in zip(moments, self._chances(epoch, position, count), strict=True):
            sigmas.append(_pick(self.schedule.probabilities(moment), chance))
        return np.array(sigmas, np.float64)

    def _chances(self, epoch: int, position: int, count: int) -> np.ndarray:
        chances = self._random(_FOR_SIGMAS, epoch, position).random(count)
        if self.per_batch:
            chances[:] = chances[:1]
        return chances

    def _random(self, purpose: int, epoch: int, position: int) -> np.random.Generator:
        return np.random.default_rng([purpose, self.seed, self.worker, epoch, position])


def _pick(mix: Mix, chances: np.ndarray) -> np.ndarray:
    sigmas = np.array(list(mix), np.float64)
    thresholds = np.cumsum(list(mix.values()))[:-1]
    return sigmas[np.searchsorted(thresholds, chances, side="right")]


class Draw(NamedTuple):
    """One element's sigmas, and its place in the run."""

    sigmas: np.ndarray
    epoch: int
    position: int


@dataclass(eq=False)
class Cursor:
    """Where a reader is in the run.

    Prefetching reads ahead of the model, so an element's epoch comes from counting elements, and
    never from asking the callback which epoch is under way.

    Attributes:
        epoch_length: The elements over which a mix that changes inside an epoch is spread.
        elements_per_epoch: After so many the next epoch begins. With None, it stays in the first.
    """

    draws: SigmaDraws
    first_epoch: int
    last_epoch: int
    epoch_length: int | None = None
    elements_per_epoch: int | None = None
    position: int = 0

    @property
    def spans_epochs(self) -> bool:
        return self.elements_per_epoch is not None

    def lead_over(self, epoch: int) -> int:
        """How many elements it has read since that epoch's first. Negative if it is not there."""
        return self.position - (epoch - self.first_epoch) * (self.elements_per_epoch or 0)

    def close(self) -> None:
        """Its iterator may still be reading ahead, for nobody."""
        self.last_epoch = -1

    def next_draw(self, count: int) -> Draw:
        epoch = self.first_epoch
        position = self.position
        if self.elements_per_epoch:
            epoch += self.position // self.elements_per_epoch
            position = self.position % self.elements_per_epoch
        self.position += 1
        if epoch > self.last_epoch:  # Prefetched, and never trained on.
            return Draw(np.zeros(count), epoch, position)
        return Draw(self.draws.sigmas(epoch, position, self.epoch_length, count), epoch, position)

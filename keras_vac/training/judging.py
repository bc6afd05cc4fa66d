"""Scoring a candidate's weights on the validation images, clean and damaged."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images, JsonObject, Picture
from keras_vac.augment import Damage
from keras_vac.data.split import Pictures, Split
from keras_vac.formats.base import NotFinite
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import with_channels
from keras_vac.training.data import Data
from keras_vac.training.harm import (
    Answers,
    clean_fault,
    knows_by_heart,
    survives_a_mirror,
    unlabelled_fault,
)

_MOST_CLEAN = 2000
_DAMAGED = 750
# So many more mistakes are chance.
_SLACK = 2
# The start has an unfair lead of a few more on pictures that it trained on.
_SLACK_IF_SEEN = 4
_SHARE_IF_SEEN = 0.01


@dataclass(frozen=True)
class Verdict:
    """`fault` says how it is worse than the start on clean pictures.

    Only a candidate with no fault is tried on damaged ones.
    """

    name: str
    clean: Answers | None
    damaged: Answers | None = None
    fault: str | None = None

    def beats_the_start(self, start: "Verdict") -> bool:
        """A gain within noise may hide a loss under some kind of damage."""
        assert start.damaged
        return self.damaged is not None and self.damaged.clearly_beats(start.damaged)

    def beats(self, other: "Verdict") -> bool:
        """On damaged pictures, or on clean ones where damaged ones cannot tell the two apart."""
        assert self.clean and self.damaged and other.clean and other.damaged
        if self.damaged.is_level_with(other.damaged) and self.clean.error != other.clean.error:
            return self.clean.error < other.clean.error
        return self.damaged.beats(other.damaged)

    def record(self) -> JsonObject:
        return {
            "name": self.name,
            "clean_error": _error_of(self.clean),
            "damaged_error": _error_of(self.damaged),
            "fault": self.fault,
        }


class Judge:
    """Scores whatever weights the predictor's model holds. Make it while they are the start's.

    A start that trained on the validation images knows them by heart, and any change looks like a
    loss there. If it does clearly worse on their mirror images, and its classes survive a mirror,
    those are fresh. They then judge as well, and are the ones that are damaged.
    """

    def __init__(self, predictor: Predictor, data: Data, damage: Damage, seed: int) -> None:
        assert data.validation is not None
        self._predictor = predictor
        self._data = data
        self._damage = damage
        self._seed = seed
        self._images = data.validation.limited(_MOST_CLEAN, seed)
        self._mirrored = replace(self._images, pictures=_Mirrored(self._images.pictures))
        self._clean_start = self._answers(self._images, "the start")
        self._mirrored_start = self._start_on_fresh_mirror_images()
        self._to_damage = self._mirrored if self._mirrored_start else self._images
        self.start = Verdict("the start", self._clean_start, self._on_damaged("the start"))

    def __call__(self, name: str) -> Verdict:
        try:
            clean = self._answers(self._images, name)
            fault = self._fault(clean, name)
            if fault:
                return Verdict(name, clean, fault=fault)
            return Verdict(name, clean, self._on_damaged(name))
        except NotFinite:
            return Verdict(name, None, fault="give scores that are not finite")

    def _start_on_fresh_mirror_images(self) -> Answers | None:
        if not (self._data.validation_is_seen and self._data.is_labelled):
            return None
        plain = self._clean_start
        mirrored = self._answers(self._mirrored, "the start")
        if knows_by_heart(plain, mirrored) and survives_a_mirror(plain, mirrored):
            return mirrored
        return None

    def _fault(self, clean: Answers, name: str) -> str | None:
        if not self._data.is_labelled:
            return unlabelled_fault(self._clean_start, clean)
        names = self._class_names()
        fault = clean_fault(self._clean_start, clean, names, self._slack())
        if fault and self._forgot_only_what_was_memorised(clean, name):
            return None
        return fault

    def _forgot_only_what_was_memorised(self, clean: Answers, name: str) -> bool:
        """The start's error on the mirror images stands for its error on fresh pictures.

        The candidate must be no worse than that in either view.
        """
        start_on_fresh = self._mirrored_start
        names = self._class_names()
        if start_on_fresh is None or clean_fault(start_on_fresh, clean, names, _SLACK):
            return False
        mirrored = self._answers(self._mirrored, name)
        return clean_fault(start_on_fresh, mirrored, names, _SLACK) is None

    def _slack(self) -> int:
        if self._data.validation_is_seen:
            return max(_SLACK_IF_SEEN, int(_SHARE_IF_SEEN * len(self._images)))
        return _SLACK

    def _class_names(self) -> tuple[str, ...]:
        numbers = tuple(str(number) for number in range(self._predictor.class_count))
        return self._data.train.class_names or numbers

    def _answers(self, images: Split, name: str) -> Answers:
        logits = self._predictor.logits_of(images, f"Scoring {name}")
        return Answers(special.softmax(logits, axis=1), images.labels)

    def _on_damaged(self, name: str) -> Answers:
        """Every candidate gets the same damaged images."""
        random = np.random.default_rng(self._seed)
        indices = np.resize(random.permutation(len(self._images)), _DAMAGED)
        batch_count = math.ceil(_DAMAGED / self._predictor.batch_size)
        logits = []
        with progress(f"Scoring {name} under damage", _DAMAGED) as advance:
            for batch in np.array_split(indices, batch_count):
                logits.append(self._predictor.logits(self._damaged(batch, random)))
                advance(len(batch))
        probabilities = special.softmax(np.concatenate(logits), axis=1)
        return Answers(probabilities, self._images.labels[indices])

    def _damaged(self, indices: np.ndarray, random: np.random.Generator) -> Images:
        framing = self._predictor.framing
        images = np.stack([framing(self._to_damage.picture(index)) for index in indices])
        strengths = random.uniform(0.5, 1, len(images))
        damaged = self._damage.steered(with_channels(images, 3), strengths, random)
        return np.stack([framing(image) for image in damaged])  # Grey again, for a grey model.


@dataclass(frozen=True)
class _Mirrored:
    pictures: Pictures

    def __getitem__(self, index: int) -> Picture:
        return np.ascontiguousarray(self.pictures[index][:, ::-1])


def _error_of(answers: Answers | None) -> float | None:
    return answers.error if answers else None

"""Whether trained weights are no worse than the start on clean validation images, and how they do on damaged ones."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from keras_vac._utils.progress import progress
from keras_vac.augment import Damage
from keras_vac.data.split import Pictures, Split
from keras_vac.formats.base import NotFinite
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import with_channels
from keras_vac.results.statistics import brier_scores, sign_test
from keras_vac.training.data import Data

_MOST_CLEAN = 2000
_DAMAGED = 750
# So many more mistakes are chance. The start has an unfair lead of a few more on pictures that it trained on.
_SLACK = 2
_SLACK_IF_SEEN = 4
_SHARE_IF_SEEN = 0.01
_STANDARD_ERRORS = 0.75
_SIGNIFICANCE = 0.02
_FALSE_ALARMS = 0.2  # Over all the classes.
_LEAST_TO_LOSE_A_CLASS = 3
_UNLABELLED_RISE = 0.03
_UNLABELLED_CLASS_RISE = 0.3
_LEAST_GAIN_IN_LOSS = 0.01


@dataclass(frozen=True)
class Answers:
    """A candidate's probabilities for some pictures."""

    probabilities: np.ndarray
    labels: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return self.probabilities.argmax(axis=1) != self.labels

    @property
    def error(self) -> float:
        return float(100 * self.wrong.mean())

    @property
    def loss(self) -> float:
        return float(brier_scores(self.probabilities, self.labels).mean())

    def beats(self, other: "Answers") -> bool:
        if self.error != other.error:
            return self.error < other.error
        return self.loss < (1 - _LEAST_GAIN_IN_LOSS) * other.loss

    def noise_against(self, other: "Answers") -> float:
        """By so many mistakes the two may differ by chance."""
        return _STANDARD_ERRORS * math.sqrt(np.sum(self.wrong != other.wrong))

    def is_level_with(self, other: "Answers") -> bool:
        return bool(abs(self.wrong.sum() - other.wrong.sum()) <= self.noise_against(other))


@dataclass(frozen=True)
class Judged:
    """`fault` says how it is worse than the start on clean pictures. Only one with none is tried on damaged ones."""

    name: str
    clean: Answers | None
    damaged: Answers | None = None
    fault: str | None = None

    def beats_the_start(self, start: "Judged") -> bool:
        return bool(self.damaged and start.damaged and self.damaged.beats(start.damaged))

    def beats(self, other: "Judged") -> bool:
        """On damaged pictures, or on clean ones where damaged ones cannot tell the two apart."""
        assert self.clean and self.damaged and other.clean and other.damaged
        if self.damaged.is_level_with(other.damaged) and self.clean.error != other.clean.error:
            return self.clean.error < other.clean.error
        return self.damaged.beats(other.damaged)

    def record(self) -> dict[str, object]:
        return {
            "name": self.name,
            "clean_error": self.clean and self.clean.error,
            "damaged_error": self.damaged and self.damaged.error,
            "fault": self.fault,
        }


class Judge:
    """Scores whatever weights the predictor's model holds. Make it while they are the start's.

    A start that trained on the validation images knows them by heart, and any change looks like a loss there. If it
    does clearly worse on their mirror images, and its classes survive a mirror, those are fresh and judge as well.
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
        self._mirrored_start = None
        if data.validation_is_seen and data.is_labelled:
            answers = self._answers(self._mirrored, "the start")
            knows_by_heart = sign_test(answers.wrong, self._clean_start.wrong) < _SIGNIFICANCE
            if knows_by_heart and survives_a_mirror(self._clean_start, answers):
                self._mirrored_start = answers
        self.start = Judged("the start", self._clean_start, self._on_damaged("the start"))

    def __call__(self, name: str) -> Judged:
        try:
            clean = self._answers(self._images, name)
            fault = self._fault(clean, name)
            if fault:
                return Judged(name, clean, fault=fault)
            return Judged(name, clean, self._on_damaged(name))
        except NotFinite:
            return Judged(name, None, fault="give scores that are not finite")

    def _fault(self, clean: Answers, name: str) -> str | None:
        data = self._data
        if not data.is_labelled:
            return unlabelled_fault(self._clean_start, clean)
        names = data.train.class_names or [str(number) for number in range(self._predictor.class_count)]
        slack = max(_SLACK_IF_SEEN, int(_SHARE_IF_SEEN * len(self._images))) if data.validation_is_seen else _SLACK
        fault = clean_fault(self._clean_start, clean, names, slack)
        if fault is None or self._mirrored_start is None:
            return fault
        # It may forget what the start knew by heart, and no more.
        if clean_fault(self._mirrored_start, clean, names, _SLACK):
            return fault
        return clean_fault(self._mirrored_start, self._answers(self._mirrored, name), names, _SLACK)

    def _answers(self, images: Split, name: str) -> Answers:
        logits = self._predictor.logits_of(images, f"Scoring {name}")
        return Answers(special.softmax(logits, axis=1), images.labels)

    def _on_damaged(self, name: str) -> Answers:
        framing = self._predictor.framing
        random = np.random.default_rng(self._seed)
        indices = np.resize(random.permutation(len(self._images)), _DAMAGED)
        logits = []
        with progress(f"Scoring {name} under damage", _DAMAGED) as advance:
            for batch in np.array_split(indices, math.ceil(_DAMAGED / self._predictor.batch_size)):
                images = np.stack([framing(self._images.picture(index)) for index in batch])
                damaged = self._damage.steered(with_channels(images, 3), random.uniform(0.5, 1, len(batch)), random)
                logits.append(self._predictor.logits(np.stack([framing(image) for image in damaged])))
                advance(len(batch))
        return Answers(special.softmax(np.concatenate(logits), axis=1), self._images.labels[indices])


@dataclass(frozen=True)
class _Mirrored:
    pictures: Pictures

    def __getitem__(self, index: int) -> np.ndarray:
        return np.ascontiguousarray(self.pictures[index][:, ::-1])


def survives_a_mirror(plain: Answers, mirrored: Answers) -> bool:
    """No class loses half of its right answers, as a letter or an arrow would."""
    right_plain = np.bincount(plain.labels, ~plain.wrong)
    right_mirrored = np.bincount(mirrored.labels, ~mirrored.wrong)
    return bool((2 * right_mirrored >= right_plain).all())


def clean_fault(start: Answers, candidate: Answers, class_names: Sequence[str], slack: int) -> str | None:
    """How a candidate is worse than the start on the same clean pictures, over all or in one class."""
    before, after = start.wrong, candidate.wrong
    noise = candidate.noise_against(start)
    # Among few pictures, even the slack would be a large share.
    if after.sum() - before.sum() > min(max(slack, noise), len(before) // 10):
        return f"raise the error on clean validation images from {start.error:.1f}% to {candidate.error:.1f}%"
    present = np.unique(start.labels)
    for label in present:
        own = start.labels == label
        is_lost = after[own].all() and np.sum(~before[own]) >= _LEAST_TO_LOSE_A_CLASS
        is_worse = sign_test(after[own], before[own]) < min(_SIGNIFICANCE, _FALSE_ALARMS / len(present))
        if is_lost or is_worse:
            errors = f"from {before[own].mean():.0%} to {after[own].mean():.0%}"
            return f"raise the error on clean images of {class_names[label]!r} {errors}"
    return None


def unlabelled_fault(start: Answers, candidate: Answers) -> str | None:
    """With no labels, a changed answer costs as much as the start was surer of its own."""
    chosen = candidate.probabilities.argmax(axis=1)
    costs = start.probabilities.max(axis=1) - start.probabilities[np.arange(len(chosen)), chosen]
    class_costs = np.bincount(start.labels, costs) / np.maximum(np.bincount(start.labels), _LEAST_TO_LOSE_A_CLASS)
    if costs.mean() > _UNLABELLED_RISE or class_costs.max() > _UNLABELLED_CLASS_RISE:
        return f"change {candidate.error:.0f}% of the start's answers for clean validation images"
    return None

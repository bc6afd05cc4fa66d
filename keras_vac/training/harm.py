"""Whether a candidate's answers are worse than the start's, on the same pictures."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from keras_vac.results.statistics import brier_scores, sign_test

_STANDARD_ERRORS = 0.75
_SIGNIFICANCE = 0.02
_FALSE_ALARMS = 0.2  # Over all the classes.
_LEAST_TO_LOSE_A_CLASS = 3
_UNLABELLED_RISE = 0.03
_UNLABELLED_CLASS_RISE = 0.3
_LEAST_GAIN_IN_LOSS = 0.01
_SIGNIFICANCE_OF_A_GAIN = 0.05
_CLEAR_GAIN_IN_LOSS = 0.1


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

    def clearly_beats(self, other: "Answers") -> bool:
        """By more than chance. Where mistakes are too few to show that, a much lower loss does."""
        if sign_test(other.wrong, self.wrong) < _SIGNIFICANCE_OF_A_GAIN:
            return True
        return self.error <= other.error and self.loss < (1 - _CLEAR_GAIN_IN_LOSS) * other.loss

    def noise_against(self, other: "Answers") -> float:
        """By so many mistakes the two may differ by chance."""
        return _STANDARD_ERRORS * math.sqrt(np.sum(self.wrong != other.wrong))

    def is_level_with(self, other: "Answers") -> bool:
        gap = abs(self.wrong.sum() - other.wrong.sum())
        return bool(gap <= self.noise_against(other))


def knows_by_heart(plain: Answers, mirrored: Answers) -> bool:
    """A model does clearly worse on the mirror images of pictures that it has memorised."""
    return sign_test(mirrored.wrong, plain.wrong) < _SIGNIFICANCE


def survives_a_mirror(plain: Answers, mirrored: Answers) -> bool:
    """No class loses half of its right answers, as a letter or an arrow would."""
    right_plain = np.bincount(plain.labels, ~plain.wrong)
    right_mirrored = np.bincount(mirrored.labels, ~mirrored.wrong)
    return bool((2 * right_mirrored >= right_plain).all())


def clean_fault(
    start: Answers, candidate: Answers, class_names: Sequence[str], slack: int
) -> str | None:
    """How it is worse, over all or in one class. `slack` more mistakes count as chance."""
    allowed = max(slack, candidate.noise_against(start))
    allowed = min(allowed, len(start.labels) // 10)  # Among few pictures, that is a large share.
    if candidate.wrong.sum() - start.wrong.sum() > allowed:
        return (
            "raise the error on clean validation images "
            f"from {start.error:.1f}% to {candidate.error:.1f}%"
        )
    return _class_fault(start, candidate, class_names)


def _class_fault(start: Answers, candidate: Answers, class_names: Sequence[str]) -> str | None:
    present = np.unique(start.labels)
    significance = min(_SIGNIFICANCE, _FALSE_ALARMS / len(present))
    start_wrong = start.wrong
    candidate_wrong = candidate.wrong
    for label in present:
        before = start_wrong[start.labels == label]
        after = candidate_wrong[start.labels == label]
        is_lost = after.all() and np.sum(~before) >= _LEAST_TO_LOSE_A_CLASS
        if is_lost or sign_test(after, before) < significance:
            return (
                f"raise the error on clean images of {class_names[label]!r} "
                f"from {before.mean():.0%} to {after.mean():.0%}"
            )
    return None


def unlabelled_fault(start: Answers, candidate: Answers) -> str | None:
    """With no labels, a changed answer costs as much as the start was surer of its own."""
    chosen = candidate.probabilities.argmax(axis=1)
    belief_in_own = start.probabilities.max(axis=1)
    belief_in_chosen = start.probabilities[np.arange(len(chosen)), chosen]
    costs = belief_in_own - belief_in_chosen
    class_sizes = np.maximum(np.bincount(start.labels), _LEAST_TO_LOSE_A_CLASS)
    class_costs = np.bincount(start.labels, costs) / class_sizes
    if costs.mean() > _UNLABELLED_RISE or class_costs.max() > _UNLABELLED_CLASS_RISE:
        return f"change {candidate.error:.0f}% of the start's answers for clean validation images"
    return None

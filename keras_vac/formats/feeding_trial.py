"""Trying one way of feeding a model on labelled pictures, and comparing two such trials."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from keras_vac.data.classes import Classes, match_classes
from keras_vac.data.split import Split
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.output_order import order_of_outputs
from keras_vac.formats.predictor import predictor_for
from keras_vac.results.statistics import brier_scores, is_near_chance, sign_test

_SIGNIFICANCE = 0.01
_CLEAR_STANDARD_ERRORS = 2.5
# A model is saturated if more than this share of its answers have more than this confidence.
_SATURATED_SHARE = 0.9
_SATURATED_CONFIDENCE = 1 - 1e-6
# What stands in for a saturated feeding has this mean confidence, and is not worse at this level.
_SOUND_CONFIDENCE = 0.7
_NOT_WORSE = 0.1


@dataclass(frozen=True)
class FeedingTrial:
    """A model that is fed in one way, and how it then does on a sample.

    Attributes:
        order: For each class, the output that answers for it.
        wrong: Which pictures it gets wrong, in that order of outputs.
        losses: Each picture's Brier score, which tells two feedings apart sooner than the
            mistakes do.
        confidences: The probability of each answer.
        notes: Lines that tell the user why it was chosen.
    """

    opened: OpenModel
    sample: Split
    classes: Classes
    order: np.ndarray
    wrong: np.ndarray
    losses: np.ndarray
    confidences: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def is_saturated(self) -> bool:
        """Pixels far too large can leave a ReLU network's answers alone, but make it certain."""
        is_certain = self.confidences > _SATURATED_CONFIDENCE
        return bool(is_certain.mean() > _SATURATED_SHARE)

    @property
    def is_reordered(self) -> bool:
        return not np.array_equal(self.order, np.arange(len(self.order)))

    def cures_saturation_of(self, other: "FeedingTrial") -> bool:
        """Whether `other` is saturated, and this does as well without being so."""
        is_sound = not self.is_saturated and self.confidences.mean() > _SOUND_CONFIDENCE
        if not (other.is_saturated and is_sound):
            return False
        if self.is_reordered and not other.is_reordered:  # Swapped colours can swap classes.
            return False
        return sign_test(self.wrong, other.wrong) > _NOT_WORSE

    def clearly_beats(self, other: "FeedingTrial") -> bool:
        """`other` must be of the same sample."""
        if self.wrong.sum() >= other.wrong.sum():
            return False
        # A feeding that gives one answer to everything can have few mistakes, where one class is
        # most of the sample.
        targets = self.classes.targets
        if np.ptp(targets) == 0 or is_near_chance(self.wrong, targets):
            return False
        gains = other.losses - self.losses
        margin = _CLEAR_STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
        if gains.mean() > margin:
            return True
        return sign_test(other.wrong, self.wrong) < _SIGNIFICANCE


def try_feeding(opened: OpenModel, sample: Split, name: str) -> FeedingTrial:
    predictor = predictor_for(opened, sample)
    classes = match_classes(sample, name, opened.classifier.class_names, predictor.class_count)
    logits = predictor.logits_of(sample, f"Trying {name}")
    probabilities = special.softmax(logits, axis=1)
    answers = probabilities.argmax(axis=1)
    order = order_of_outputs(classes.targets, answers, predictor.class_count)
    targets = order[classes.targets]
    return FeedingTrial(
        opened=opened,
        sample=sample,
        classes=classes,
        order=order,
        wrong=answers != targets,
        losses=brier_scores(probabilities, targets),
        confidences=probabilities.max(axis=1),
    )

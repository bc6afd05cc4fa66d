"""`Objective`, and the one loss that joins several."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import keras
import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.records.settings import Settings


@dataclass(frozen=True)
class Reading:
    """What a model makes of each picture, beside its label."""

    logits: np.ndarray
    features: np.ndarray
    labels: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        return self.logits.argmax(axis=1) != self.labels


class Objective(Protocol):
    @property
    def targets(self) -> np.ndarray:
        """A row for each training picture. MixUp and CutMix average rows."""

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        """For each picture of a batch, with its weight in the sum."""


class WeightedObjective(Objective, Protocol):
    """One that a run has only if its settings ask for it."""

    @staticmethod
    def weight_in(settings: Settings) -> float:
        """0 leaves it out."""

    @classmethod
    def of(cls, reading: Reading, weight: float) -> Self: ...


def has_target(targets: Tensor) -> Tensor:
    """1 for each row, or 0 for a row of zeros, which teaches nothing."""
    return ops.cast(ops.any(targets != 0, axis=1), targets.dtype)


class JointLoss(keras.losses.Loss):
    """The sum over the objectives.

    A row of targets has each objective's side by side, the labels first. A row of outputs has the
    logits and then the features.
    """

    def __init__(self, labels: Objective, others: Sequence[Objective]) -> None:
        super().__init__(name="joint")
        self._labels = labels
        self._others = others

    def call(self, targets: Tensor, outputs: Tensor) -> Tensor:
        class_count = self._labels.targets.shape[1]
        logits = outputs[:, :class_count]
        features = outputs[:, class_count:]
        loss = self._labels.loss(targets[:, :class_count], logits, features)
        if outputs.shape[1] == class_count:  # Validation has labels and logits alone.
            return loss
        first = class_count
        for objective in self._others:
            last = first + objective.targets.shape[1]
            loss += objective.loss(targets[:, first:last], logits, features)
            first = last
        return loss

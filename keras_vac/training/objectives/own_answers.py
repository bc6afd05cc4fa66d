"""Learning to give a damaged picture the answer and the features that the start gave the clean one.

They hold what the start knows beyond the pictures at hand, which labels alone would wear away.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from keras import ops
from scipy import special

from keras_vac._utils.types import Tensor
from keras_vac.records.settings import Settings
from keras_vac.training.objectives.base import Reading, has_target

_TEMPERATURE = 2.0


@dataclass(frozen=True)
class OwnAnswers:
    """`--distil`: distillation (Hinton et al., 2015). A row of zeros teaches nothing."""

    targets: np.ndarray
    weight: float

    @staticmethod
    def weight_in(settings: Settings) -> float:
        return settings.distil

    @classmethod
    def of(cls, reading: Reading, weight: float) -> Self:
        """Where the start is wrong, the label teaches alone."""
        is_right = reading.logits.argmax(axis=1) == reading.labels
        softened = special.softmax(reading.logits / _TEMPERATURE, axis=1)
        return cls(softened * is_right[:, None], weight)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        gaps = ops.log(targets + 1e-12) - ops.log_softmax(logits / _TEMPERATURE)
        return self.weight * _TEMPERATURE**2 * ops.sum(targets * gaps, axis=1)


@dataclass(frozen=True)
class OwnFeatures:
    """`--anchor`: the mean squared gap, over the features' variance."""

    targets: np.ndarray
    weight: float

    @staticmethod
    def weight_in(settings: Settings) -> float:
        return settings.anchor

    @classmethod
    def of(cls, reading: Reading, weight: float) -> Self:
        variance = float(reading.features.var(axis=0).mean()) or 1.0
        return cls(reading.features, weight / variance)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        gaps = ops.mean(ops.square(features - targets), axis=1)
        return self.weight * has_target(targets) * gaps

"""Learning to give a damaged picture the answer and the features that the start gave the clean one.

They hold what the start knows beyond the pictures at hand, which labels alone would wear away.
"""

from dataclasses import dataclass

import numpy as np
from keras import ops
from scipy import special

from keras_vac.layers.patch_embedding import Tensor

_TEMPERATURE = 2.0


@dataclass(frozen=True)
class OwnAnswers:
    """Distillation (Hinton et al., 2015). A row of zeros teaches nothing."""

    targets: np.ndarray
    weight: float

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray, weight: float) -> "OwnAnswers":
        """Where the start is wrong, the label teaches alone."""
        is_right = logits.argmax(axis=1) == labels
        return cls(special.softmax(logits / _TEMPERATURE, axis=1) * is_right[:, None], weight)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        gaps = ops.log(targets + 1e-12) - ops.log_softmax(logits / _TEMPERATURE)
        return self.weight * _TEMPERATURE**2 * ops.sum(targets * gaps, axis=1)


@dataclass(frozen=True)
class OwnFeatures:
    """The mean squared gap, over the features' variance."""

    targets: np.ndarray
    weight: float

    @classmethod
    def of(cls, features: np.ndarray, weight: float) -> "OwnFeatures":
        variance = float(features.var(axis=0).mean()) or 1.0
        return cls(features, weight / variance)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        return self.weight * ops.mean(ops.square(features - targets), axis=1)

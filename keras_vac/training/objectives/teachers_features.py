"""Learning features from which a teacher's, for the undamaged picture, can be read off."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from keras import ops
from scipy import linalg

from keras_vac._utils.types import Tensor
from keras_vac.training.objectives.base import has_target

_RIDGE = 0.3  # For each picture, with features of unit variance.


@dataclass(frozen=True)
class TeachersFeatures:
    """The mean squared gap, over the teacher's variance, after a fixed linear map.

    The map is a ridge regression from the start's features, so the model needs no further layer.
    """

    targets: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    weight: float

    @classmethod
    def fitted(cls, own: np.ndarray, teachers: np.ndarray, count: int, weight: float) -> Self:
        """From both networks' features for some pictures. It begins with `count` empty targets."""
        centred = own - own.mean(axis=0)
        ridge = _RIDGE * len(own) * (centred.var() or 1.0)
        covariance = centred.T @ centred + ridge * np.eye(own.shape[1])
        kernel = linalg.solve(covariance, centred.T @ teachers, assume_a="pos")
        bias = teachers.mean(axis=0) - own.mean(axis=0) @ kernel
        variance = float(teachers.var(axis=0).mean()) or 1.0
        targets = np.zeros((count, teachers.shape[1]), np.float32)
        return cls(targets, kernel.astype(np.float32), bias.astype(np.float32), weight / variance)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        predicted = ops.matmul(features, self.kernel) + self.bias
        gaps = ops.mean(ops.square(predicted - targets), axis=1)
        return self.weight * has_target(targets) * gaps

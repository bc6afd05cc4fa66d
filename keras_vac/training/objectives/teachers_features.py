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
        kernel = _ridge_regression(own - own.mean(axis=0), teachers - teachers.mean(axis=0))
        bias = teachers.mean(axis=0) - own.mean(axis=0) @ kernel
        variance = float(teachers.var(axis=0).mean()) or 1.0
        targets = np.zeros((count, teachers.shape[1]), np.float32)
        return cls(targets, kernel.astype(np.float32), bias.astype(np.float32), weight / variance)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        predicted = ops.matmul(features, self.kernel) + self.bias
        gaps = ops.mean(ops.square(predicted - targets), axis=1)
        return self.weight * has_target(targets) * gaps


def _ridge_regression(inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """By the smaller of two systems, since a flattened map may have tens of thousands of units."""
    count, width = inputs.shape
    ridge = _RIDGE * count * (inputs.var() or 1.0)
    if width <= count:
        covariance = inputs.T @ inputs + ridge * np.eye(width)
        return linalg.solve(covariance, inputs.T @ outputs, assume_a="pos")
    similarities = inputs @ inputs.T + ridge * np.eye(count)
    return inputs.T @ linalg.solve(similarities, outputs, assume_a="pos")

"""`Objective`, and the one loss that joins several."""

from collections.abc import Sequence
from typing import Protocol

import keras
import numpy as np

from keras_vac.layers.patch_embedding import Tensor


class Objective(Protocol):
    @property
    def targets(self) -> np.ndarray:
        """A row for each training picture. MixUp and CutMix average rows."""

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        """For each picture of a batch, with its weight in the sum."""


class JointLoss(keras.losses.Loss):
    """`usual` on the labels, plus the objectives. Targets are the labels and then each objective's, side by side."""

    def __init__(self, usual: keras.Loss, class_count: int, objectives: Sequence[Objective]) -> None:
        super().__init__(name="joint")
        self._usual = usual
        self._class_count = class_count
        self._objectives = objectives

    def call(self, targets: Tensor, outputs: Tensor) -> Tensor:
        start = self._class_count
        logits = outputs[:, :start]
        features = outputs[:, start:]
        loss = self._usual.call(targets[:, :start], logits)
        if outputs.shape[1] == start:  # Validation has labels and logits alone.
            return loss
        for objective in self._objectives:
            end = start + objective.targets.shape[1]
            loss += objective.loss(targets[:, start:end], logits, features)
            start = end
        return loss

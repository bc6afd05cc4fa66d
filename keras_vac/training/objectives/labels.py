"""Learning the pictures' labels."""

from dataclasses import dataclass

import keras
import numpy as np
from scipy import special

from keras_vac._utils.types import Tensor
from keras_vac.records.settings import Settings
from keras_vac.training.batches import one_hot
from keras_vac.training.methods import METHODS
from keras_vac.training.objectives.base import Reading


def label_loss(settings: Settings, class_count: int, scores_each_class: bool) -> keras.Loss:
    """On one-hot labels and logits."""
    if scores_each_class:
        return keras.losses.BinaryCrossentropy(from_logits=True)
    return METHODS[settings.method].loss(class_count, settings)


@dataclass(frozen=True)
class Labels:
    targets: np.ndarray
    label_loss: keras.Loss

    @classmethod
    def of(
        cls, reading: Reading, loss: keras.Loss, is_labelled: bool, scores_each_class: bool
    ) -> "Labels":
        """The start's own probabilities stand in for what the data do not say."""
        given = one_hot(reading.labels, class_count=reading.logits.shape[1])
        if scores_each_class and is_labelled:
            # The data give one label, and the start knows of any others.
            return cls(np.maximum(given, special.expit(reading.logits)), loss)
        if scores_each_class:
            return cls(special.expit(reading.logits), loss)
        if is_labelled:
            return cls(given, loss)
        return cls(special.softmax(reading.logits, axis=1), loss)

    def loss(self, targets: Tensor, logits: Tensor, features: Tensor) -> Tensor:
        return self.label_loss.call(targets, logits)

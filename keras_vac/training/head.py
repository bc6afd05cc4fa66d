"""A model's last Dense layer: fitting it alone (`--probe`), and freezing around it (`--tune`)."""

from dataclasses import dataclass
from typing import Self

import keras
import numpy as np
from scipy import optimize, special

from keras_vac._utils.errors import InputError
from keras_vac.models.inspection import all_layers

_PROBE_DECAY = 0.03
_PROBE_STEPS = 200


@dataclass(frozen=True)
class LinearHead:
    kernel: np.ndarray
    bias: np.ndarray

    @classmethod
    def fitted(cls, features: np.ndarray, labels: np.ndarray, class_count: int) -> Self:
        """By logistic regression, on standardised features."""
        mean = features.mean(axis=0)
        deviation = float(np.sqrt(features.var(axis=0).mean())) or 1.0
        ones = np.ones(len(labels), np.float32)
        inputs = np.column_stack([(features - mean) / deviation, ones])
        weights = _logistic_regression(inputs, labels, class_count)
        kernel = weights[:-1]
        bias = weights[-1]
        return cls(kernel / deviation, bias - mean @ kernel / deviation)

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return features @ self.kernel + self.bias


def head_of(model: keras.Model) -> keras.layers.Dense | None:
    """What enters it are the model's features."""
    for layer in reversed(all_layers(model)):
        if isinstance(layer, keras.layers.Dense):
            return layer
    return None


def fit_head(model: keras.Model, features: np.ndarray, labels: np.ndarray) -> None:
    """So that training does not start by tearing up good features to suit a random head."""
    head = head_of(model)
    if head is None or not _maps_features_to_labels(head, features, labels):
        raise InputError(
            "--probe needs a model that ends in a Dense layer with a unit for each class. "
            "Use --noprobe."
        )
    fitted = LinearHead.fitted(features, labels, head.units)
    head.kernel.assign(fitted.kernel)
    head.bias.assign(fitted.bias)


def _maps_features_to_labels(
    head: keras.layers.Dense, features: np.ndarray, labels: np.ndarray
) -> bool:
    return head.use_bias and head.kernel.shape[0] == features.shape[1] and head.units > labels.max()


def _logistic_regression(inputs: np.ndarray, labels: np.ndarray, class_count: int) -> np.ndarray:
    """The weights, (inputs, classes), that minimise cross-entropy plus an L2 penalty."""
    rows = np.arange(len(labels))

    def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, class_count).astype(np.float32)
        log_probabilities = special.log_softmax(inputs @ weights, axis=1)
        cross_entropy = -log_probabilities[rows, labels].mean(dtype=float)
        penalty = _PROBE_DECAY / 2 * flat @ flat
        errors = np.exp(log_probabilities)
        errors[rows, labels] -= 1
        gradient = (inputs.T @ errors).ravel() / len(labels) + _PROBE_DECAY * flat
        return cross_entropy + penalty, gradient

    zeros = np.zeros(inputs.shape[1] * class_count)
    fitted = optimize.minimize(
        loss_and_gradient, zeros, jac=True, method="L-BFGS-B", options={"maxiter": _PROBE_STEPS}
    )
    return fitted.x.reshape(-1, class_count)


def tune_only(model: keras.Model, share: float) -> None:
    """Freeze all but the head and the first `share` of the trainable weights."""
    weights = model.trainable_weights
    tuned = weights[: round(share * len(weights))]
    head = head_of(model)
    if head:
        tuned += head.weights
    tuned_ids = {id(weight) for weight in tuned}
    for weight in weights:
        weight.trainable = id(weight) in tuned_ids

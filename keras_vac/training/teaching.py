"""Teaching a trained network from its own features: a head fitted to them, and a pull towards the clean ones."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from scipy import optimize, special

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac.data.split import Split
from keras_vac.images.framing import Framing
from keras_vac.models.inspection import all_layers, watching

_PROBE_DECAY, _PROBE_STEPS, _BATCH = 0.03, 200, 32
Logits = Callable[[Any, bool], Any]


def head_of(model: keras.Model) -> keras.layers.Dense | None:
    """The last Dense layer. What enters it are the model's features."""
    return next((layer for layer in reversed(all_layers(model)) if isinstance(layer, keras.layers.Dense)), None)


class Student(keras.layers.Layer):
    """From RGB in 0-255 to logits, whatever the model takes and returns. With `anchored`, its features follow them."""

    def __init__(self, model: keras.Model, logits: Logits, class_count: int, anchored: bool) -> None:
        super().__init__(dtype="float32", name="student")
        self.model, self._logits, self._class_count, self.anchored = model, logits, class_count, anchored
        self.built = True

    def call(self, images: Any, training: bool = False) -> Any:
        if not (training and self.anchored):
            return self._logits(images, training)
        return ops.concatenate(self.logits_and_features(images, training), axis=1)

    def logits_and_features(self, images: Any, training: bool) -> tuple[Any, Any]:
        """A model that does not end in a Dense layer has its logits for features."""
        found, head = [], head_of(self.model)
        with watching([head] if head else [], lambda _, inputs, proceed: (found.append(inputs), proceed())[1]):  # type: ignore[func-returns-value]
            logits = self._logits(images, training)
        return logits, ops.cast(found[-1], "float32") if found and len(found[-1].shape) == 2 else logits

    def compute_output_spec(self, images: Any, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((None, self._class_count))

    def as_model(self, framing: Framing) -> keras.Model:
        images = keras.Input((*framing.size, 3))
        return keras.Model(images, self(images), name=self.model.name)

    def features_of(self, split: Split, framing: Framing) -> np.ndarray:
        """Of each clean picture."""
        reader, rows = _FeatureReader(self), []
        with progress("Reading features", len(split)) as advance:
            for numbers in np.array_split(np.arange(len(split)), -(-len(split) // _BATCH)):
                rows.append(
                    reader.predict_on_batch(np.array([framing(split.picture(n)) for n in numbers.tolist()], np.float32))
                )
                advance(len(numbers))
        return np.concatenate(rows)


class _FeatureReader(keras.Model):
    def __init__(self, student: Student) -> None:
        super().__init__(dtype="float32", name="feature_reader")
        self.student, self.built = student, True

    def call(self, images: Any) -> Any:
        return self.student.logits_and_features(images, training=False)[1]


def fit_head(model: keras.Model, features: np.ndarray, labels: np.ndarray) -> None:
    """Logistic regression, so that training does not start by tearing up good features to suit a random head."""
    head = head_of(model)
    if head is None or head.kernel.shape[0] != features.shape[1] or head.units <= labels.max() or not head.use_bias:
        raise InputError("--probe needs a model that ends in a Dense layer with a unit for each class. Use --noprobe.")
    mean, deviation = features.mean(axis=0), float(np.sqrt(features.var(axis=0).mean())) or 1.0
    inputs = np.column_stack([(features - mean) / deviation, np.ones(len(labels), np.float32)])

    def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(inputs @ flat.reshape(-1, head.units).astype(np.float32), axis=1)
        errors = np.exp(logs)
        errors[np.arange(len(labels)), labels] -= 1
        loss = -logs[np.arange(len(labels)), labels].mean(dtype=float) + _PROBE_DECAY / 2 * flat @ flat
        return loss, (inputs.T @ errors).ravel() / len(labels) + _PROBE_DECAY * flat

    start, options = np.zeros(inputs.shape[1] * head.units), {"maxiter": _PROBE_STEPS}
    weights = optimize.minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=options).x.reshape(
        -1, head.units
    )
    head.kernel.assign(weights[:-1] / deviation)
    head.bias.assign(weights[-1] - mean @ weights[:-1] / deviation)


def tune_only(model: keras.Model, share: float) -> None:
    """Freeze all but the head and the first `share` of the trainable weights."""
    weights, head = model.trainable_weights, head_of(model)
    kept = {id(weight) for weight in (*weights[: round(share * len(weights))], *(head.weights if head else ()))}
    for weight in weights:
        weight.trainable = id(weight) in kept


class Anchored(keras.losses.Loss):
    """For rows of logits and then features: `loss` on the first, and `weight` times the squared gap in the rest."""

    def __init__(self, loss: keras.losses.Loss, class_count: int, weight: float) -> None:
        super().__init__(name="anchored")
        self._loss, self._split, self._weight = loss, class_count, weight

    def call(self, targets: Any, outputs: Any) -> Any:
        loss = self._loss.call(targets[:, : self._split], outputs[:, : self._split])
        if outputs.shape[1] == self._split:  # Validation has no features.
            return loss
        return loss + self._weight * ops.mean(ops.square(outputs - targets)[:, self._split :], axis=1)


def accuracy(class_count: int) -> keras.metrics.Metric:
    def matches(targets: Any, outputs: Any) -> Any:
        return keras.metrics.categorical_accuracy(targets[:, :class_count], outputs[:, :class_count])

    return keras.metrics.MeanMetricWrapper(matches, name="accuracy")

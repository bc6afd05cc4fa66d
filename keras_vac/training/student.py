"""Any model as one that takes RGB in 0-255 and returns logits, with a way to its features and its head."""

from collections.abc import Callable

import keras
import numpy as np
from keras import ops
from scipy import optimize, special

from keras_vac._utils.errors import InputError
from keras_vac.data.split import Split
from keras_vac.formats.predictor import over_split
from keras_vac.images.framing import Framing
from keras_vac.layers.patch_embedding import Tensor
from keras_vac.models.inspection import all_layers, watching

_PROBE_DECAY = 0.03
_PROBE_STEPS = 200
_BATCH = 32
Logits = Callable[[keras.Model, Tensor, bool], Tensor]


def head_of(model: keras.Model) -> keras.layers.Dense | None:
    """The last Dense layer. What enters it are the model's features."""
    return next((layer for layer in reversed(all_layers(model)) if isinstance(layer, keras.layers.Dense)), None)


class Student(keras.layers.Layer):
    """With `shows_features`, the features follow the logits in each row while it trains."""

    def __init__(self, model: keras.Model, logits: Logits, class_count: int, shows_features: bool) -> None:
        super().__init__(dtype="float32", name="student")
        self.model = model
        self._logits = logits
        self._class_count = class_count
        self._shows_features = shows_features
        self.built = True

    @property
    def metrics(self) -> list[keras.Metric]:
        """A layer would gather those that the model was compiled with, which this run never updates."""
        return []

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if training and self._shows_features:
            return self.logits_and_features(images, training)
        return self._logits(self.model, images, training)

    def logits_and_features(self, images: Tensor, training: bool) -> Tensor:
        """Side by side. A model that does not end in a Dense layer has its logits for features."""
        entering = []

        def note(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
            entering.append(inputs)
            return proceed()

        head = head_of(self.model)
        with watching([head] if head else [], note):
            logits = self._logits(self.model, images, training)
        has_features = bool(entering) and len(entering[-1].shape) == 2
        features = ops.cast(entering[-1], "float32") if has_features else logits
        return ops.concatenate([logits, features], axis=1)

    def compute_output_spec(self, images: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((None, self._class_count))

    def as_model(self, framing: Framing) -> keras.Model:
        images = keras.Input((*framing.size, 3))
        return keras.Model(images, self(images), name=self.model.name)

    def read(self, split: Split, framing: Framing) -> tuple[np.ndarray, np.ndarray]:
        """The logits and the features of each clean picture."""
        reader = _Reader(self)

        def rows_of(images: np.ndarray) -> np.ndarray:
            # Under a tf.distribute strategy, each replica answers for the whole batch.
            return reader.predict_on_batch(images.astype(np.float32))[: len(images)]

        rows = over_split(rows_of, split, framing, _BATCH, "Reading features")
        return rows[:, : self._class_count], rows[:, self._class_count :]


class _Reader(keras.Model):
    def __init__(self, student: Student) -> None:
        super().__init__(dtype="float32", name="reader")
        self.student = student
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return self.student.logits_and_features(images, training=False)


def fit_head(model: keras.Model, features: np.ndarray, labels: np.ndarray) -> None:
    """Logistic regression, so that training does not start by tearing up good features to suit a random head."""
    head = head_of(model)
    if head is None or head.kernel.shape[0] != features.shape[1] or head.units <= labels.max() or not head.use_bias:
        raise InputError("--probe needs a model that ends in a Dense layer with a unit for each class. Use --noprobe.")
    mean = features.mean(axis=0)
    deviation = float(np.sqrt(features.var(axis=0).mean())) or 1.0
    inputs = np.column_stack([(features - mean) / deviation, np.ones(len(labels), np.float32)])

    def loss_and_slope(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(inputs @ flat.reshape(-1, head.units).astype(np.float32), axis=1)
        errors = np.exp(logs)
        errors[np.arange(len(labels)), labels] -= 1
        loss = -logs[np.arange(len(labels)), labels].mean(dtype=float) + _PROBE_DECAY / 2 * flat @ flat
        return loss, (inputs.T @ errors).ravel() / len(labels) + _PROBE_DECAY * flat

    zeros = np.zeros(inputs.shape[1] * head.units)
    fitted = optimize.minimize(loss_and_slope, zeros, jac=True, method="L-BFGS-B", options={"maxiter": _PROBE_STEPS})
    weights = fitted.x.reshape(-1, head.units)
    head.kernel.assign(weights[:-1] / deviation)
    head.bias.assign(weights[-1] - mean @ weights[:-1] / deviation)


def tune_only(model: keras.Model, share: float) -> None:
    """Freeze all but the head and the first `share` of the trainable weights."""
    weights = model.trainable_weights
    head = head_of(model)
    kept = {id(weight) for weight in weights[: round(share * len(weights))]}
    kept |= {id(weight) for weight in (head.weights if head else ())}
    for weight in weights:
        weight.trainable = id(weight) in kept

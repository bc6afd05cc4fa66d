"""Any model as one that takes RGB in 0-255 and returns logits, with a way to its features."""

from collections.abc import Callable
from functools import cache, partial

import keras
import numpy as np
from keras import ops

from keras_vac._utils.types import Images, Tensor
from keras_vac.data.split import Split
from keras_vac.formats.predictor import over_split
from keras_vac.images.framing import Framing
from keras_vac.models.inspection import watching
from keras_vac.training.head import head_of
from keras_vac.training.objectives.base import Reading

_BATCH = 32
# `Source.logits`.
Logits = Callable[[keras.Model, Tensor, bool], Tensor]


class Student(keras.layers.Layer):
    """With `shows_features`, the features come after the logits in each row while it trains."""

    def __init__(
        self, model: keras.Model, logits: Logits, class_count: int, shows_features: bool
    ) -> None:
        super().__init__(dtype="float32", name="student")
        self.model = model
        self._logits = logits
        self._class_count = class_count
        self._shows_features = shows_features
        self.built = True
        # It is traced once for all readings. Keras would take an attribute for a layer of this one.
        self._reader = cache(partial(_Reader, self))

    @property
    def metrics(self) -> list[keras.Metric]:
        """A layer would gather those that the model was compiled with, which no run updates."""
        return []

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if training and self._shows_features:
            return self.logits_and_features(images, training)
        return self._logits(self.model, images, training)

    def logits_and_features(self, images: Tensor, training: bool) -> Tensor:
        """Side by side. A model that does not end in a Dense layer has its logits for features."""
        head_inputs = []

        def note(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
            head_inputs.append(inputs)
            return proceed()

        head = head_of(self.model)
        with watching([head] if head else [], note):
            logits = self._logits(self.model, images, training)
        features = logits
        if head_inputs and len(head_inputs[-1].shape) == 2:
            features = ops.cast(head_inputs[-1], "float32")
        return ops.concatenate([logits, features], axis=1)

    def compute_output_spec(self, images: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor((None, self._class_count))

    def as_model(self, framing: Framing) -> keras.Model:
        images = keras.Input((*framing.size, 3))
        return keras.Model(images, self(images), name=self.model.name)

    def read(self, split: Split, framing: Framing) -> Reading:
        reader = self._reader()

        def rows_of(images: Images) -> np.ndarray:
            # Under a tf.distribute strategy, each replica answers for the whole batch.
            return reader.predict_on_batch(images.astype(np.float32))[: len(images)]

        rows = over_split(rows_of, split, framing, _BATCH, "Reading features")
        logits, features = np.hsplit(rows, [self._class_count])
        return Reading(logits, features, split.labels)


class _Reader(keras.Model):
    def __init__(self, student: Student) -> None:
        super().__init__(dtype="float32", name="reader")
        self.student = student
        self.built = True

    def call(self, images: Tensor) -> Tensor:
        return self.student.logits_and_features(images, training=False)

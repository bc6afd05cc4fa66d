"""Any opened model, as a function from uint8 images to logits."""

import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import keras
import numpy as np

from keras_vac.data.split import Split
from keras_vac.errors import InputError
from keras_vac.images.framing import Framing
from keras_vac.scores import as_logits, check_finite, check_repeats, kind_of, the_scores
from keras_vac.serving.opening import OpenModel

_PIXELS_IN_A_BATCH = 2**20
_LARGEST_BATCH = 256
_SAMPLES = 16


class Predictor:
    """`samples` are a few real pictures. The scores they get show what the model returns."""

    def __init__(
        self, opened: OpenModel, framing: Framing, samples: Sequence[np.ndarray], batch_size: int | None = None
    ) -> None:
        self.opened, self.framing = opened, framing
        height, width = framing.size
        self.batch_size = batch_size or min(max(_PIXELS_IN_A_BATCH // (height * width), 1), _LARGEST_BATCH)
        images = np.stack([framing(sample) for sample in samples])
        scores = self._scores(images)
        for _ in range(math.ceil(_SAMPLES / len(images) / 2)):  # A random flip may leave a few images alone.
            check_repeats(scores, self._scores(images), opened.source)
        self.outputs = kind_of(scores, opened.last_activation)
        self.class_count: int = as_logits(scores, self.outputs).shape[1]
        opened.check_class_count(self.class_count)

    def logits(self, images: np.ndarray) -> np.ndarray:
        return as_logits(self._scores(images), self.outputs)

    def _scores(self, images: np.ndarray) -> np.ndarray:
        starts = range(0, len(images), self.batch_size)
        scores = np.concatenate([self._batch_scores(images[start : start + self.batch_size]) for start in starts])
        check_finite(scores, self.opened.source)
        return scores

    def _batch_scores(self, images: np.ndarray) -> np.ndarray:
        if len(images) == 1 and self.opened.kind != "function":  # See `export` for why two are faster than one.
            return self._batch_scores(np.repeat(images, 2, axis=0))[:1]
        batch, model = self.opened.prepare(images.astype(np.float32)), self.opened.model
        with _without_tf32():
            if self.opened.preprocessor is not None:  # Its own method may apply that once more.
                scores = keras.Model.predict_on_batch(model, batch)
            else:
                scores = model.predict_on_batch(batch) if self.opened.kind == "keras" else model(batch)
        scores = np.asarray(the_scores(scores), np.float32)
        if self.opened.kind == "keras":
            scores = scores[: len(images)]  # Under a tf.distribute strategy, each replica answers for the whole batch.
        if scores.shape[:1] != images.shape[:1]:
            raise InputError(f"The model returns shape {scores.shape} for {len(images)} images. Return a row for each.")
        if scores.ndim == 1 and scores.max() > 1 and np.all(scores == np.floor(scores)):
            raise InputError("The model returns class numbers. Return logits or probabilities, a row for each image.")
        return scores[:, None] if scores.ndim == 1 else scores

    def description(self) -> dict[str, Any]:
        """What was run, where, and on what input, as `results.json` records it."""
        opened, classifier = self.opened, self.opened.classifier
        device = opened.model.device if opened.kind == "saved_model" else None
        if opened.kind == "keras":
            device = keras.distribution.list_devices()[0].split(":")[0].upper()
        return {
            "source": opened.source and opened.source.as_posix(),
            "kind": opened.kind,
            "device": device,
            "tf32": False,
            "family": opened.family,
            "input": {
                "size": [int(side) for side in self.framing.size],
                "channels": self.framing.channels,
                "value_range": list(classifier.value_range),
                "preprocess": classifier.preprocess and _name_of(classifier.preprocess),
                "resize": self.framing.resize,
                "crop_fraction": self.framing.crop_fraction,
            },
            "outputs": self.outputs,
        }


def predictor_for(opened: OpenModel, images: Split, batch_size: int | None = None) -> Predictor:
    """A model that states no input size gets the images' own."""
    framing = opened.framing(*images.typical_shape())
    indices = range(0, len(images), math.ceil(len(images) / _SAMPLES))
    return Predictor(opened, framing, [framing(images.picture(index)) for index in indices], batch_size)


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Recent GPUs multiply with 10 bits unless told otherwise, and would score a model differently from a CPU."""
    with ExitStack() as stack:
        if tf := sys.modules.get("tensorflow"):
            switch = tf.config.experimental.enable_tensor_float_32_execution
            stack.callback(switch, tf.config.experimental.tensor_float_32_execution_enabled())
            switch(False)
        if keras.backend.backend() == "jax":
            stack.enter_context(sys.modules["jax"].default_matmul_precision("float32"))
        yield


def _name_of(function: Any) -> str:
    module = (getattr(function, "__module__", None) or "").rpartition(".")[2]
    return f"{module}.{getattr(function, '__name__', type(function).__name__)}".lstrip(".")

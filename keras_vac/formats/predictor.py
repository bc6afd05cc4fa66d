"""Any opened model, as a function from uint8 images to logits."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console, progress
from keras_vac.data.folder import ImageFiles
from keras_vac.data.split import Split
from keras_vac.formats.base import (
    as_logits,
    check_finite,
    check_repeats,
    kind_of,
    softmax,
    the_scores,
)
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing

_PIXELS_IN_A_BATCH = 2**20
_LARGEST_BATCH = 256
_SAMPLES = 16
ONE_LABEL = "It scores each class by itself, so a picture may have several labels or none. Only the likeliest counts here."


class Predictor:
    """`samples` are a few real pictures. The scores they get show what the model returns."""

    def __init__(
        self,
        opened: OpenModel,
        framing: Framing,
        samples: Sequence[np.ndarray],
        batch_size: int | None = None,
    ) -> None:
        self.opened, self.framing = opened, framing
        self.seconds_per_image = math.inf  # In its fastest call so far.
        height, width = framing.size
        self.batch_size = batch_size or min(
            max(_PIXELS_IN_A_BATCH // (height * width), 1), _LARGEST_BATCH
        )
        images = np.stack([framing(sample) for sample in samples])
        scores = self._scores(images)
        self.can_abstain = opened.model.can_abstain
        for _ in range(
            math.ceil(_SAMPLES / len(images) / 2)
        ):  # A random flip may leave a few images alone.
            check_repeats(scores, self._scores(images), opened.source)
        self.outputs = kind_of(scores, opened.last_activation)
        self.scores_each_class = opened.scores_each_class(self.outputs)
        self.class_count: int = as_logits(scores, self.outputs).shape[1]
        opened.check_class_count(self.class_count)
        self.reply_type = np.dtype(
            [
                ("answer", np.min_scalar_type(self.class_count)),
                ("confidence", "f4"),
                ("abstains", "?"),
            ]
        )

    def logits(self, images: np.ndarray) -> np.ndarray:
        return as_logits(self._scores(images), self.outputs)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        return special.expit(logits) if self.scores_each_class else softmax(logits)

    def logits_of(self, split: Split, label: str) -> np.ndarray:
        return over_split(self.logits, split, self.framing, self.batch_size, label)

    def replies(self, images: np.ndarray) -> np.ndarray:
        """A `reply_type` for each image."""
        (scores, abstains), replies = self._outputs(images), np.zeros(len(images), self.reply_type)
        logits = as_logits(scores, self.outputs)
        replies["answer"], replies["confidence"] = (
            logits.argmax(axis=1),
            self.probabilities(logits.astype(float)).max(axis=1),
        )
        replies["abstains"] = abstains
        return replies

    def _scores(self, images: np.ndarray) -> np.ndarray:
        return self._outputs(images)[0]

    def _outputs(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts = range(0, len(images), self.batch_size)
        batches = [self._batch_outputs(images[start : start + self.batch_size]) for start in starts]
        scores, abstains = map(np.concatenate, zip(*batches, strict=True))
        check_finite(scores, self.opened.source)
        return scores, abstains

    def _batch_outputs(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        began = time.perf_counter()
        with _without_tf32():
            scores, abstains = self.opened.model.with_abstentions(
                self.opened.prepare(images.astype(np.float32))
            )
        scores = np.asarray(the_scores(scores), np.float32)
        self.seconds_per_image = min(
            self.seconds_per_image, (time.perf_counter() - began) / len(images)
        )
        if scores.shape[:1] != images.shape[:1]:
            raise InputError(
                f"The model returns shape {scores.shape} for {len(images)} images. Return a row for each."
            )
        if scores.ndim == 1 and scores.max() > 1 and np.all(scores == np.floor(scores)):
            raise InputError(
                "The model returns class numbers. Return logits or probabilities, a row for each image."
            )
        return scores[:, None] if scores.ndim == 1 else scores, abstains

    def description(self) -> dict[str, Any]:
        """What was run, where, and on what input, as `results.json` records it."""
        opened, classifier = self.opened, self.opened.classifier
        return {
            "source": opened.source and opened.source.as_posix(),
            "kind": opened.model.kind,
            "device": opened.model.device,
            "tf32": False,
            "family": opened.model.family,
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


def over_split(
    function: Callable[[np.ndarray], np.ndarray],
    split: Split,
    framing: Framing,
    batch_size: int,
    label: str,
) -> np.ndarray:
    """The rows that `function` gives for a split's framed pictures, a batch at a time."""
    rows = []
    with progress(label, len(split)) as advance:
        for start in range(0, len(split), batch_size):
            indices = range(len(split))[start : start + batch_size]
            rows.append(function(np.stack([framing(split.picture(index)) for index in indices])))
            advance(len(indices))
    return np.concatenate(rows)


def predictor_for(opened: OpenModel, images: Split, batch_size: int | None = None) -> Predictor:
    """A model that states no input size gets the images' own."""
    framing = opened.framing(*images.typical_shape())
    indices = range(0, len(images), math.ceil(len(images) / _SAMPLES))
    return Predictor(
        opened, framing, [framing(images.picture(index)) for index in indices], batch_size
    )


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


def predict_files(opened: OpenModel, files: Sequence[Path]) -> list[tuple[Any, ...]]:
    """(file, class name, probability, whether it abstains) for each, decoded and resized as in training."""
    pictures = ImageFiles(files)
    framing = opened.framing()
    predictor = Predictor(
        opened, framing, [framing(pictures[index]) for index in range(min(len(files), _SAMPLES))]
    )
    if predictor.scores_each_class:
        console.print(f"Note on the model: {ONE_LABEL}")
    images = Split.of(pictures, np.zeros(len(files), int), None)
    names = opened.classifier.class_names or [
        str(number) for number in range(predictor.class_count)
    ]
    replies = over_split(
        predictor.replies, images, framing, predictor.batch_size, "Predicting"
    ).tolist()
    return [
        (file.as_posix(), names[answer], round(confidence, 4), abstains)
        for file, (answer, confidence, abstains) in zip(files, replies, strict=True)
    ]

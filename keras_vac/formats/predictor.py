"""Any opened model, as a function from uint8 images to logits."""

import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import keras
import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images, JsonObject
from keras_vac.data.split import Split
from keras_vac.formats.base import (
    as_logits,
    check_deterministic,
    check_finite,
    kind_of_scores,
    scores_among,
)
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing

ONE_LABEL = (
    "It scores each class by itself, so a picture may have several labels or none. "
    "Only the likeliest counts here."
)
_PIXELS_IN_A_BATCH = 2**20
_LARGEST_BATCH = 256
_SAMPLES = 16


class Predictor:
    """`samples` are a few real pictures. The scores they get show what the model returns."""

    def __init__(
        self,
        opened: OpenModel,
        framing: Framing,
        samples: Sequence[np.ndarray],
        batch_size: int | None = None,
    ) -> None:
        self.opened = opened
        self.framing = framing
        self.batch_size = batch_size or _default_batch_size(framing)
        self.seconds_per_image = math.inf  # In its fastest call so far.

        images = np.stack([framing(sample) for sample in samples])
        scores = self._scores(images)
        # A random flip may leave a few images alone, so fewer images are tried more often.
        repeats = math.ceil(_SAMPLES / len(images) / 2)
        for _ in range(repeats):
            check_deterministic(scores, self._scores(images), opened.source)

        self.can_abstain = opened.model.can_abstain
        self.outputs = kind_of_scores(scores, opened.last_activation)
        self.scores_each_class = opened.scores_each_class(self.outputs)
        self.class_count: int = as_logits(scores, self.outputs).shape[1]
        opened.check_class_count(self.class_count)
        answer_type = np.min_scalar_type(self.class_count)
        self.reply_type = np.dtype(
            [("answer", answer_type), ("confidence", np.float32), ("abstains", bool)]
        )

    def logits(self, images: np.ndarray) -> np.ndarray:
        return as_logits(self._scores(images), self.outputs)

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        if self.scores_each_class:
            return special.expit(logits)
        return special.softmax(logits, axis=1)

    def logits_of(self, split: Split, label: str) -> np.ndarray:
        return over_split(self.logits, split, self.framing, self.batch_size, label)

    def replies(self, images: np.ndarray) -> np.ndarray:
        """A `reply_type` for each image."""
        scores, abstains = self._run(images)
        logits = as_logits(scores, self.outputs)
        probabilities = self.probabilities(logits.astype(float))
        replies = np.zeros(len(images), self.reply_type)
        replies["answer"] = logits.argmax(axis=1)
        replies["confidence"] = probabilities.max(axis=1)
        replies["abstains"] = abstains
        return replies

    def description(self) -> JsonObject:
        """What was run, where, and on what input, as `results.json` records it."""
        source = self.opened.source
        model = self.opened.model
        classifier = self.opened.classifier
        return {
            "source": source.as_posix() if source else None,
            "kind": model.kind,
            "device": model.device,
            "tf32": False,
            "family": model.family,
            "input": {
                "size": [int(side) for side in self.framing.size],
                "channels": self.framing.channels,
                "value_range": list(classifier.value_range),
                "preprocess": _name_of(classifier.preprocess),
                "resize": self.framing.resize,
                "crop_fraction": self.framing.crop_fraction,
            },
            "outputs": self.outputs,
        }

    def _scores(self, images: Images) -> np.ndarray:
        scores, _ = self._run(images)
        return scores

    def _run(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        """The scores of any number of images, and for each whether the model abstains."""
        score_batches = []
        abstain_batches = []
        for start in range(0, len(images), self.batch_size):
            scores, abstains = self._run_batch(images[start : start + self.batch_size])
            score_batches.append(scores)
            abstain_batches.append(abstains)
        all_scores = np.concatenate(score_batches)
        check_finite(all_scores, self.opened.source)
        return all_scores, np.concatenate(abstain_batches)

    def _run_batch(self, images: Images) -> tuple[np.ndarray, np.ndarray]:
        began = time.perf_counter()
        with _without_tf32():
            inputs = self.opened.prepare(images.astype(np.float32))
            outputs, abstains = self.opened.model.with_abstentions(inputs)
        scores = np.asarray(scores_among(outputs), np.float32)
        seconds = time.perf_counter() - began
        self.seconds_per_image = min(self.seconds_per_image, seconds / len(images))
        return _as_rows(scores, len(images)), abstains


def predictor_for(opened: OpenModel, images: Split, batch_size: int | None = None) -> Predictor:
    """A model that states no input size gets the images' own."""
    framing = opened.framing(*images.typical_shape())
    stride = math.ceil(len(images) / _SAMPLES)
    samples = framed_pictures(images, range(0, len(images), stride), framing)
    return Predictor(opened, framing, list(samples), batch_size)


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
            stop = min(start + batch_size, len(split))
            batch = framed_pictures(split, range(start, stop), framing)
            rows.append(function(batch))
            advance(len(batch))
    return np.concatenate(rows)


def framed_pictures(split: Split, indices: Iterable[int], framing: Framing) -> Images:
    return np.stack([framing(split.picture(index)) for index in indices])


def _default_batch_size(framing: Framing) -> int:
    height, width = framing.size
    fitting = _PIXELS_IN_A_BATCH // (height * width)
    return min(max(fitting, 1), _LARGEST_BATCH)


def _as_rows(scores: np.ndarray, count: int) -> np.ndarray:
    """A row for each of `count` images, also from a model that gives each a single number."""
    if scores.shape[:1] != (count,):
        raise InputError(
            f"The model returns shape {scores.shape} for {count} images. Return a row for each."
        )
    if scores.ndim > 1:
        return scores
    if scores.max() > 1 and np.all(scores == np.floor(scores)):
        raise InputError(
            "The model returns class numbers. Return logits or probabilities, a row for each image."
        )
    return scores[:, None]


@contextmanager
def _without_tf32() -> Iterator[None]:
    """Recent GPUs multiply with 10 bits by default, and would give other scores than a CPU."""
    with ExitStack() as stack:
        tf = sys.modules.get("tensorflow")
        if tf:
            was_enabled = tf.config.experimental.tensor_float_32_execution_enabled()
            stack.callback(tf.config.experimental.enable_tensor_float_32_execution, was_enabled)
            tf.config.experimental.enable_tensor_float_32_execution(False)
        if keras.backend.backend() == "jax":
            jax = sys.modules["jax"]
            stack.enter_context(jax.default_matmul_precision("float32"))
        yield


def _name_of(function: object) -> str | None:
    """With the last part of its module's name, as in "resnet.preprocess_input"."""
    if function is None:
        return None
    module = getattr(function, "__module__", None) or ""
    last_part = module.rpartition(".")[2]
    name = getattr(function, "__name__", type(function).__name__)
    return f"{last_part}.{name}".lstrip(".")

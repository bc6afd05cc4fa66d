"""Running a SavedModel, ours or anyone's."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.files import read_json
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import ModelFormat
from keras_vac.formats.folders import DESCRIPTION, EXPORT_FORMAT, NO_ANSWER, SEEN

_SIGNATURES_FIRST = ("serve_images", "serving_default", "serve")
_OUTPUTS_FIRST = ("logits", "probabilities")


class SavedModel(ModelFormat):
    """The signature of a SavedModel that takes a batch of images."""

    kind = "saved_model"

    def __init__(self, folder: Path) -> None:
        self.serves_files = (folder / DESCRIPTION).exists()
        self.recorded = read_json(folder / DESCRIPTION, EXPORT_FORMAT) if self.serves_files else {}
        self.family, self.seen = self.recorded.get("family"), Manifest.read(folder / SEEN)
        self.can_abstain = "abstention" in self.recorded
        try:
            self.loaded = tf.saved_model.load(str(folder))
        except (OSError, ValueError, RuntimeError, IndexError, tf.errors.OpError) as error:
            raise InputError(
                f"TensorFlow cannot load {folder}: {first_line(error)}. Export it again."
            ) from error
        self._signature, self._input_name, self._input = _image_signature(
            self.loaded.signatures, folder
        )
        self._output_name = _score_output(self._signature, folder)
        self.input_shape = tuple(self._input.shape)
        self.takes_pixels = self._input.dtype == tf.uint8
        self._run = self._served
        # A fixed batch of one cannot be doubled to spare it oneDNN's slow convolution. XLA does not use oneDNN.
        if (
            self.input_shape[0] == 1
            and None not in self.input_shape
            and os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        ):
            with suppress(tf.errors.OpError, ValueError):
                (compiled := tf.function(self._served, jit_compile=True, autograph=False))(
                    tf.zeros(self.input_shape)
                )
                self._run = compiled

    def trace(self, images: tf.Tensor) -> tf.Tensor:
        """Our exports also hold the bare network, without the server's guards, which converters do not know."""
        is_bare = self.serves_files and hasattr(self.loaded, "logits")
        return (
            self.loaded.logits(images)["logits"]
            if is_bare
            else self._served(images)[self._output_name]
        )

    def _served(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        images = tf.cast(
            tf.round(images) if self._input.dtype.is_integer else images, self._input.dtype
        )
        outputs = self._signature(**{self._input_name: images})
        return {
            name: outputs[name] for name in (self._output_name, *["abstain"] * self.can_abstain)
        }

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.with_abstentions(images)[0]

    def with_abstentions(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Some signatures take one batch size only. See `_servable` for why two images are faster than one.
        fixed = self.input_shape[0] or max(len(images), 2)
        padded = (
            images
            if fixed == len(images)
            else np.resize(images, (len(images) + fixed, *images.shape[1:]))
        )
        try:
            outputs = [
                self._run(tf.constant(padded[start : start + fixed]))
                for start in range(0, len(images), fixed)
            ]
        except tf.errors.InvalidArgumentError as error:
            if NO_ANSWER not in error.message:
                raise
            return np.full((len(images), 2), np.nan), np.zeros(len(images), bool)
        scores = [one[self._output_name] for one in outputs]
        abstains = np.concatenate(
            [one["abstain"] if self.can_abstain else np.zeros(fixed, bool) for one in outputs]
        )
        self.device = tf.DeviceSpec.from_string(scores[0].backing_device).device_type
        return np.concatenate(scores)[: len(images)], abstains[: len(images)]

    def answers_to_files(self, contents: list[bytes]) -> list[np.ndarray | str]:
        """`serving_default`'s logits for each encoded file, or its reason for refusing that file."""
        try:
            batch = tf.constant(
                contents * (2 if len(contents) == 1 else 1)
            )  # Older exports are slow on one image.
            return list(
                self.loaded.signatures["serving_default"](image_bytes=batch)["logits"].numpy()[
                    : len(contents)
                ]
            )
        except tf.errors.InvalidArgumentError as error:
            if half := len(contents) // 2:  # One bad file fails its whole batch.
                return self.answers_to_files(contents[:half]) + self.answers_to_files(
                    contents[half:]
                )
            refusal = re.search(r"assertion failed: \[(.+?)\]", error.message)
            return [
                refusal[1]
                if refusal
                else "TensorFlow cannot decode this file. Send it as JPEG or PNG."
            ]

    def pixels_of_file(self, content: bytes) -> np.ndarray | None:
        """What the network is given for an encoded file, if the export lets that be seen."""
        return (
            self.loaded.decode_files([content])[0].numpy()
            if hasattr(self.loaded, "decode_files")
            else None
        )


def _image_signature(signatures: Any, folder: Path) -> tuple[Any, str, tf.TensorSpec]:
    for name in (*(name for name in _SIGNATURES_FIRST if name in signatures), *sorted(signatures)):
        inputs = signatures[name].structured_input_signature[1]
        for input_name, spec in inputs.items():
            if len(inputs) == 1 and spec.dtype != tf.string and spec.shape.rank in (3, 4):
                return signatures[name], input_name, spec
    raise InputError(
        f"No signature of {folder} takes just a batch of images (it has: {', '.join(signatures) or 'none'}). "
        "Export it with one whose input has the shape (None, height, width, channels)."
    )


def _score_output(signature: Any, folder: Path) -> str:
    outputs = signature.structured_outputs
    scores = [name for name, output in outputs.items() if output.dtype.is_floating]
    scores = [name for name in _OUTPUTS_FIRST if name in scores][:1] or scores
    if len(scores) != 1:
        raise InputError(
            f"Cannot tell which output of {folder} holds the scores: {list(outputs)}. Name it 'logits'."
        )
    return scores[0]

"""Running a SavedModel, ours or anyone's."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac.errors import InputError, first_line
from keras_vac.files import read_json
from keras_vac.serving.layout import DESCRIPTION, FORMAT

_SIGNATURES_FIRST = ("serve_images", "serving_default", "serve")
_OUTPUTS_FIRST = ("logits", "probabilities")


class SavedModel:
    """The signature of a SavedModel that takes a batch of images, as a function.

    Attributes:
        description: What `export` recorded about it. Empty for other people's models.
        input_shape: With None for each length that the signature leaves open.
    """

    def __init__(self, folder: Path) -> None:
        has_description = (folder / DESCRIPTION).exists()
        self.description: dict[str, Any] = read_json(folder / DESCRIPTION, FORMAT) if has_description else {}
        try:
            self.loaded = tf.saved_model.load(str(folder))
        except (OSError, ValueError, RuntimeError, IndexError, tf.errors.OpError) as error:
            raise InputError(f"TensorFlow cannot load {folder}: {first_line(error)}. Export it again.") from error
        self._signature, self._input_name, self._input = _image_signature(self.loaded.signatures, folder)
        self._output_name = _score_output(self._signature, folder)
        self.input_shape: tuple[int | None, ...] = tuple(self._input.shape)
        self.device: str | None = None

    def trace(self, images: tf.Tensor) -> tf.Tensor:
        images = tf.cast(tf.round(images) if self._input.dtype.is_integer else images, self._input.dtype)
        return self._signature(**{self._input_name: images})[self._output_name]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        fixed = self.input_shape[0] or len(images)  # Some signatures take one batch size only.
        padded = images if fixed == len(images) else np.resize(images, (len(images) + fixed, *images.shape[1:]))
        scores = [self.trace(tf.constant(padded[start : start + fixed])) for start in range(0, len(images), fixed)]
        self.device = tf.DeviceSpec.from_string(scores[0].backing_device).device_type
        return np.concatenate(scores)[: len(images)]

    def logits_of_file(self, content: bytes) -> np.ndarray | None:
        """What `serving_default` answers for an encoded file, or None if the graph cannot decode it."""
        try:
            return self.loaded.signatures["serving_default"](image_bytes=tf.constant([content]))["logits"].numpy()[0]
        except tf.errors.InvalidArgumentError:
            return None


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
        raise InputError(f"Cannot tell which output of {folder} holds the scores: {list(outputs)}. Name it 'logits'.")
    return scores[0]

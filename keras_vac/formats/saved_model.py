"""Running a SavedModel, ours or anyone's."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, first_line
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import SCORE_NAMES, FileModel, padded_batches
from keras_vac.formats.description import Description, read_description
from keras_vac.formats.folders import DESCRIPTION, NO_ANSWER, SEEN
from keras_vac.formats.ports import Port, Shape

_PREFERRED_SIGNATURES = ("serve_images", "serving_default", "serve")


class _Signature(NamedTuple):
    function: tf.types.experimental.ConcreteFunction
    input_name: str
    input_spec: tf.TensorSpec


class SavedModel(FileModel):
    """The signature of a SavedModel that takes a batch of images."""

    kind = "saved_model"
    input_shape: Shape

    def __init__(self, folder: Path) -> None:
        is_ours = (folder / DESCRIPTION).exists()
        self.recorded = read_description(folder / DESCRIPTION) if is_ours else Description()
        self.serves_files = self.recorded.get("serves_files", is_ours)
        self.family = self.recorded.get("family")
        self.seen = Manifest.read(folder / SEEN)
        self.can_abstain = "abstention" in self.recorded

        self.loaded = _load(folder)
        self._signature = _image_signature(self.loaded.signatures, folder)
        self._output_name = _score_output(self._signature, folder)
        self.input_shape = tuple(self._signature.input_spec.shape)
        self.takes_pixels = self._signature.input_spec.dtype == tf.uint8
        self.input_port = _port(self._signature.input_name, self._signature.input_spec)
        outputs = self._signature.function.structured_outputs
        self.output_ports = [_port(name, outputs[name]) for name in sorted(outputs)]
        self._run = self._fastest_call()

    def _fastest_call(self) -> Callable[[tf.Tensor], dict[str, tf.Tensor]]:
        """A fixed batch of one cannot be doubled to spare it oneDNN's slow convolution.

        XLA does not use oneDNN, so such a signature is compiled if it can be.
        """
        takes_one_image = self.input_shape[0] == 1 and None not in self.input_shape
        uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") == "1"
        if not (takes_one_image and uses_onednn):
            return self._call_signature
        try:
            compiled = tf.function(self._call_signature, jit_compile=True, autograph=False)
            compiled(tf.zeros(self.input_shape))
        except (tf.errors.OpError, ValueError):
            return self._call_signature
        return compiled

    def every_output(self, images: np.ndarray) -> dict[str, np.ndarray]:
        outputs = self._all_outputs(tf.constant(images))
        return {name: values.numpy() for name, values in outputs.items()}

    def _all_outputs(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        dtype = self._signature.input_spec.dtype
        if dtype.is_integer:
            images = tf.round(images)
        inputs = {self._signature.input_name: tf.cast(images, dtype)}
        return self._signature.function(**inputs)

    def _call_signature(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = self._all_outputs(images)
        wanted = {self._output_name: outputs[self._output_name]}
        if self.can_abstain:
            wanted["abstain"] = outputs["abstain"]
        return wanted

    def trace(self, images: tf.Tensor) -> tf.Tensor:
        # Our exports also hold the bare network, without the server's guards, which converters do
        # not know.
        if self.serves_files and hasattr(self.loaded, "logits"):
            return self.loaded.logits(images)["logits"]
        return self._call_signature(images)[self._output_name]

    def __call__(self, images: np.ndarray) -> np.ndarray:
        scores, _ = self.with_abstentions(images)
        return scores

    def with_abstentions(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(images)
        # Some signatures take one batch size only. For the rest, two images are faster than one:
        # see `serving.saved_model.doubled_if_alone`.
        batch_size = self.input_shape[0] or max(count, 2)
        batches = padded_batches(images, batch_size)
        try:
            outputs = [self._run(tf.constant(batch)) for batch in batches]
        except tf.errors.InvalidArgumentError as error:
            if NO_ANSWER not in error.message:
                raise
            return np.full((count, 2), np.nan), np.zeros(count, bool)

        tensors = [output[self._output_name] for output in outputs]
        self.device = tf.DeviceSpec.from_string(tensors[0].backing_device).device_type
        scores = np.concatenate(tensors)
        if not self.can_abstain:
            return scores[:count], np.zeros(count, bool)
        abstains = np.concatenate([output["abstain"] for output in outputs])
        return scores[:count], abstains[:count]

    def answers_to_files(self, contents: list[bytes]) -> list[np.ndarray | str]:
        """`serving_default`'s logits for each encoded file, or its reason for refusing the file."""
        try:
            return list(self._logits_of_files(contents))
        except tf.errors.InvalidArgumentError as error:
            if len(contents) < 2:
                return [_reason_for_refusal(error)]
        # One bad file fails its whole batch.
        half = len(contents) // 2
        return self.answers_to_files(contents[:half]) + self.answers_to_files(contents[half:])

    def _logits_of_files(self, contents: list[bytes]) -> np.ndarray:
        count = len(contents)
        if count == 1:  # Older exports are slow on one image.
            contents = [contents[0], contents[0]]
        outputs = self.loaded.signatures["serving_default"](image_bytes=tf.constant(contents))
        return outputs["logits"].numpy()[:count]

    def pixels_of_file(self, content: bytes) -> np.ndarray | None:
        """What the network is given for an encoded file, if the export lets that be seen."""
        if not hasattr(self.loaded, "decode_files"):
            return None
        return self.loaded.decode_files([content])[0].numpy()


def _port(name: str, spec: tf.TensorSpec) -> Port:
    return Port(name, tuple(spec.shape) if spec.shape.rank else (), spec.dtype.name)


def _load(folder: Path) -> tf.Module:
    try:
        return tf.saved_model.load(str(folder))
    except (OSError, ValueError, RuntimeError, IndexError, tf.errors.OpError) as error:
        raise InputError(
            f"TensorFlow cannot load {folder}: {first_line(error)}. Export it again."
        ) from error


def _image_signature(
    signatures: Mapping[str, tf.types.experimental.ConcreteFunction], folder: Path
) -> _Signature:
    preferred = [name for name in _PREFERRED_SIGNATURES if name in signatures]
    for name in (*preferred, *sorted(signatures)):
        _, inputs = signatures[name].structured_input_signature
        if len(inputs) != 1:
            continue
        (input_name,) = inputs
        spec = inputs[input_name]
        if spec.dtype != tf.string and spec.shape.rank in (3, 4):
            return _Signature(signatures[name], input_name, spec)
    names = ", ".join(signatures) or "none"
    raise InputError(
        f"No signature of {folder} takes just a batch of images (it has: {names}). "
        "Export it with one whose input has the shape (None, height, width, channels)."
    )


def _score_output(signature: _Signature, folder: Path) -> str:
    outputs = signature.function.structured_outputs
    floating = [name for name, output in outputs.items() if output.dtype.is_floating]
    for name in SCORE_NAMES:
        if name in floating:
            return name
    if len(floating) != 1:
        raise InputError(
            f"Cannot tell which output of {folder} holds the scores: {list(outputs)}. "
            "Name it 'logits'."
        )
    return floating[0]


def _reason_for_refusal(error: tf.errors.InvalidArgumentError) -> str:
    assertion = re.search(r"assertion failed: \[(.+?)\]", error.message)
    if assertion:
        return assertion[1]
    return "TensorFlow cannot decode this file. Send it as JPEG or PNG."

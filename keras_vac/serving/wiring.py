"""A traced model behind an interface, as the two functions that are converted."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from keras_vac._utils.types import Images
from keras_vac.formats.description import Description
from keras_vac.formats.edge import as_type
from keras_vac.formats.standardisation import Standardisation
from keras_vac.serving.abstention import Rule
from keras_vac.serving.interface import (
    ABSTAIN,
    CLASS_NAME,
    CLASS_NUMBER,
    ONE_LOGIT,
    Interface,
    Output,
)
from keras_vac.serving.traced import Traced

Function: TypeAlias = tf.types.experimental.PolymorphicFunction


@dataclass(frozen=True)
class Wiring:
    """The `network` gives logits, and may be quantised. The `ending` makes the outputs of them.

    They are converted apart, so that a rule can be fitted to the very network that is served. Both
    compute on real numbers where the interface has quantised ones.
    """

    traced: Traced
    interface: Interface

    @cached_property
    def spec(self) -> tf.TensorSpec:
        port = self.interface.input
        return tf.TensorSpec(port.shape, port.real_dtype, name="images")

    @property
    def description(self) -> Description:
        description = self.traced.description.copy()
        if self.interface.standardisation != Standardisation():
            description["standardisation"] = self.interface.standardisation.record()
        if self.interface.scores not in ("logits", ONE_LOGIT):
            description["returns"] = self.interface.scores
        return description

    def inputs_for(self, pixels: Images) -> np.ndarray:
        inputs = self.interface.standardisation(pixels)
        if self.interface.has_channels_first:
            inputs = inputs.transpose(0, 3, 1, 2)
        if self.spec.shape.rank == 3:
            inputs = inputs[..., 0]
        return as_type(inputs, self.spec.dtype.name)

    def network(self) -> Function:
        return tf.function(self.logits, input_signature=[self.spec], autograph=False)

    def ending(self, rule: Rule | None) -> Function:
        """Of the inputs and the logits. Its results are named by `output_keys`."""

        def ending(images: tf.Tensor, scores: tf.Tensor) -> dict[str, tf.Tensor]:
            return dict(zip(self.output_keys, self.outputs(images, scores, rule), strict=True))

        shape = (self.spec.shape[0], len(self.traced.class_names))
        signature = [self.spec, tf.TensorSpec(shape, name="scores")]
        return tf.function(ending, input_signature=signature, autograph=False)

    def whole(self) -> Function:
        def whole(images: tf.Tensor) -> dict[str, tf.Tensor]:
            outputs = self.outputs(images, self.logits(images)["logits"], rule=None)
            return dict(zip(self.output_keys, outputs, strict=True))

        return tf.function(whole, input_signature=[self.spec], autograph=False)

    @property
    def output_keys(self) -> list[str]:
        """The interface's own names may be ones that TensorFlow would change."""
        return [f"output{number}" for number in range(len(self.interface.outputs))]

    def logits(self, images: tf.Tensor) -> dict[str, tf.Tensor]:
        return self.traced.module.logits(self._pixels(images))

    def outputs(self, images: tf.Tensor, logits: tf.Tensor, rule: Rule | None) -> list[tf.Tensor]:
        results = rule(self._pixels(images), logits) if rule else {"logits": logits}
        names = self.traced.class_names
        return [_output(output, results, names) for output in self.interface.outputs]

    def _pixels(self, images: tf.Tensor) -> tf.Tensor:
        values = tf.cast(images, tf.float32)
        if self.interface.has_channels_first:
            values = tf.transpose(values, (0, 2, 3, 1))
        if values.shape.rank == 3:
            values = values[..., None]
        pixels = self.interface.standardisation.undo(values)
        if tuple(pixels.shape[1:3]) != self.traced.framing.size:
            pixels = tf.image.resize(pixels, self.traced.framing.size)
        return tf.ensure_shape(pixels, self.traced.spec.shape)


def _output(output: Output, results: dict[str, tf.Tensor], names: Sequence[str]) -> tf.Tensor:
    values = _values(output.holds, results, names)
    if output.holds != CLASS_NAME:
        values = tf.cast(values, output.port.real_dtype)
    if values.shape.rank == len(output.port.shape):
        return values
    sides = [len(names) if side is None else side for side in output.port.shape[1:]]
    return tf.reshape(values, (-1, *sides))


def _values(holds: str, results: dict[str, tf.Tensor], names: Sequence[str]) -> tf.Tensor:
    logits = results["logits"]
    makers = {
        "logits": lambda: logits,
        "probabilities": lambda: tf.nn.softmax(logits),
        "sigmoids": lambda: tf.sigmoid(logits),
        ONE_LOGIT: lambda: logits[:, 1:] - logits[:, :1],
        "sigmoid": lambda: tf.sigmoid(logits[:, 1:] - logits[:, :1]),
        CLASS_NUMBER: lambda: tf.argmax(logits, axis=1),
        CLASS_NAME: lambda: tf.gather(tf.constant(names), tf.argmax(logits, axis=1)),
        ABSTAIN: lambda: results["abstain"],
    }
    return makers[holds]()

"""A model as one checked TensorFlow graph from pixels to logits, which every kind of export starts from."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.files import versions
from keras_vac.formats.base import as_logits, check_finite, check_repeats, kind_of
from keras_vac.formats.folders import EXPORT_FORMAT
from keras_vac.formats.keras_model import KerasModel
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing
from keras_vac.models.inspection import all_layers
from keras_vac.serving.portable import TRACEABLE, check_operations, in_float32, nodes_of

_HALF = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
_TEXTURED_PROBES, _MOST_CONSTANTS = 12, 30_000_000


class Traced:
    """`scores` is the model, without its last softmax where that can be left out, and `module.logits` its logits."""

    def __init__(self, opened: OpenModel, trained_on: Any) -> None:
        self.framing = framing = opened.framing()
        self.spec = tf.TensorSpec(
            (None, *framing.size, framing.channels), tf.float32, name="images"
        )
        scores, left_out = _scores_of(opened, self.spec)
        self.scores, self.probes = scores, _probes(framing)
        probe = scores(tf.constant(self.probes)).numpy()
        # A flat picture may divide a sound model by zero.
        check_finite(probe[:_TEXTURED_PROBES], opened.source)
        network = opened.model.keras_model
        for weight in (
            one.numpy() for one in scores.variables or (network.weights if network else ())
        ):
            if np.issubdtype(weight.dtype, np.floating):
                check_finite(
                    np.minimum(np.abs(weight), 1), opened.source
                )  # A mask may hold infinities.
        check_repeats(probe, scores(tf.constant(self.probes)).numpy(), opened.source)
        is_finite = np.isfinite(probe).reshape(len(probe), -1).all(axis=1)
        self.probes = self.probes[is_finite]
        self.kind = kind_of(probe[is_finite], opened.last_activation)
        self.scores_each_class = opened.scores_each_class(self.kind)
        if left_out:
            self.kind = "logits"
            self.scores_each_class = left_out == "sigmoid" and probe.shape[1] > 1
        class_count, names = as_logits(probe, self.kind).shape[1], opened.classifier.class_names
        opened.check_class_count(class_count)
        self.class_names = names or [str(number) for number in range(class_count)]
        self.description = {"format": EXPORT_FORMAT, "input": asdict(framing), "class_names": names}
        self.description |= {"family": opened.model.family, "versions": versions()}
        self.description |= {"trained_on": trained_on} if trained_on else {}
        self.description |= {"scores_each_class": True} if self.scores_each_class else {}

        self.module = tf.Module()
        self.module.weights = list(
            scores.variables
        )  # Only what inference reads: no optimizer, metrics or seeds.
        self.module.logits = tf.function(
            lambda images: {"logits": as_logits(scores(images), self.kind, keras.ops)},
            input_signature=[self.spec],
            autograph=False,
        )

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Logits."""
        if len(images) == 1:  # See `_servable` for why two are faster.
            return self(np.repeat(images, 2, axis=0))[:1]
        batches = np.array_split(images, -(-len(images) // 16))
        return np.concatenate([self.module.logits(batch)["logits"] for batch in batches])


def _scores_of(opened: OpenModel, spec: tf.TensorSpec) -> tuple[Any, str | None]:
    """The model's graph, and the name of the last activation if that is left out of it."""
    if not opened.model.keras_model:
        return _traced(opened.trace, spec), None
    with in_float32(opened.model.keras_model) as network:
        model = KerasModel(network)
        trace = replace(opened, model=model).trace
        with model.returning_logits() as gives_logits:
            scores = _traced(_frozen(trace, network) if _folds(network) else trace, spec)
    return scores, model.last_activation if gives_logits else None


def _folds(network: keras.Model) -> bool:
    """Only a convolutional network gains by constants, and a large one would be slow to load."""
    convolves = any(isinstance(layer, keras.layers.Conv2D) for layer in all_layers(network))
    return convolves and network.count_params() <= _MOST_CONSTANTS


def _frozen(
    trace: Callable[[tf.Tensor], tf.Tensor], network: keras.Model
) -> Callable[[tf.Tensor], tf.Tensor]:
    """With constants for weights. TensorFlow then folds each batch norm into its convolution as it loads them, and
    oneDNN lays each kernel out once.
    """
    values = network.get_weights()

    def frozen(images: tf.Tensor) -> tf.Tensor:
        constants = [
            (weight, tf.constant(value))
            for weight, value in zip(network.weights, values, strict=True)
        ]
        with keras.StatelessScope(constants):
            return trace(images)

    return frozen


def _traced(function: Callable[[tf.Tensor], tf.Tensor], spec: tf.TensorSpec) -> Any:
    try:
        traced = tf.function(function, autograph=False).get_concrete_function(spec)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"The model cannot be traced into a graph: {first_line(error)}. {TRACEABLE}"
        ) from error
    graph = traced.graph.as_graph_def()
    check_operations(graph)
    if any(attribute.type in _HALF for node in nodes_of(graph) for attribute in node.attr.values()):
        warnings.warn(
            "Part of this model is tied to half precision, and stays so in the export. For a float32 one, "
            "build the model under the float32 policy and load its weights.",
            stacklevel=2,
        )
    return traced


def _probes(framing: Framing) -> np.ndarray:
    """Pictures unlike each other, whose scores show whether the model returns logits or probabilities."""
    shape = (*framing.size, framing.channels)
    noise = np.random.default_rng(0).integers(0, 256, (_TEXTURED_PROBES - 1, *shape))
    ramp = np.linspace(0, 255, noise[0].size).reshape(shape)
    return np.array([*noise, ramp, np.zeros(shape), np.full(shape, 255)], np.float32)

"""A model as one checked TensorFlow graph from pixels to logits, which every export starts from."""

import copy
import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.files import versions
from keras_vac._utils.types import Images, TrainedOn
from keras_vac.formats.base import as_logits, check_deterministic, check_finite, kind_of_scores
from keras_vac.formats.description import EXPORT_FORMAT, Description
from keras_vac.formats.keras_model import KerasModel
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import Framing
from keras_vac.serving.constants import Fillings, fillings_of, gains_by_constants, with_constants
from keras_vac.serving.plain_layers import in_plain_forms
from keras_vac.serving.portable import (
    TRACEABLE,
    check_operations,
    grouped_convolutions_inlined,
    in_float32,
    nodes_of,
)

ConcreteFunction: TypeAlias = tf.types.experimental.ConcreteFunction

_HALF_TYPES = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
_TEXTURED_PROBES = 12
_BATCH_SIZE = 16


class Traced:
    """A model's graph, and what an export must know of it.

    Attributes:
        spec: Of its input, a float32 batch in 0-255.
        scores: The model, without its last softmax or sigmoid where that can be left out.
        kind: What those scores are, as `kind_of_scores` names it.
        probes: Synthetic pictures, for which its scores are finite.
        module: Its `logits` is the function that is converted and saved.
        fillings: The values that `scores` lacks, if it is `for_saving`.
    """

    def __init__(
        self, opened: OpenModel, trained_on: TrainedOn | None, is_for_device: bool = False
    ) -> None:
        self.framing = opened.framing()
        shape = (None, *self.framing.size, self.framing.channels)
        self.spec = tf.TensorSpec(shape, tf.float32, name="images")
        self.scores, dropped_activation = _trace_scores(opened, self.spec, is_for_device)
        self.fillings: Fillings = {}
        self._opened = opened

        probes = _probes(self.framing)
        probe_scores = _checked_scores(self.scores, probes, opened)
        is_finite = np.isfinite(probe_scores).reshape(len(probe_scores), -1).all(axis=1)
        self.probes = probes[is_finite]

        self.kind = kind_of_scores(probe_scores[is_finite], opened.last_activation)
        self.scores_each_class = opened.scores_each_class(self.kind)
        if dropped_activation:
            self.kind = "logits"
            self.scores_each_class = dropped_activation == "sigmoid" and probe_scores.shape[1] > 1

        class_count = as_logits(probe_scores, self.kind).shape[1]
        opened.check_class_count(class_count)
        numbers = [str(number) for number in range(class_count)]
        self.class_names = opened.classifier.class_names or numbers

        self.description = self._describe(opened, trained_on)
        self.module = _module_of(self.scores, self.kind, self.spec)

    def logits(self, images: Images) -> np.ndarray:
        count = len(images)
        if count == 1:  # Two are faster: see `saved_model.doubled_if_alone`.
            images = np.repeat(images, 2, axis=0)
        batches = np.array_split(images, math.ceil(count / _BATCH_SIZE))
        logits = [self.module.logits(batch)["logits"] for batch in batches]
        return np.concatenate(logits)[:count]

    def for_saving(self) -> "Traced":
        """As a SavedModel holds it. The result may have hollow constants, and cannot be run."""
        model = self._opened.model.keras_model
        if model is None or not gains_by_constants(model):
            return self
        hollow = copy.copy(self)
        with in_float32(model) as network:
            hollow.fillings = fillings_of(network)
            hollow.scores, _ = _trace_network(self._opened, network, self.spec, hollow.fillings)
        hollow.module = _module_of(hollow.scores, self.kind, self.spec)
        return hollow

    def _describe(self, opened: OpenModel, trained_on: TrainedOn | None) -> Description:
        description: Description = {
            "format": EXPORT_FORMAT,
            "input": {
                "size": self.framing.size,
                "channels": self.framing.channels,
                "resize": self.framing.resize,
                "crop_fraction": self.framing.crop_fraction,
            },
            "class_names": opened.classifier.class_names,
            "family": opened.model.family,
            "versions": versions(),
            "scores_each_class": self.scores_each_class,
        }
        if trained_on:
            description["trained_on"] = trained_on
        return description


def _module_of(scores: ConcreteFunction, kind: str, spec: tf.TensorSpec) -> tf.Module:
    def logits(images: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"logits": as_logits(scores(images), kind, keras.ops)}

    module = tf.Module()
    # Only what inference reads: no optimizer, metrics or seeds.
    module.weights = list(scores.variables)
    module.logits = tf.function(logits, input_signature=[spec], autograph=False)
    return module


def _trace_scores(
    opened: OpenModel, spec: tf.TensorSpec, is_for_device: bool
) -> tuple[ConcreteFunction, str | None]:
    """The model's graph, and the name of the last activation if that is left out of it."""
    if opened.model.keras_model is None:
        return _trace(opened.trace, spec), None
    with in_float32(opened.model.keras_model) as network:
        if not is_for_device:
            return _trace_network(opened, network, spec, hollow=None)
        with in_plain_forms(network):
            hollow: Fillings | None = {} if gains_by_constants(network) else None
            return _trace_network(opened, network, spec, hollow)


def _trace_network(
    opened: OpenModel, network: keras.Model, spec: tf.TensorSpec, hollow: Fillings | None
) -> tuple[ConcreteFunction, str | None]:
    """It has constants for weights, of which some are `hollow`; or with None, variables."""
    model = KerasModel(network)
    function: Callable[[tf.Tensor], tf.Tensor] = replace(opened, model=model).trace
    if hollow is not None:
        function = with_constants(function, network, hollow)
    with model.returning_logits() as drops_activation, grouped_convolutions_inlined(network):
        scores = _trace(function, spec)
    if drops_activation:
        return scores, model.last_activation
    return scores, None


def _trace(function: Callable[[tf.Tensor], tf.Tensor], spec: tf.TensorSpec) -> ConcreteFunction:
    try:
        traced = tf.function(function, autograph=False).get_concrete_function(spec)
    except (TypeError, ValueError, AttributeError, NotImplementedError) as error:
        raise InputError(
            f"The model cannot be traced into a graph: {first_line(error)}. {TRACEABLE}"
        ) from error
    graph = traced.graph.as_graph_def()
    check_operations(graph)
    if _uses_half_precision(graph):
        warnings.warn(
            "Part of this model is tied to half precision, and stays so in the export. For a "
            "float32 one, build the model under the float32 policy and load its weights.",
            stacklevel=2,
        )
    return traced


def _uses_half_precision(graph: GraphDef) -> bool:
    for node in nodes_of(graph):
        if any(attribute.type in _HALF_TYPES for attribute in node.attr.values()):
            return True
    return False


def _probes(framing: Framing) -> Images:
    """Pictures unlike each other, whose scores show whether those are logits or probabilities.

    The textured ones come first, and then a black one and a white one.
    """
    shape = (*framing.size, framing.channels)
    noise = np.random.default_rng(0).integers(0, 256, (_TEXTURED_PROBES - 1, *shape))
    ramp = np.linspace(0, 255, math.prod(shape)).reshape(shape)
    return np.array([*noise, ramp, np.zeros(shape), np.full(shape, 255)], np.float32)


def _checked_scores(function: ConcreteFunction, probes: Images, opened: OpenModel) -> np.ndarray:
    """The probes' scores, of a model that is found to be finite and deterministic."""
    scores = function(tf.constant(probes)).numpy()
    # A flat picture may divide a sound model by zero.
    check_finite(scores[:_TEXTURED_PROBES], opened.source)
    _check_weights(function, opened)
    again = function(tf.constant(probes)).numpy()
    check_deterministic(scores, again, opened.source)
    return scores


def _check_weights(function: ConcreteFunction, opened: OpenModel) -> None:
    weights = function.variables
    network = opened.model.keras_model
    if not weights and network is not None:  # A frozen graph has no variables.
        weights = network.weights
    for weight in weights:
        values = weight.numpy()
        if np.issubdtype(values.dtype, np.floating):
            # A mask may hold infinities, so only NaN is a fault.
            check_finite(np.minimum(np.abs(values), 1), opened.source)

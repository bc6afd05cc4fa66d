"""Converting to LiteRT in float32 or float16, and adding to the converted file."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import json_text
from keras_vac._utils.startup import silenced
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.serving.abstention import Rule
from keras_vac.serving.traced import Traced

_NO_TENSOR = -1  # An optional input that an operator leaves out.


def to_litert(traced: Traced, float16: bool = False) -> bytes:
    converter = converter_for(traced)
    if float16:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.target_spec.supported_types = [tf.float16]
    with converting():
        content = converter.convert()
    return with_description(parse_model(content), traced)


def converter_for(traced: Traced) -> tf.lite.TFLiteConverter:
    function = traced.module.logits.get_concrete_function()
    return tf.lite.TFLiteConverter.from_concrete_functions([function], traced.module)


@contextmanager
def converting() -> Iterator[None]:
    """Silence the converter, and turn its failure into one line."""
    try:
        with silenced():
            yield
    except Exception as error:  # Its class is not public.
        reason = _reason_for(error)
        raise InputError(
            f"LiteRT's built-in operations cannot run the model ({reason[:200]}). Change it, or "
            "export a SavedModel."
        ) from error


def _reason_for(error: Exception) -> str:
    """The line that names the operations that LiteRT lacks, or else the first."""
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if not lines:
        return type(error).__name__
    for line in lines:
        if line.startswith(("TF Select ops:", "Custom ops:")):
            return line
    return lines[0]


def parse_model(content: bytes) -> schema.ModelT:
    return flatbuffer_utils.read_model_from_bytearray(content)


def serialise_model(model: schema.ModelT) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def with_description(model: schema.ModelT, traced: Traced) -> bytes:
    """The finished file."""
    text = json_text(dict(traced.description))
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(text.encode(), np.uint8)
    entry = schema.MetadataT()
    entry.name = DESCRIPTION.name
    entry.buffer = len(model.buffers)
    model.buffers = [*model.buffers, buffer]
    model.metadata = [*(model.metadata or ()), entry]

    # For runtimes that know tensors and not signatures.
    graph = model.subgraphs[0]
    graph.tensors[graph.inputs[0]].name = "images"
    graph.tensors[graph.outputs[0]].name = "logits"
    return serialise_model(model)


def with_rule(content: bytes, traced: Traced, rule: Rule) -> bytes:
    """Append the rule to a finished file, in float.

    The network is not converted again, so that it stays the one that the rule was fitted to.
    """
    model = parse_model(content)
    logits, abstain = _append(model, _converted_rule(traced, rule))
    _set_outputs(model, {"logits": logits, "abstain": abstain})
    # The file's own description says nothing of the rule.
    model.metadata = [entry for entry in model.metadata if entry.name != DESCRIPTION.name.encode()]
    return with_description(model, traced)


def _converted_rule(traced: Traced, rule: Rule) -> schema.ModelT:
    def apply_rule(images: tf.Tensor, scores: tf.Tensor) -> dict[str, tf.Tensor]:
        return rule(images, scores)

    scores_spec = tf.TensorSpec((None, len(traced.class_names)), name="scores")
    function = tf.function(apply_rule, input_signature=(traced.spec, scores_spec), autograph=False)
    concrete = function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], function)
    with converting():
        content = converter.convert()
    return parse_model(content)


def _append(model: schema.ModelT, rule_model: schema.ModelT) -> tuple[int, int]:
    """Move the rule's graph to the end of the model's. Returns where its two outputs now are."""
    (graph,) = model.subgraphs
    (rule_graph,) = rule_model.subgraphs
    new_index = _indices_once_appended(graph, rule_graph)

    for index, tensor in enumerate(rule_graph.tensors):
        tensor.name = f"rule{index}"
        tensor.buffer += len(model.buffers)
    for operator in rule_graph.operators:
        operator.inputs = [new_index[index] for index in operator.inputs]
        operator.outputs = [new_index[index] for index in operator.outputs]
        operator.opcodeIndex += len(model.operatorCodes)

    graph.tensors = [*graph.tensors, *rule_graph.tensors]
    graph.operators = [*graph.operators, *rule_graph.operators]
    model.buffers = [*model.buffers, *rule_model.buffers]
    model.operatorCodes = [*model.operatorCodes, *rule_model.operatorCodes]

    first, second = rule_graph.outputs
    if rule_graph.tensors[first].type == schema.TensorType.BOOL:  # The logits come first.
        return new_index[second], new_index[first]
    return new_index[first], new_index[second]


def _indices_once_appended(graph: schema.SubGraphT, rule_graph: schema.SubGraphT) -> dict[int, int]:
    """For each tensor of the rule. Its two inputs become the network's input and output."""
    new_index = {_NO_TENSOR: _NO_TENSOR}
    for index in range(len(rule_graph.tensors)):
        new_index[index] = len(graph.tensors) + index
    for index in rule_graph.inputs:
        takes_images = len(rule_graph.tensors[index].shape) == 4
        new_index[index] = graph.inputs[0] if takes_images else graph.outputs[0]
    return new_index


def _set_outputs(model: schema.ModelT, outputs: dict[str, int]) -> None:
    """Put these tensors in the place of the network's output, in the graph and in its signature."""
    (graph,) = model.subgraphs
    (signature,) = model.signatureDefs
    graph.tensors[graph.outputs[0]].name = "scores"
    graph.outputs = list(outputs.values())
    signature.outputs = []
    for name, index in outputs.items():
        graph.tensors[index].name = name
        entry = schema.TensorMapT()
        entry.name = name
        entry.tensorIndex = index
        signature.outputs.append(entry)

"""Converting to ONNX."""

import logging

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.files import json_text
from keras_vac._utils.startup import silenced
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.serving.abstention import Rule
from keras_vac.serving.traced import ConcreteFunction, Traced

_OPSET = 17


def to_onnx(traced: Traced, rule: Rule | None = None) -> bytes:
    function = _with_rule(traced, rule) if rule else traced.module.logits
    model = _convert(function, traced.spec)
    _check_operations(model)
    _store_captured(model, function.get_concrete_function(traced.spec))
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output.sort(key=lambda output: output.name != "logits")  # The logits come first.
    del model.opset_import[1:]  # Only the standard domain is used.
    description = json_text(dict(traced.description))
    onnx.helper.set_model_props(model, {DESCRIPTION.name: description})
    return model.SerializeToString()


def _with_rule(traced: Traced, rule: Rule) -> tf.types.experimental.PolymorphicFunction:
    def with_rule(images: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = traced.module.logits(images)["logits"]
        return rule(images, logits)

    return tf.function(with_rule, autograph=False)


def _convert(
    function: tf.types.experimental.PolymorphicFunction, spec: tf.TensorSpec
) -> onnx.ModelProto:
    # What it cannot convert is named by `_check_operations`.
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    handlers: dict[str, tuple[object, list[str]]] = {"Erfc": (_erfc_as_erf, [])}
    try:
        with silenced():
            model, _ = tf2onnx.convert.from_function(
                function, [spec], opset=_OPSET, custom_op_handlers=handlers
            )
    except (ValueError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"The model cannot be converted to ONNX: {first_line(error)}. Export a SavedModel."
        ) from error
    return model


def _check_operations(model: onnx.ModelProto) -> None:
    operations = {node.op_type for node in model.graph.node}
    for operation in sorted(operations):
        if not onnx.defs.has(operation):
            raise InputError(
                f"ONNX has no operation for the model's {operation}. Replace it, or export a "
                "SavedModel."
            )


def _store_captured(model: onnx.ModelProto, function: ConcreteFunction) -> None:
    """The converter makes an input of each tensor that a layer holds outside its weights.

    `Normalization` is such a layer.
    """
    captured = {}
    for value, placeholder in function.graph.captures:
        if value.dtype != tf.resource:
            captured[placeholder.name] = value
    for entry in list(model.graph.input):
        if entry.name in captured:
            constant = onnx.numpy_helper.from_array(captured[entry.name].numpy(), entry.name)
            model.graph.initializer.append(constant)
            model.graph.input.remove(entry)


def _erfc_as_erf(
    graph: "tf2onnx.graph.Graph", node: "tf2onnx.graph.Node", name: str, arguments: list[str]
) -> None:
    """TensorFlow's GELU uses Erfc, and ONNX has only Erf."""
    one = graph.make_const(f"{name}_one", np.ones((), np.float32))
    node.type = "Sub"
    erf = graph.make_node("Erf", [node.input[0]])
    graph.replace_inputs(node, [one.output[0], erf.output[0]])

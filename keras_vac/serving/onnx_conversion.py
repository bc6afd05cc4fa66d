"""Running `tf2onnx`, and mending what it gives."""

import logging
import math

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.startup import silenced
from keras_vac.serving.traced import ConcreteFunction
from keras_vac.serving.wiring import Function


def convert(function: Function, opset: int) -> onnx.ModelProto:
    # What it cannot convert is named by `_check_operations`.
    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    handlers: dict[str, tuple[object, list[str]]] = {"Erfc": (_erfc_as_erf, [])}
    try:
        with silenced():
            model, _ = tf2onnx.convert.from_function(
                function, function.input_signature, opset=opset, custom_op_handlers=handlers
            )
    except (ValueError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"The model cannot be converted to ONNX: {first_line(error)}. Export a SavedModel."
        ) from error
    _check_operations(model)
    _store_captured(model, function.get_concrete_function())
    del model.opset_import[1:]  # Only the standard domain is used.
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
    """TensorFlow's GELU has erfc(-x / √2). ONNX has only Erf, and fuses erf(x / √2) + 1."""
    one = graph.make_const(f"{name}_one", np.ones((), np.float32)).output[0]
    gelu_input = _input_of_gelu(node)
    if gelu_input is None:
        node.type = "Sub"
        graph.replace_inputs(node, [one, graph.make_node("Erf", [node.input[0]]).output[0]])
        return
    root = graph.make_const(f"{name}_root", np.array(math.sqrt(2), np.float32)).output[0]
    scaled = graph.make_node("Div", [gelu_input, root]).output[0]
    node.type = "Add"
    graph.replace_inputs(node, [graph.make_node("Erf", [scaled]).output[0], one])


def _input_of_gelu(erfc: "tf2onnx.graph.Node") -> str | None:
    product = erfc.inputs[0]
    if product.type != "Mul":
        return None
    negated, factor = sorted(product.inputs, key=lambda one: one.is_const())
    if negated.type != "Neg" or not factor.is_const():
        return None
    if not np.allclose(factor.get_tensor_value(), math.sqrt(0.5)):
        return None
    return negated.input[0]

"""Converting to ONNX."""

import logging
from typing import Any

import numpy as np
import onnx
import tensorflow as tf
import tf2onnx

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.files import json_text
from keras_vac._utils.startup import silenced
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.serving.abstention import Rule
from keras_vac.serving.traced import Traced

_OPSET = 17


def to_onnx(traced: Traced, rule: Rule | None = None) -> bytes:
    function = bare = traced.module.logits
    if rule:
        function = tf.function(lambda images: rule(images, bare(images)["logits"]), autograph=False)
    logging.getLogger("tf2onnx").setLevel(
        logging.CRITICAL
    )  # What it cannot convert is named below.
    try:
        with silenced():
            model, _ = tf2onnx.convert.from_function(
                function, [traced.spec], opset=_OPSET, custom_op_handlers={"Erfc": (_erfc, [])}
            )
    except (ValueError, RuntimeError, AssertionError) as error:
        raise InputError(
            f"The model cannot be converted to ONNX: {first_line(error)}. Export a SavedModel."
        ) from error
    if unknown := sorted(
        {node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}
    ):
        raise InputError(
            f"ONNX has no operation for the model's {unknown[0]}. Replace it, or export a SavedModel."
        )
    _store_captured(model, function.get_concrete_function(traced.spec))
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.graph.output.sort(key=lambda output: output.name != "logits")
    del model.opset_import[1:]  # Only the standard domain is used.
    onnx.helper.set_model_props(model, {DESCRIPTION.name: json_text(traced.description)})
    return model.SerializeToString()


def _store_captured(model: onnx.ModelProto, function: Any) -> None:
    """The converter makes an input of each tensor that a layer holds outside its weights, as `Normalization` does."""
    captured = {
        inner.name: value for value, inner in function.graph.captures if value.dtype != tf.resource
    }
    for entry in [entry for entry in model.graph.input if entry.name in captured]:
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(captured[entry.name].numpy(), entry.name)
        )
        model.graph.input.remove(entry)


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """TensorFlow's GELU uses it, and ONNX has only Erf."""
    one = graph.make_const(f"{name}_one", np.ones((), np.float32))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], graph.make_node("Erf", [node.input[0]]).output[0]])

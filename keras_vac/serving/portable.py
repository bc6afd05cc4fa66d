"""Holding an export to what a stock TensorFlow Serving can run: float32, no Python and no XLA."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_vac._utils.errors import InputError
from keras_vac.models.inspection import all_layers

_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_NEEDS_XLA = "_XlaMustCompile"
TRACEABLE = "Write the model and its preprocess with Keras or TensorFlow operations, and return one tensor of scores."


def nodes_of(graph: Any) -> Iterator[Any]:
    """Those of a GraphDef, and of its functions."""
    yield from graph.node
    yield from (node for function in graph.library.function for node in function.node_def)


def check_operations(graph: Any) -> None:
    operations = {node.op for node in nodes_of(graph)}
    if operations & _PYTHON_OPS:
        raise InputError(f"The model calls Python, which a server cannot run. {TRACEABLE}")
    compiled = (
        node
        for function in graph.library.function
        if _NEEDS_XLA in function.attr
        for node in function.node_def
    )
    channels_first = any(
        "data_format" in node.attr and node.attr["data_format"].s[:2] == b"NC" for node in compiled
    )
    if channels_first or any(operation.startswith("Xla") for operation in operations):
        raise InputError(
            "The model runs only under XLA, which TensorFlow Serving leaves out. Give its .keras file, "
            "with the channels last in every convolution."
        )


def drop_xla(folder: Path) -> None:
    """Keras has XLA compile every grouped convolution, although TensorFlow's own kernels can run them."""
    file = folder / "saved_model.pb"
    if _NEEDS_XLA.encode() not in (content := file.read_bytes()):
        return
    saved = SavedModel.FromString(content)
    graph = saved.meta_graphs[0].graph_def
    for holder in (*nodes_of(graph), *graph.library.function):
        if _NEEDS_XLA in holder.attr:
            del holder.attr[_NEEDS_XLA]
    file.write_bytes(saved.SerializeToString())
    (folder / "fingerprint.pb").unlink(
        missing_ok=True
    )  # It is optional, and described the former graph.


_HALF = ("float16", "bfloat16")


@contextmanager
def in_float32(model: keras.Model) -> Iterator[keras.Model]:
    """Yield the model, or a copy of it, computing in float32. The user's model ends as it began."""
    if any(weight.dtype in _HALF for weight in model.weights):
        model = _with_float32_weights(model)
    # Under mixed precision the weights are float32 already. Switching policies serves layers that have no config too.
    policies = [
        (layer, layer.dtype_policy) for layer in all_layers(model) if layer.compute_dtype in _HALF
    ]
    try:
        for layer, _ in policies:
            _set_policy(layer, "float32")
        yield model
    finally:
        for layer, policy in policies:
            _set_policy(layer, policy)


def _set_policy(layer: keras.Layer, policy: keras.DTypePolicy | str) -> None:
    layer.dtype_policy = policy
    if (
        isinstance(layer, keras.layers.Normalization) and layer.built
    ):  # It keeps constants in the type it was built in.
        layer.finalize_state() if layer.weights else layer.build_from_config(
            layer.get_build_config()
        )


def _with_float32_weights(model: keras.Model) -> keras.Model:
    def clone(layer: keras.Layer) -> keras.Layer:
        return type(layer).from_config({**layer.get_config(), "dtype": "float32"})

    global_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        copy = keras.models.clone_model(model, clone_function=clone, recursive=True)
    finally:
        keras.config.set_dtype_policy(global_policy)
    copy.set_weights(model.get_weights())
    return copy

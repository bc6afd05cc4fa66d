"""Holding an export to what a stock TensorFlow Serving can run: float32, no Python and no XLA."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.framework.node_def_pb2 import NodeDef

from keras_vac._utils.errors import InputError
from keras_vac.models.inspection import all_layers

TRACEABLE = (
    "Write the model and its preprocess with Keras or TensorFlow operations, and return one tensor "
    "of scores."
)
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}
_NEEDS_XLA = "_XlaMustCompile"
_HALF_TYPES = ("float16", "bfloat16")


def nodes_of(graph: GraphDef) -> Iterator[NodeDef]:
    """Those of the graph, and of its functions."""
    yield from graph.node
    for function in graph.library.function:
        yield from function.node_def


def check_operations(graph: GraphDef) -> None:
    operations = {node.op for node in nodes_of(graph)}
    if operations & _PYTHON_OPS:
        raise InputError(f"The model calls Python, which a server cannot run. {TRACEABLE}")
    has_xla_operations = any(operation.startswith("Xla") for operation in operations)
    if has_xla_operations or _compiles_channels_first(graph):
        raise InputError(
            "The model runs only under XLA, which TensorFlow Serving leaves out. Give its .keras "
            "file, with the channels last in every convolution."
        )


def _compiles_channels_first(graph: GraphDef) -> bool:
    for function in graph.library.function:
        if _NEEDS_XLA not in function.attr:
            continue
        for node in function.node_def:
            if "data_format" in node.attr and node.attr["data_format"].s.startswith(b"NC"):
                return True
    return False


@contextmanager
def grouped_convolutions_inlined(model: keras.Model) -> Iterator[None]:
    """Keras wraps each in a function for XLA, which the ONNX converter cannot look into.

    While TensorFlow runs functions eagerly, a trace takes in their bodies instead.
    """
    has_groups = any(_is_grouped_with_channels_last(layer) for layer in all_layers(model))
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(was_eager or has_groups)
    try:
        yield
    finally:
        tf.config.run_functions_eagerly(was_eager)


def _is_grouped_with_channels_last(layer: keras.Layer) -> bool:
    if not isinstance(layer, keras.layers.Conv2D):
        return False
    return layer.groups > 1 and layer.data_format == "channels_last"


def drop_xla(graph: GraphDef) -> None:
    """Keras has XLA compile every grouped convolution, though TensorFlow's kernels can run them."""
    for node_or_function in (*nodes_of(graph), *graph.library.function):
        if _NEEDS_XLA in node_or_function.attr:
            del node_or_function.attr[_NEEDS_XLA]


@contextmanager
def in_float32(model: keras.Model) -> Iterator[keras.Model]:
    """Yield the model, or a copy of it, computing in float32. The user's model ends as it began."""
    if any(weight.dtype in _HALF_TYPES for weight in model.weights):
        model = _with_float32_weights(model)
    # Under mixed precision the weights are float32 already. Switching policies serves layers that
    # have no config too.
    layers = [layer for layer in all_layers(model) if layer.compute_dtype in _HALF_TYPES]
    policies = [layer.dtype_policy for layer in layers]
    try:
        for layer in layers:
            _set_policy(layer, "float32")
        yield model
    finally:
        for layer, policy in zip(layers, policies, strict=True):
            _set_policy(layer, policy)


def _set_policy(layer: keras.Layer, policy: keras.DTypePolicy | str) -> None:
    layer.dtype_policy = policy
    # A Normalization keeps constants in the type that it was built in.
    if isinstance(layer, keras.layers.Normalization) and layer.built:
        if layer.weights:
            layer.finalize_state()
        else:
            layer.build_from_config(layer.get_build_config())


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

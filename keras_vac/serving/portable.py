"""Holding an export to what a stock TensorFlow Serving can run: no Python, and no XLA."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from keras_vac.errors import InputError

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
        node for function in graph.library.function if _NEEDS_XLA in function.attr for node in function.node_def
    )
    channels_first = any("data_format" in node.attr and node.attr["data_format"].s[:2] == b"NC" for node in compiled)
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
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # It is optional, and described the former graph.

"""TensorFlow operations between a Keras 2 model's layers, such as those of `preprocess_input`."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from keras import ops

from keras_vac._utils.types import JsonObject, Tensor

OPERATION_CLASSES = ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer")


def _arithmetic(operation: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Tensor]:
    def call(x: Tensor, y: Tensor) -> Tensor:
        return operation(_as_array(x), _as_array(y))

    return call


def _as_array(value: Tensor) -> Tensor:
    if isinstance(value, list | tuple):
        return np.array(value, np.float32)
    return value


def _add_bias(value: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    if data_format not in (None, "NHWC"):
        raise ValueError("it has its channels first")
    return ops.add(value, _as_array(bias))


def _slice(x: Tensor, slice_spec: object) -> Tensor:
    parts = slice_spec if isinstance(slice_spec, list | tuple) else [slice_spec]
    index: list[object] = []
    for part in parts:
        if part is Ellipsis:  # Keras 3 cannot save one.
            named_axes = sum(other is not None for other in parts) - 1
            index += [slice(None)] * (len(x.shape) - named_axes)
        elif isinstance(part, dict):
            index.append(slice(part["start"], part["stop"], part["step"]))
        else:
            index.append(part)
    return x[tuple(index)]


# By their names as Python functions, and, up to TensorFlow 2.3, as nodes of a graph.
_OPERATIONS: dict[str, Callable[..., Tensor]] = {
    **dict.fromkeys(("math.truediv", "math.divide", "RealDiv"), _arithmetic(ops.divide)),
    **dict.fromkeys(("math.multiply", "Mul"), _arithmetic(ops.multiply)),
    **dict.fromkeys(("__operators__.add", "math.add", "Add", "AddV2"), _arithmetic(ops.add)),
    **dict.fromkeys(("math.subtract", "Sub"), _arithmetic(ops.subtract)),
    **dict.fromkeys(("nn.bias_add", "BiasAdd"), _add_bias),
    "__operators__.getitem": _slice,
    "cast": ops.cast,
    "clip_by_value": lambda x, clip_value_min, clip_value_max: ops.clip(
        x, clip_value_min, clip_value_max
    ),
    "concat": ops.concatenate,
    "expand_dims": ops.expand_dims,
    "math.reduce_max": ops.max,
    "math.reduce_mean": ops.mean,
    "math.sigmoid": ops.sigmoid,
    "nn.gelu": lambda x, approximate=False: ops.gelu(x, approximate),
    "nn.relu": ops.relu,
    "nn.relu6": ops.relu6,
    "nn.softmax": lambda x, axis=None: ops.softmax(x, -1 if axis is None else axis),
    "reshape": lambda x, shape: ops.reshape(x, tuple(shape)),
}


def upgraded_operation(entry: JsonObject, taken_names: Collection[str]) -> Callable[..., Tensor]:
    """It takes the arguments that the stored calls have."""
    config = entry["config"]
    is_node = "node_def" in config
    name = config["node_def"]["op"] if is_node else config["function"]
    if name not in _OPERATIONS:
        raise ValueError(f"it calls TensorFlow's {name}, which has no counterpart here")
    operation = _OPERATIONS[name]

    def call(first: Tensor, **options: object) -> Tensor:
        options.pop("name", None)
        arguments = _with_constants(first, config["constants"]) if is_node else [first]
        # Keras numbers its operations, such as multiply_2, and a stored layer may have that name.
        # Each call draws the next number.
        while True:
            outputs = operation(*arguments, **options)
            if outputs._keras_history.operation.name not in taken_names or outputs is first:
                return outputs

    return call


def _with_constants(tensors: Tensor | Sequence[Tensor], constants: JsonObject) -> list[Tensor]:
    """A node's constants are stored under their places among its arguments."""
    arguments = list(tensors) if isinstance(tensors, list) else [tensors]
    for place in sorted(constants, key=int):
        arguments.insert(int(place), constants[place])
    return arguments

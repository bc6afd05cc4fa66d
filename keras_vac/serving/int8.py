"""Quantising a network for LiteRT, with chosen parts left in float."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_vac.serving.int8_ranges import narrow_ranges
from keras_vac.serving.litert_conversion import converter_for, converting
from keras_vac.serving.litert_graphs import operator_kinds, parse_model, serialise_model
from keras_vac.serving.wiring import Function

# In int8 these fail at zero, or lose a norm's small divisors.
_FRAGILE = ("DIV", "LOG", "EXP", "RSQRT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE")
# XNNPACK takes these only in float, and would be left with the pieces between them.
_SLOW = ("HARD_SWISH",)
# These lose the most in int8 and gain the least. They stay in float if five layers are too few.
_DEPTHWISE = ("DEPTHWISE_CONV_2D", "PAD")
_MOST_BEFORE_DEPTHWISE = 5
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_WEIGHTED = (*_CONVOLUTIONS, "FULLY_CONNECTED")


class Quantiser:
    """Calibrates once, and makes files with per-channel weights and a float32 input and output."""

    def __init__(self, function: Function, images: np.ndarray) -> None:
        self._options = tf.lite.experimental.QuantizationDebugOptions()
        self._debugger = _calibrated_debugger(function, images, self._options)

        model = parse_model(self._debugger.calibrated_model)
        graph = model.subgraphs[0]
        # A fused operation's own name never matches the list of those to leave in float.
        for index, tensor in enumerate(graph.tensors):
            tensor.name = f"tensor{index}"
        kinds = operator_kinds(model)
        narrow_ranges(graph, kinds, self._debugger.calibrated_model, images)
        self._debugger.calibrated_model = serialise_model(model)

        # An operator goes by the name of its output.
        self._names = [graph.tensors[operator.outputs[0]].name for operator in graph.operators]
        self._fragile = _fragile_operators(graph, kinds, self._names)
        kind_of = dict(zip(self._names, kinds, strict=True))
        self._slow = [name for name in self._names if kind_of[name] in _SLOW]
        self._depthwise = [name for name in self._names if kind_of[name] in _DEPTHWISE]
        self._layer_starts = _layer_starts(kinds)
        self.layer_count = len(self._layer_starts)

    def quantise(self, float_layers: int) -> bytes:
        """What comes before the first layer, such as an Equalizer, always stays in float."""
        first_quantised = self._layer_starts[float_layers]
        names = [*self._names[:first_quantised], *self._fragile, *self._slow]
        if float_layers > _MOST_BEFORE_DEPTHWISE:
            names += self._depthwise
        return self._with_floats(names)

    def quantise_everything(self) -> bytes:
        return self._with_floats([])

    def _with_floats(self, names: list[str]) -> bytes:
        self._options.denylisted_nodes = names
        with converting():
            content = self._debugger.get_nondebug_quantized_model()
        model = parse_model(content)
        _drop_round_trips(model)
        return serialise_model(model)


def _calibrated_debugger(
    function: Function, images: np.ndarray, options: tf.lite.experimental.QuantizationDebugOptions
) -> tf.lite.experimental.QuantizationDebugger:
    def one_at_a_time() -> Iterator[list[np.ndarray]]:
        for image in images:
            yield [image[None]]

    converter = converter_for(function)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = one_at_a_time
    with converting():
        return tf.lite.experimental.QuantizationDebugger(converter=converter, debug_options=options)


def _layer_starts(kinds: list[str]) -> list[int]:
    """The positions of the convolutions; or of the dense layers, in a network that has none."""
    convolutions = [position for position, kind in enumerate(kinds) if kind in _CONVOLUTIONS]
    dense_layers = [position for position, kind in enumerate(kinds) if kind == "FULLY_CONNECTED"]
    return convolutions or dense_layers or [0]


def _fragile_operators(graph: schema.SubGraphT, kinds: list[str], names: list[str]) -> set[str]:
    """The names of those that always stay in float: from each fragile one up to the next layer."""
    fragile: set[str] = set()
    for operator, kind, name in zip(graph.operators, kinds, names, strict=True):
        follows_fragile = any(graph.tensors[index].name in fragile for index in operator.inputs)
        if kind in _FRAGILE or (follows_fragile and kind not in _WEIGHTED):
            fragile.add(name)

    # A softmax that could not be left out would round to 0 before the logarithm that undoes it.
    weighted = [position for position, kind in enumerate(kinds) if kind in _WEIGHTED]
    after_last_layer = max(weighted, default=-1) + 1
    if "LOG" in kinds[after_last_layer:]:
        fragile.update(names[after_last_layer:])
    return fragile


def _drop_round_trips(model: schema.ModelT) -> None:
    """Turn each QUANTIZE, RESHAPE or TRANSPOSE, DEQUANTIZE into its middle step alone.

    Between two float operations, the quantiser may take one through int8, which only loses bits.
    """
    graph = model.subgraphs[0]
    kinds = dict(zip(graph.operators, operator_kinds(model), strict=True))
    producers = {}
    reader_counts: Counter[int] = Counter()
    for operator in graph.operators:
        producers.update(dict.fromkeys(operator.outputs, operator))
        reader_counts.update(operator.inputs)

    dequantizes = [operator for operator in graph.operators if kinds[operator] == "DEQUANTIZE"]
    for dequantize in dequantizes:
        reshape = producers.get(dequantize.inputs[0])
        if reshape is None or kinds[reshape] not in ("RESHAPE", "TRANSPOSE"):
            continue
        if reader_counts[dequantize.inputs[0]] > 1:
            continue
        quantize = producers.get(reshape.inputs[0])
        if quantize is None or kinds[quantize] != "QUANTIZE":
            continue
        if graph.tensors[quantize.inputs[0]].type != schema.TensorType.FLOAT32:
            continue

        dropped = [dequantize]
        if reader_counts[reshape.inputs[0]] == 1:
            dropped.append(quantize)
        reshape.inputs = [quantize.inputs[0], *reshape.inputs[1:]]
        reshape.outputs = dequantize.outputs
        graph.operators = [operator for operator in graph.operators if operator not in dropped]

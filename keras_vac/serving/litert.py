"""Converting to LiteRT, in float32, float16 or int8."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from ai_edge_litert.tools import flatbuffer_utils

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import json_text
from keras_vac._utils.startup import silenced
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.serving.abstention import Rule
from keras_vac.serving.traced import Traced

# In int8 these fail at zero, or lose a norm's small divisors. They stay in float, up to the next layer.
_FRAGILE = ["DIV", "LOG", "EXP", "RSQRT", "SQRT", "SQUARE", "SQUARED_DIFFERENCE"]
_SAMPLES, _SHRINKS = 100_000, 0.85 ** np.arange(16)
_CONVOLUTIONS = ("CONV_2D", "DEPTHWISE_CONV_2D")
_WEIGHTED = (*_CONVOLUTIONS, "FULLY_CONNECTED")


def to_litert(traced: Traced, float16: bool = False) -> bytes:
    converter = _converter(traced)
    if float16:
        converter.optimizations, converter.target_spec.supported_types = (
            [tf.lite.Optimize.DEFAULT],
            [tf.float16],
        )
    return _described(_read(_converted(converter.convert)), traced)


def with_rule(content: bytes, traced: Traced, rule: Rule) -> bytes:
    """Append the rule to a finished file, in float, so that the network stays the one that it was fitted to."""
    specs = traced.spec, tf.TensorSpec((None, len(traced.class_names)), name="scores")
    function = tf.function(
        lambda images, scores: rule(images, scores), input_signature=specs, autograph=False
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [function.get_concrete_function()], function
    )
    model, head = _read(content), _read(_converted(converter.convert))
    (graph,), (tail,), (signature,) = model.subgraphs, head.subgraphs, model.signatureDefs

    places = {-1: -1} | {n: len(graph.tensors) + n for n in range(len(tail.tensors))}
    places |= {
        n: graph.inputs[0] if len(tail.tensors[n].shape) == 4 else graph.outputs[0]
        for n in tail.inputs
    }
    for number, tensor in enumerate(tail.tensors):
        tensor.name, tensor.buffer = f"rule{number}", tensor.buffer + len(model.buffers)
    for operator in tail.operators:
        operator.inputs, operator.outputs = (
            [places[n] for n in ends] for ends in (operator.inputs, operator.outputs)
        )
        operator.opcodeIndex += len(model.operatorCodes)
    graph.tensors[graph.outputs[0]].name = "scores"
    outputs = sorted(tail.outputs, key=lambda n: tail.tensors[n].type == schema.TensorType.BOOL)
    graph.outputs, signature.outputs = (
        [places[n] for n in outputs],
        [schema.TensorMapT() for _ in outputs],
    )
    for name, number, entry in zip(("logits", "abstain"), outputs, signature.outputs, strict=True):
        tail.tensors[number].name, entry.name, entry.tensorIndex = name, name, places[number]
    graph.tensors, graph.operators = (
        [*graph.tensors, *tail.tensors],
        [*graph.operators, *tail.operators],
    )
    model.buffers, model.operatorCodes = (
        [*model.buffers, *head.buffers],
        [*model.operatorCodes, *head.operatorCodes],
    )
    model.metadata = [entry for entry in model.metadata if entry.name != DESCRIPTION.name.encode()]
    return _described(model, traced)


class Int8:
    """Int8 files with per-channel weights and a float32 input and output. The first layers may stay in float."""

    def __init__(self, traced: Traced, images: np.ndarray) -> None:
        converter = _converter(traced)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in images)
        self._traced, self._options = traced, tf.lite.experimental.QuantizationDebugOptions()
        self._quantiser = _converted(
            lambda: tf.lite.experimental.QuantizationDebugger(
                converter=converter, debug_options=self._options
            )
        )
        model = _read(self._quantiser.calibrated_model)
        graph = model.subgraphs[0]
        for number, tensor in enumerate(
            graph.tensors
        ):  # A fused operation's own name never matches the list.
            tensor.name = f"tensor{number}"
        _narrow_ranges(model, self._quantiser.calibrated_model, images)
        self._quantiser.calibrated_model = bytes(
            flatbuffer_utils.convert_object_to_bytearray(model)
        )
        self._names = [graph.tensors[operator.outputs[0]].name for operator in graph.operators]
        kinds = _kinds(model)
        weighted = _CONVOLUTIONS if {*_CONVOLUTIONS} & {*kinds} else ("FULLY_CONNECTED",)
        self._starts = [place for place, kind in enumerate(kinds) if kind in weighted] or [0]
        self.layers, self._fragile = len(self._starts), set[str]()
        for operator, kind, name in zip(graph.operators, kinds, self._names, strict=True):
            follows = any(graph.tensors[tensor].name in self._fragile for tensor in operator.inputs)
            if kind in _FRAGILE or (follows and kind not in _WEIGHTED):
                self._fragile.add(name)
        # A softmax that could not be left out would round to 0 before the logarithm that undoes it.
        last = max((place for place, kind in enumerate(kinds) if kind in _WEIGHTED), default=-1)
        if "LOG" in kinds[last + 1 :]:
            self._fragile.update(self._names[last + 1 :])

    def __call__(self, in_float: int) -> bytes:
        """What comes before the first layer, such as an Equalizer, always stays in float."""
        self._options.denylisted_nodes = [*self._names[: self._starts[in_float]], *self._fragile]
        model = _read(_converted(self._quantiser.get_nondebug_quantized_model))
        _drop_detours(model)
        return _described(model, self._traced)


def _converter(traced: Traced) -> Any:
    return tf.lite.TFLiteConverter.from_concrete_functions(
        [traced.module.logits.get_concrete_function()], traced.module
    )


def _converted(convert: Callable[[], Any]) -> Any:
    try:
        with silenced():
            return convert()
    except Exception as error:  # Its class is not public.
        lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [
            type(error).__name__
        ]
        reason = next(
            (line for line in lines if line.startswith(("TF Select ops:", "Custom ops:"))), lines[0]
        )
        raise InputError(
            f"LiteRT's built-in operations cannot run the model ({reason[:200]}). Change it, or export a SavedModel."
        ) from error


def _read(content: bytes) -> Any:
    return flatbuffer_utils.read_model_from_bytearray(content)


def _kinds(model: Any) -> list[str]:
    return [
        flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex)
        for operator in model.subgraphs[0].operators
    ]


def _narrow_ranges(model: Any, content: bytes, images: np.ndarray) -> None:
    """The converter spans each tensor's extremes, which leaves few steps for the rest. Take the best range."""
    graph = model.subgraphs[0]
    ranges = {
        n: one.quantization
        for n, one in enumerate(graph.tensors)
        if getattr(one.quantization, "min", None) is not None
    }
    computed = [
        n
        for operator in graph.operators
        for n in operator.outputs
        if n in ranges and n not in graph.outputs
    ]
    with silenced():
        interpreter = Interpreter(model_content=content, experimental_preserve_all_tensors=True)
        interpreter.allocate_tensors()
    random, samples = np.random.default_rng(0), {number: list[np.ndarray]() for number in computed}
    for image in images:
        interpreter.set_tensor(graph.inputs[0], image[None])
        interpreter.invoke()
        for number in computed:
            samples[number].append(
                random.choice(interpreter.get_tensor(number).ravel(), _SAMPLES // len(images))
            )
    readers = list(zip(graph.operators, _kinds(model), strict=True))
    for number in computed:
        values, low, high = (
            np.concatenate(samples[number]),
            min(ranges[number].min[0], 0),
            max(ranges[number].max[0], 0),
        )
        if {kind for operator, kind in readers if number in operator.inputs} == {"HARD_SWISH"}:
            values, low = np.maximum(values, -3), max(low, -3)  # Below that, it gives zero.
        high *= min(_SHRINKS, key=lambda share: _rounding_error(values, low, share * high))
        low *= min(_SHRINKS, key=lambda share: _rounding_error(values, share * low, high))
        ranges[number].min, ranges[number].max = [low], [high]


def _rounding_error(values: np.ndarray, low: float, high: float) -> float:
    return float(
        np.mean(np.square(values - np.clip(values, low, high))) + ((high - low) / 255) ** 2 / 12
    )


def _drop_detours(model: Any) -> None:
    """Between two float operations, the quantiser may take a reshape through int8 and back, which only loses bits."""
    graph = model.subgraphs[0]
    kinds = dict(zip(graph.operators, _kinds(model), strict=True))
    makers: dict[int, Any] = {
        tensor: operator for operator in graph.operators for tensor in operator.outputs
    }
    uses = Counter(tensor for operator in graph.operators for tensor in operator.inputs)
    for back in [operator for operator, kind in kinds.items() if kind == "DEQUANTIZE"]:
        move: Any = makers.get(back.inputs[0])
        if kinds.get(move) not in ("RESHAPE", "TRANSPOSE") or uses[back.inputs[0]] > 1:
            continue
        there: Any = makers.get(move.inputs[0])
        if (
            kinds.get(there) == "QUANTIZE"
            and graph.tensors[there.inputs[0]].type == schema.TensorType.FLOAT32
        ):
            dropped = (back, there) if uses[move.inputs[0]] == 1 else (back,)
            move.inputs, move.outputs = [there.inputs[0], *move.inputs[1:]], back.outputs
            graph.operators = [operator for operator in graph.operators if operator not in dropped]


def _described(model: Any, traced: Traced) -> bytes:
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data = np.frombuffer(json_text(traced.description).encode(), np.uint8)
    entry.name, entry.buffer = DESCRIPTION.name, len(model.buffers)
    model.buffers, model.metadata = [*model.buffers, buffer], [*(model.metadata or ()), entry]
    graph = model.subgraphs[0]  # For runtimes that know tensors and not signatures.
    graph.tensors[graph.inputs[0]].name, graph.tensors[graph.outputs[0]].name = "images", "logits"
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))

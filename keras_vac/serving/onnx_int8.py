"""Quantising an ONNX network with ONNX Runtime's own tool."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from keras_vac._utils.startup import silenced

_WEIGHTED = ("Conv", "Gemm", "MatMul")
# Between two quantised layers, these would otherwise go through float.
_PASSING = ("Relu", "Clip", "MaxPool", "Pad", "GlobalAveragePool", "AveragePool")
_JOINING = ("Add", "Mul", "Concat")


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, name: str, inputs: np.ndarray) -> None:
        self._feeds = ({name: one[None]} for one in inputs)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._feeds, None)


class OnnxQuantiser:
    """It makes networks with per-channel weights, and a float32 input and output."""

    def __init__(self, network: onnx.ModelProto, inputs: np.ndarray) -> None:
        self._network = _with_norms_folded(network)
        self._inputs = inputs
        nodes = self._network.graph.node
        for number, node in enumerate(nodes):
            node.name = f"node{number}"
        self._layer_starts = [
            place for place, node in enumerate(nodes) if node.op_type in _WEIGHTED
        ]
        self.layer_count = len(self._layer_starts)

    def quantise(self, float_layers: int) -> bytes:
        graph = self._network.graph
        first_quantised = self._layer_starts[float_layers] if self._layer_starts else 0
        kinds = [*_WEIGHTED]
        # A transformer's sums and products belong to its norms, which int8 would spoil.
        if not any(
            node.op_type in ("Sqrt", "LayerNormalization") for node in graph.node[first_quantised:]
        ):
            kinds += [*_PASSING, *_JOINING]
        with tempfile.TemporaryDirectory() as scratch, _quietly():
            source = Path(scratch, "float.onnx")
            target = Path(scratch, "int8.onnx")
            onnx.save(self._network, source)
            quantization.quantize_static(
                source,
                target,
                _Calibration(graph.input[0].name, self._inputs),
                op_types_to_quantize=kinds,
                nodes_to_exclude=[node.name for node in graph.node[:first_quantised]],
                per_channel=True,
                # Without VNNI, an x86 processor's sums of products overflow with all eight bits.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
            return target.read_bytes()


def _with_norms_folded(network: onnx.ModelProto) -> onnx.ModelProto:
    """Each batch norm and bias goes into its convolution, in standard operations."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, "folded.onnx"))
        content = network.SerializeToString()
        onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        folded = onnx.load(options.optimized_model_filepath)
    del folded.opset_import[:]
    folded.opset_import.extend(network.opset_import)
    return folded


@contextmanager
def _quietly() -> Iterator[None]:
    """The tool advises its own user through the root logger."""
    logging.disable(logging.WARNING)
    try:
        with silenced(), redirect_stdout(None):
            yield
    finally:
        logging.disable(logging.NOTSET)

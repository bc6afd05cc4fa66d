"""Making an `.onnx` file."""

from pathlib import Path

import numpy as np
import onnx

from keras_vac._utils.files import json_text
from keras_vac._utils.types import Images
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.formats.ports import Port
from keras_vac.serving.abstention import Rule
from keras_vac.serving.onnx_conversion import convert
from keras_vac.serving.onnx_int8 import OnnxQuantiser
from keras_vac.serving.wiring import Wiring

_OPSET = 17
_OLDEST_OPSET = 13  # The first that quantises each channel by itself.
_QUANTISING = {"QuantizeLinear", "DynamicQuantizeLinear"}


def quantisation_of(file: Path) -> str | None:
    """How a file is quantised, as `--quantize` names it."""
    graph = onnx.load(file, load_external_data=False).graph
    return "int8" if any(node.op_type in _QUANTISING for node in graph.node) else None


class OnnxConverter:
    """The declared shapes, the properties and the opset of an `old` file are kept."""

    def __init__(self, wiring: Wiring, old: Path | None) -> None:
        self._wiring = wiring
        self._old = onnx.load(old, load_external_data=False) if old else None
        self._endings: dict[Rule | None, onnx.ModelProto] = {}
        self._opset = _OPSET
        if self._old:  # The program's runtime may be as old.
            versions = [
                one.version for one in self._old.opset_import if one.domain in ("", "ai.onnx")
            ]
            self._opset = min(max([*versions, _OLDEST_OPSET]), _OPSET)

    def network(self, quantize: str | None, calibration: Images) -> bytes:
        return convert(self._wiring.network(), self._opset).SerializeToString()

    def quantiser(self, calibration: Images) -> OnnxQuantiser:
        network = convert(self._wiring.network(), self._opset)
        return OnnxQuantiser(network, self._wiring.inputs_for(calibration))

    def finished(self, network: bytes, rule: Rule | None) -> bytes:
        if rule not in self._endings:
            self._endings[rule] = convert(self._wiring.ending(rule), self._opset)
        model = onnx.load_from_string(network)
        graph = onnx.compose.add_prefix_graph(model.graph, "network/", inplace=True)
        ending = onnx.compose.add_prefix_graph(self._endings[rule].graph, "ending/")
        (images,) = graph.input
        (logits,) = graph.output
        graph.node.extend(ending.node)
        graph.initializer.extend(ending.initializer)

        interface = self._wiring.interface
        ports = [output.port for output in interface.outputs]
        names = {
            f"ending/{key}": one.name
            for key, one in zip(self._wiring.output_keys, ports, strict=True)
        }
        names |= dict.fromkeys([images.name, "ending/images"], interface.input.name)
        _rename(graph, names | {"ending/scores": logits.name})
        for declared, own in ((graph.input, [interface.input]), (graph.output, ports)):
            del declared[:]
            declared.extend(self._declaration(port) for port in own)

        properties = {one.key: one.value for one in self._old.metadata_props} if self._old else {}
        properties[DESCRIPTION.name] = json_text(dict(self._wiring.description))
        onnx.helper.set_model_props(model, properties)
        return model.SerializeToString()

    def _declaration(self, port: Port) -> onnx.ValueInfoProto:
        if self._old:
            ends = (*self._old.graph.input, *self._old.graph.output)
            return next(one for one in ends if one.name == port.name)
        dtype = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(port.dtype))
        return onnx.helper.make_tensor_value_info(port.name, dtype, ["batch", *port.shape[1:]])


def _rename(graph: onnx.GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]

"""Making a `.tflite` file."""

from pathlib import Path

import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import json_text
from keras_vac._utils.types import Images
from keras_vac.formats import litert_metadata as metadata
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.formats.litert_model import SERVING_SIGNATURES, stored_metadata
from keras_vac.serving import litert_graphs as graphs
from keras_vac.serving.abstention import Rule
from keras_vac.serving.int8 import Quantiser
from keras_vac.serving.interface import FOR_EACH_CLASS
from keras_vac.serving.litert_conversion import converter_for, converting
from keras_vac.serving.wiring import Wiring

_FLOATS = (schema.TensorType.FLOAT32, schema.TensorType.FLOAT16)
_SIGNATURE = "serving_default"


def quantisation_of(file: Path) -> str | None:
    """How a file is quantised, as `--quantize` names it."""
    model = graphs.parse_model(file.read_bytes())
    graph = model.subgraphs[0]
    computed = {graph.tensors[index].type for one in graph.operators for index in one.outputs}
    used = {tensor.type for tensor in graphs.used_tensors(model)}
    integers = (schema.TensorType.INT8, schema.TensorType.UINT8)
    if used.isdisjoint(_FLOATS):
        return "integer"
    if not computed.isdisjoint(integers):
        return "int8"
    if schema.TensorType.INT8 in used:
        return "dynamic"
    return "float16" if schema.TensorType.FLOAT16 in used else None


class LiteRtConverter:
    """The names and the metadata of an `old` file are kept."""

    def __init__(self, wiring: Wiring, old: Path | None) -> None:
        self._wiring = wiring
        self._old = old.read_bytes() if old else None
        self._endings: dict[Rule | None, bytes] = {}

    def network(self, quantize: str | None, calibration: Images) -> bytes:
        if quantize == "integer":  # Its ending must be in integers too.
            inputs = self._wiring.inputs_for(calibration)
            return Quantiser(self._wiring.whole(), inputs).quantise_everything()
        converter = converter_for(self._wiring.network())
        if quantize:
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
        if quantize == "float16":
            converter.target_spec.supported_types = [tf.float16]
        with converting():
            return converter.convert()

    def quantiser(self, calibration: Images) -> Quantiser:
        return Quantiser(self._wiring.network(), self._wiring.inputs_for(calibration))

    def finished(self, network: bytes, rule: Rule | None) -> bytes:
        model = graphs.parse_model(network)
        keys = self._wiring.output_keys
        is_whole = model.signatureDefs[0].outputs[0].name.decode() in keys
        if is_whole:
            outputs = graphs.signature_outputs(model, keys)
        else:
            outputs = graphs.append(model, graphs.parse_model(self._ending(rule)), keys)
        self._connect(model, outputs)
        if is_whole:
            _check_has_no_floats(model)
        self._name(model)
        description = json_text(dict(self._wiring.description))
        graphs.add_metadata(model, DESCRIPTION.name, description.encode())
        return self._with_standard_metadata(model)

    def _ending(self, rule: Rule | None) -> bytes:
        if rule not in self._endings:
            with converting():
                self._endings[rule] = converter_for(self._wiring.ending(rule)).convert()
        return self._endings[rule]

    def _connect(self, model: schema.ModelT, outputs: list[int]) -> None:
        interface = self._wiring.interface
        graph = model.subgraphs[0]
        if interface.input.quantisation:
            graph.inputs = [graphs.quantised_input(model, graph.inputs[0], interface.input)]
        graph.outputs = []
        for index, (port, _) in zip(outputs, interface.outputs, strict=True):
            if port.quantisation:
                index = graphs.quantised_output(model, index, port)
            graph.outputs.append(index)
        if len(model.subgraphs) == 1:
            graphs.drop_unused(model)

    def _name(self, model: schema.ModelT) -> None:
        """Some programs go by a signature, and others by the tensors' own names."""
        interface = self._wiring.interface
        names = [interface.input.name, *(output.port.name for output in interface.outputs)]
        tensor_names = names
        key: str | None = _SIGNATURE
        if self._old:
            old = graphs.parse_model(self._old)
            key = _serving_key(old)
            tensor_names = [tensor.name for tensor in _ends(old, key)]
        for tensor, name in zip(_ends(model, None), tensor_names, strict=True):
            tensor.name = name
        model.signatureDefs = None
        if key:
            graphs.set_signature(model, key, names[0], names[1:])

    def _with_standard_metadata(self, model: schema.ModelT) -> bytes:
        standard = stored_metadata(self._old, metadata.METADATA_NAME) if self._old else None
        if self._old and standard:
            files = metadata.attached_files(self._old)
        else:
            standard = self._own_metadata()
            files = metadata.label_file(self._wiring.traced.class_names)
        if standard:
            graphs.add_metadata(model, metadata.METADATA_NAME, standard)
        return metadata.with_files(graphs.serialise_model(model), files)

    def _own_metadata(self) -> bytes | None:
        interface = self._wiring.interface
        if interface.standardisation.is_bgr:  # The standard cannot say so.
            return None
        labelled = {port.name: holds in FOR_EACH_CLASS for port, holds in interface.outputs}
        channels = self._wiring.traced.framing.channels
        return metadata.metadata_for(
            interface.input.name, channels, interface.standardisation, labelled
        )


def _serving_key(model: schema.ModelT) -> str | None:
    keys = [signature.signatureKey.decode() for signature in model.signatureDefs or ()]
    return next((key for key in (*SERVING_SIGNATURES, *keys) if key in keys), None)


def _ends(model: schema.ModelT, key: str | None) -> list[schema.TensorT]:
    """The input and the outputs of that signature's graph, or of the first."""
    graph = model.subgraphs[0]
    for signature in model.signatureDefs or ():
        if signature.signatureKey.decode() == key:
            graph = model.subgraphs[signature.subgraphIndex]
    return [graph.tensors[index] for index in (*graph.inputs, *graph.outputs)]


def _check_has_no_floats(model: schema.ModelT) -> None:
    graph = model.subgraphs[0]
    for operator, kind in zip(graph.operators, graphs.operator_kinds(model), strict=True):
        is_float = graph.tensors[operator.outputs[0]].type in _FLOATS
        if is_float and kind != "DEQUANTIZE":
            raise InputError(
                f"LiteRT has no integer form of the model's {kind}. Use --quantize=int8, which "
                "leaves it in float."
            )

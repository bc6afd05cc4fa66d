"""Editing the graph of a converted `.tflite` file."""

import copy

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

from keras_vac.formats.ports import Port

_NO_TENSOR = -1  # An optional input that an operator leaves out.
_INT8_VERSION = 2  # The first of QUANTIZE and DEQUANTIZE that takes int8.
_TENSOR_TYPES = {
    "uint8": schema.TensorType.UINT8,
    "int8": schema.TensorType.INT8,
    "int16": schema.TensorType.INT16,
}


def parse_model(content: bytes) -> schema.ModelT:
    return flatbuffer_utils.read_model_from_bytearray(content)


def serialise_model(model: schema.ModelT) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(model))


def operator_kinds(model: schema.ModelT) -> list[str]:
    operators = model.subgraphs[0].operators
    return [flatbuffer_utils.opcode_to_name(model, operator.opcodeIndex) for operator in operators]


def used_tensors(model: schema.ModelT) -> list[schema.TensorT]:
    graph = model.subgraphs[0]
    indices = {index for one in graph.operators for index in (*one.inputs, *one.outputs)}
    return [graph.tensors[index] for index in indices - {_NO_TENSOR}]


def signature_outputs(model: schema.ModelT, keys: list[str]) -> list[int]:
    index_of = {entry.name.decode(): entry.tensorIndex for entry in model.signatureDefs[0].outputs}
    return [index_of[key] for key in keys]


def append(model: schema.ModelT, ending: schema.ModelT, keys: list[str]) -> list[int]:
    """Move the ending's graph behind the model's. Returns where those of its outputs now are."""
    (graph,) = model.subgraphs
    (added,) = ending.subgraphs
    new_index = _indices_once_appended(graph, added)

    for index, tensor in enumerate(added.tensors):
        tensor.name = f"ending{index}"
        tensor.buffer += len(model.buffers)
    for operator in added.operators or ():
        operator.inputs = [new_index[index] for index in operator.inputs]
        operator.outputs = [new_index[index] for index in operator.outputs]
        operator.opcodeIndex += len(model.operatorCodes)

    graph.tensors = [*graph.tensors, *added.tensors]
    graph.operators = [*graph.operators, *(added.operators or ())]
    model.buffers = [*model.buffers, *ending.buffers]
    model.operatorCodes = [*model.operatorCodes, *(ending.operatorCodes or ())]
    return [new_index[index] for index in signature_outputs(ending, keys)]


def _indices_once_appended(graph: schema.SubGraphT, added: schema.SubGraphT) -> dict[int, int]:
    """For each added tensor. Its two inputs become the network's input and output."""
    new_index = {_NO_TENSOR: _NO_TENSOR}
    for index in range(len(added.tensors)):
        new_index[index] = len(graph.tensors) + index
    for index in added.inputs:
        takes_scores = len(added.tensors[index].shape) == 2
        new_index[index] = graph.outputs[0] if takes_scores else graph.inputs[0]
    return new_index


def quantised_input(model: schema.ModelT, index: int, port: Port) -> int:
    """A tensor of the port's integers, which takes the place of the float one at `index`."""
    graph = model.subgraphs[0]
    integers = _add_tensor_like(graph, index, port)
    kinds = dict(zip(graph.operators, operator_kinds(model), strict=True))
    readers = [operator for operator in graph.operators if index in operator.inputs]
    if all(kinds[reader] == "QUANTIZE" for reader in readers):
        for reader in readers:  # It also converts between integers.
            reader.inputs = [integers]
    else:
        dequantize = _operator(model, schema.BuiltinOperator.DEQUANTIZE, integers, index)
        graph.operators = [dequantize, *graph.operators]
    return integers


def quantised_output(model: schema.ModelT, index: int, port: Port) -> int:
    """Likewise."""
    graph = model.subgraphs[0]
    integers = _add_tensor_like(graph, index, port)
    kinds = dict(zip(graph.operators, operator_kinds(model), strict=True))
    (writer,) = [operator for operator in graph.operators if index in operator.outputs]
    is_read = any(index in operator.inputs for operator in graph.operators)
    if kinds[writer] == "DEQUANTIZE" and not is_read:
        graph.operators = [operator for operator in graph.operators if operator is not writer]
        (index,) = writer.inputs
    quantize = _operator(model, schema.BuiltinOperator.QUANTIZE, index, integers)
    graph.operators = [*graph.operators, quantize]
    return integers


def _add_tensor_like(graph: schema.SubGraphT, index: int, port: Port) -> int:
    assert port.quantisation is not None
    scale, zero_point = port.quantisation
    tensor = copy.copy(graph.tensors[index])
    graph.tensors[index].name = f"real{index}"
    tensor.type = _TENSOR_TYPES[port.dtype]
    tensor.quantization = schema.QuantizationParametersT()
    tensor.quantization.scale = [scale]
    tensor.quantization.zeroPoint = [zero_point]
    graph.tensors = [*graph.tensors, tensor]
    return len(graph.tensors) - 1


def _operator(model: schema.ModelT, kind: int, source: int, target: int) -> schema.OperatorT:
    code = schema.OperatorCodeT()
    code.builtinCode = kind
    code.deprecatedBuiltinCode = kind
    code.version = _INT8_VERSION
    model.operatorCodes = [*model.operatorCodes, code]
    operator = schema.OperatorT()
    operator.opcodeIndex = len(model.operatorCodes) - 1
    operator.inputs = [source]
    operator.outputs = [target]
    return operator


def drop_unused(model: schema.ModelT) -> None:
    """An interpreter would make room for each tensor, and look for a kernel for each code."""
    graph = model.subgraphs[0]
    used = {index for one in graph.operators for index in (*one.inputs, *one.outputs)}
    kept = sorted(used - {_NO_TENSOR} | {*graph.inputs, *graph.outputs})
    new_index = {old: new for new, old in enumerate(kept)} | {_NO_TENSOR: _NO_TENSOR}
    codes = sorted({operator.opcodeIndex for operator in graph.operators})

    graph.tensors = [graph.tensors[index] for index in kept]
    model.operatorCodes = [model.operatorCodes[index] for index in codes]
    for holder in (graph, *graph.operators):
        holder.inputs = [new_index[index] for index in holder.inputs]
        holder.outputs = [new_index[index] for index in holder.outputs]
    for operator in graph.operators:
        operator.opcodeIndex = codes.index(operator.opcodeIndex)


def set_signature(model: schema.ModelT, key: str, input_name: str, output_names: list[str]) -> None:
    graph = model.subgraphs[0]
    signature = schema.SignatureDefT()
    signature.signatureKey = key
    signature.inputs = [_entry(input_name, graph.inputs[0])]
    signature.outputs = list(map(_entry, output_names, graph.outputs))
    model.signatureDefs = [signature]


def _entry(name: str, index: int) -> schema.TensorMapT:
    entry = schema.TensorMapT()
    entry.name = name
    entry.tensorIndex = index
    return entry


def add_metadata(model: schema.ModelT, name: str, data: bytes) -> None:
    buffer = schema.BufferT()
    buffer.data = np.frombuffer(data, np.uint8)
    entry = schema.MetadataT()
    entry.name = name
    entry.buffer = len(model.buffers)
    model.buffers = [*model.buffers, buffer]
    model.metadata = [*(model.metadata or ()), entry]

"""Running a `.tflite` file, ours or anyone's, in LiteRT."""

import struct
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from typing_extensions import TypedDict

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import thread_count
from keras_vac._utils.startup import silenced
from keras_vac.formats.description import Description
from keras_vac.formats.edge import EdgeModel, as_type, require_extra
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.formats.ports import Port
from keras_vac.formats.standardisation import Standardisation

if TYPE_CHECKING:
    from ai_edge_litert.interpreter import Interpreter, SignatureRunner

SERVING_SIGNATURES = ("serving_default", "serve")
# A quantised input that cannot reach this value was calibrated on scaled images.
_LEAST_WHITE_OF_PIXELS = 64


class _TensorDetails(TypedDict):
    """What LiteRT tells of an input or an output. `quantization` is (scale, zero point)."""

    name: str
    index: int
    dtype: type
    shape: np.ndarray
    shape_signature: np.ndarray
    quantization: tuple[float, int]


class LiteRtModel(EdgeModel):
    kind = "litert"

    def __init__(self, file: Path) -> None:
        require_extra("litert", "ai_edge_litert")
        content = file.read_bytes()
        self._interpreter = _load(content, file)
        self._runner = _serving_signature(self._interpreter)
        if self._runner:  # It has the names that their maker chose.
            inputs = self._runner.get_input_details()
            self._outputs = self._runner.get_output_details()
        else:
            inputs = _by_name(self._interpreter.get_input_details())
            self._outputs = _by_name(self._interpreter.get_output_details())
        description = stored_metadata(content, DESCRIPTION.name)
        outputs = _in_the_graphs_order(self._outputs, self._interpreter)
        super().__init__(file, _ports(inputs), _ports(outputs), description)

        if _ends_in_a_sigmoid(content):
            self.last_activation = "sigmoid"

        (self._input_name,) = inputs
        self._input: _TensorDetails = inputs[self._input_name]
        self._allocated_shape = tuple(self._input["shape"])
        scale, _ = self._input["quantization"]
        is_quantised = bool(scale)
        # A range that is recorded below comes before this.
        self.takes_pixels = is_quantised or self._input["dtype"] == np.uint8
        if not self.recorded:
            self.recorded = _described_by_metadata(content, file)
            if self.takes_pixels:  # The stock runtimes then ignore a mean and a deviation.
                self.recorded.pop("standardisation", None)
            if is_quantised:
                self.recorded |= _described_by_quantisation(self._input)

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        batch = _quantised(batch, self._input)
        try:
            if self._runner:
                outputs = self._runner(**{self._input_name: batch})
            else:
                outputs = self._run_without_signature(batch)
        except RuntimeError as error:
            raise InputError(
                f"LiteRT cannot run {self.file}: {first_line(error)}. Convert it again."
            ) from error
        may_be_softmax = self.last_activation != "sigmoid"
        return {
            name: _dequantised(outputs[name], details, may_be_softmax)
            for name, details in self._outputs.items()
        }

    def _run_without_signature(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        interpreter = self._interpreter
        if batch.shape != self._allocated_shape:
            interpreter.resize_tensor_input(self._input["index"], batch.shape)
            interpreter.allocate_tensors()
            self._allocated_shape = batch.shape
        interpreter.set_tensor(self._input["index"], batch)
        interpreter.invoke()
        outputs = {}
        for name, details in self._outputs.items():
            outputs[name] = interpreter.get_tensor(details["index"])
        return outputs


def _load(content: bytes, file: Path) -> "Interpreter":
    from ai_edge_litert.interpreter import Interpreter

    try:
        interpreter = Interpreter(model_content=content, num_threads=thread_count())
        with silenced():
            interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"LiteRT cannot load {file}: {first_line(error)}. Convert it again, with built-in "
            "operations only."
        ) from error
    return interpreter


def _serving_signature(interpreter: "Interpreter") -> "SignatureRunner | None":
    names = list(interpreter.get_signature_list())
    for name in (*SERVING_SIGNATURES, *names):
        if name in names:
            return interpreter.get_signature_runner(name)
    return None


def _by_name(tensors: list[_TensorDetails]) -> dict[str, _TensorDetails]:
    return {details["name"]: details for details in tensors}


def _in_the_graphs_order(
    outputs: dict[str, _TensorDetails], interpreter: "Interpreter"
) -> dict[str, _TensorDetails]:
    """A signature sorts them by name, and a program that takes them by number goes by the graph."""
    places = {one["name"]: place for place, one in enumerate(interpreter.get_output_details())}
    return dict(sorted(outputs.items(), key=lambda item: places.get(item[1]["name"], 0)))


def _ports(tensors: dict[str, _TensorDetails]) -> list[Port]:
    ports = []
    for name, details in tensors.items():
        shape = tuple(None if side < 0 else side for side in details["shape_signature"].tolist())
        scale, _ = details["quantization"]
        quantisation = details["quantization"] if scale else None
        ports.append(Port(name, shape, np.dtype(details["dtype"]).name, quantisation))
    return ports


def _described_by_metadata(content: bytes, file: Path) -> Description:
    from keras_vac.formats.litert_metadata import METADATA_NAME, described_by

    metadata = stored_metadata(content, METADATA_NAME)
    try:
        return described_by(metadata, content) if metadata else {}
    except (struct.error, IndexError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"The metadata of {file} are damaged. Write them again.") from error


def stored_metadata(content: bytes, name: str) -> bytes | None:
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    for index in range(model.MetadataLength()):
        entry = model.Metadata(index)
        if entry.Name() == name.encode():
            return model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    return None


def _ends_in_a_sigmoid(content: bytes) -> bool:
    """Quantised, its output has the same scale as a softmax's."""
    from ai_edge_litert.schema_py_generated import BuiltinOperator, Model

    conversions = (BuiltinOperator.QUANTIZE, BuiltinOperator.DEQUANTIZE, BuiltinOperator.RESHAPE)
    model = Model.GetRootAs(content)
    graph = model.Subgraphs(0)
    for index in reversed(range(graph.OperatorsLength())):
        operator = model.OperatorCodes(graph.Operators(index).OpcodeIndex())
        kind = max(operator.BuiltinCode(), operator.DeprecatedBuiltinCode())
        if kind not in conversions:
            return kind == BuiltinOperator.LOGISTIC
    return False


def _described_by_quantisation(details: _TensorDetails) -> Description:
    """The range that a quantised input spans, unless that is one of pixels."""
    scale, zero_point = details["quantization"]
    limits = np.iinfo(details["dtype"])
    black = (limits.min - zero_point) * scale
    white = (limits.max - zero_point) * scale
    if white >= _LEAST_WHITE_OF_PIXELS:
        return {}
    deviation = 255 / (white - black)
    return {"standardisation": Standardisation((-black * deviation,), (deviation,)).record()}


def _quantised(values: np.ndarray, details: _TensorDetails) -> np.ndarray:
    scale, zero_point = details["quantization"]
    if scale:
        values = values / scale + zero_point
    return as_type(values, details["dtype"])


def _dequantised(values: np.ndarray, details: _TensorDetails, may_be_softmax: bool) -> np.ndarray:
    scale, zero_point = details["quantization"]
    if not scale:
        return values
    real = (values.astype(np.float32) - zero_point) * scale
    spans_zero_to_one = scale == 1 / 256 and zero_point == np.iinfo(values.dtype).min
    if may_be_softmax and spans_zero_to_one and values.shape[-1] > 1:
        # A softmax, whose small shares were rounded away.
        shares = real + 1e-9
        return shares / shares.sum(axis=-1, keepdims=True)
    return real

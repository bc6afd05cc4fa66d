"""Running an `.onnx` file, ours or anyone's, in ONNX Runtime."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import thread_count
from keras_vac.formats.edge import CHANNEL_COUNTS, EdgeModel, as_type, require_extra
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.formats.ports import Port, Shape
from keras_vac.formats.standardisation import Standardisation

if TYPE_CHECKING:
    import onnxruntime

_INPUT_TYPES = {
    "tensor(float)": "float32",
    "tensor(double)": "float64",
    "tensor(float16)": "float16",
    "tensor(uint8)": "uint8",
    "tensor(int8)": "int8",
}
_LOG_FATAL_ONLY = 4
_CHANNELS_FIRST_OPERATIONS = (
    "Conv",
    "QLinearConv",
    "ConvInteger",
    "BatchNormalization",
    "GlobalAveragePool",
    "AveragePool",
    "MaxPool",
)


class OnnxModel(EdgeModel):
    kind = "onnx"

    def __init__(self, file: Path) -> None:
        require_extra("onnx", "onnxruntime")
        self._session = _load(file)
        inputs = self._session.get_inputs()
        outputs = [_port(entry) for entry in self._session.get_outputs()]
        metadata = self._session.get_modelmeta().custom_metadata_map
        super().__init__(
            file, [_port(entry) for entry in inputs], outputs, metadata.get(DESCRIPTION.name)
        )

        (images,) = inputs
        if images.type not in _INPUT_TYPES:
            raise InputError(
                f"{file} takes {images.type}. Export it with a float, uint8 or int8 input."
            )
        self._input_name = images.name
        self._input_type = _INPUT_TYPES[images.type]
        self.takes_pixels = self._input_type == "uint8"
        if self._input_type == "int8" and not self.recorded:  # ONNX keeps no scale with an input.
            self.recorded = {"standardisation": Standardisation(mean=(128,)).record()}

    def _starts_with_channels(self, shape: Shape) -> bool:
        """Where the shape does not say, the graph does.

        One that takes the channels last transposes its input before it convolves.
        """
        if shape[1] is not None:
            return shape[1] in CHANNEL_COUNTS
        require_extra("onnx", "onnx")
        import onnx

        graph = onnx.load(self.file, load_external_data=False).graph
        holding_pixels = {self._session.get_inputs()[0].name}
        for node in graph.node:
            if holding_pixels.isdisjoint(node.input) or node.op_type == "Shape":
                continue
            if node.op_type == "Transpose":
                return False
            if node.op_type in _CHANNELS_FIRST_OPERATIONS:
                return True
            holding_pixels.update(node.output)
        return shape[3] is not None

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        try:
            outputs = self._session.run(None, {self._input_name: as_type(batch, self._input_type)})
        except Exception as error:
            raise InputError(
                f"ONNX Runtime cannot run {self.file}: {first_line(error)}. Check --image_size."
            ) from error
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, outputs, strict=True))


def _load(file: Path) -> "onnxruntime.InferenceSession":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.log_severity_level = _LOG_FATAL_ONLY
    # Other threads make the next images.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # Its errors have no narrower class in common.
        raise InputError(
            f"ONNX Runtime cannot load {file}: {first_line(error)}. Export it again."
        ) from error


def _port(entry: "onnxruntime.NodeArg") -> Port:
    shape: list[int | None] = []
    for side in entry.shape:
        is_fixed = isinstance(side, int) and side > 0
        shape.append(side if is_fixed else None)
    dtype = _INPUT_TYPES.get(entry.type, entry.type.removeprefix("tensor(").removesuffix(")"))
    return Port(entry.name, tuple(shape), dtype)

"""Running an `.onnx` file, ours or anyone's, in ONNX Runtime."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import thread_count
from keras_vac.formats.edge import EdgeModel, as_type, require_extra
from keras_vac.formats.folders import DESCRIPTION

_TYPES = {
    "float": "float32",
    "double": "float64",
    "float16": "float16",
    "uint8": "uint8",
    "int8": "int8",
}
_FATAL_ONLY = 4
_ON_CHANNELS_FIRST = (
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
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = thread_count(), _FATAL_ONLY
        options.add_session_config_entry(
            "session.intra_op.allow_spinning", "0"
        )  # Other threads make the next images.
        try:
            self._session = onnxruntime.InferenceSession(
                file, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # Its errors have no narrower class in common.
            raise InputError(
                f"ONNX Runtime cannot load {file}: {first_line(error)}. Export it again."
            ) from error
        inputs = self._session.get_inputs()
        shapes = [
            [side if isinstance(side, int) and side > 0 else None for side in one.shape]
            for one in inputs
        ]
        super().__init__(
            file, shapes, self._session.get_modelmeta().custom_metadata_map.get(DESCRIPTION.name)
        )
        self._name, self._type = (
            inputs[0].name,
            _TYPES.get(inputs[0].type.removeprefix("tensor(").removesuffix(")")),
        )
        if self._type is None:
            raise InputError(
                f"{file} takes {inputs[0].type}. Export it with a float, uint8 or int8 input."
            )
        self.takes_pixels = self._type == "uint8"
        if self._type == "int8":  # ONNX keeps no scale with an input.
            self.recorded = {"feeding": {"value_range": (-128, 127), "preprocess": None}}

    def _starts_with_channels(self, file: Path, shape: Sequence[int | None]) -> bool:
        """Where the shape does not say, the graph does: one with the channels last transposes, then convolves."""
        if shape[1] is not None:
            return shape[1] in (1, 3)
        require_extra("onnx", "onnx")
        import onnx

        reached = {self._session.get_inputs()[0].name}
        for node in onnx.load(file, load_external_data=False).graph.node:
            if not reached.intersection(node.input) or node.op_type == "Shape":
                continue
            if node.op_type in (*_ON_CHANNELS_FIRST, "Transpose"):
                return node.op_type != "Transpose"
            reached.update(node.output)
        return shape[3] is not None

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        try:
            outputs = self._session.run(None, {self._name: as_type(batch, self._type)})
        except Exception as error:
            raise InputError(
                f"ONNX Runtime cannot run {self.file}: {first_line(error)}. Check --image_size."
            ) from error
        return dict(
            zip((output.name for output in self._session.get_outputs()), outputs, strict=True)
        )

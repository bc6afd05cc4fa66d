"""Running a `.tflite` file, ours or anyone's, in LiteRT."""

from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import thread_count
from keras_vac._utils.startup import silenced
from keras_vac.formats.edge import EdgeModel, as_type, require_extra
from keras_vac.formats.folders import DESCRIPTION

_NOT_PIXELS = 64  # A quantised input that cannot reach this value was calibrated on scaled images.


class LiteRtModel(EdgeModel):
    kind = "litert"

    def __init__(self, file: Path) -> None:
        require_extra("litert", "ai_edge_litert")
        from ai_edge_litert.interpreter import Interpreter

        try:
            self._interpreter = Interpreter(
                model_content=(content := file.read_bytes()), num_threads=thread_count()
            )
            with silenced():
                self._interpreter.allocate_tensors()
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"LiteRT cannot load {file}: {first_line(error)}. Convert it again, with built-in operations only."
            ) from error
        self._runner = _serving_signature(self._interpreter)
        if self._runner:  # It has the names that their maker chose.
            inputs, self._outputs = (
                self._runner.get_input_details(),
                self._runner.get_output_details(),
            )
        else:
            inputs = {one["name"]: one for one in self._interpreter.get_input_details()}
            self._outputs = {one["name"]: one for one in self._interpreter.get_output_details()}
        shapes = [
            [None if side < 0 else side for side in one["shape_signature"].tolist()]
            for one in inputs.values()
        ]
        super().__init__(file, shapes, _description(content))
        ((self._name, self._input),) = inputs.items()
        self._shape = tuple(self._input["shape"])
        scale, zero = self._input["quantization"]
        self.takes_pixels = (
            bool(scale) or self._input["dtype"] == np.uint8
        )  # Unless its range is recorded below.
        if scale and not self.recorded:
            ends = [
                (end - zero) * scale
                for end in (np.iinfo(self._input["dtype"]).min, np.iinfo(self._input["dtype"]).max)
            ]
            self.recorded = (
                {"feeding": {"value_range": ends, "preprocess": None}}
                if ends[1] < _NOT_PIXELS
                else {}
            )

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        scale, zero = self._input["quantization"]
        batch = as_type(batch / scale + zero if scale else batch, self._input["dtype"])
        try:
            outputs = self._runner(**{self._name: batch}) if self._runner else self._invoked(batch)
        except RuntimeError as error:
            raise InputError(
                f"LiteRT cannot run {self.file}: {first_line(error)}. Convert it again."
            ) from error
        return {
            name: _dequantised(outputs[name], *output["quantization"])
            for name, output in self._outputs.items()
        }

    def _invoked(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """For a file with no signature."""
        interpreter = self._interpreter
        if batch.shape != self._shape:
            interpreter.resize_tensor_input(self._input["index"], batch.shape)
            interpreter.allocate_tensors()
            self._shape = batch.shape
        interpreter.set_tensor(self._input["index"], batch)
        interpreter.invoke()
        return {
            name: interpreter.get_tensor(output["index"]) for name, output in self._outputs.items()
        }


def _serving_signature(interpreter: Any) -> Any:
    names = list(interpreter.get_signature_list())
    serving = [name for name in ("serving_default", "serve") if name in names]
    return interpreter.get_signature_runner((serving or names)[0]) if names else None


def _dequantised(values: np.ndarray, scale: float, zero: int) -> np.ndarray:
    if not scale:
        return values
    real = (values.astype(np.float32) - zero) * scale
    if scale == 1 / 256 and zero == np.iinfo(values.dtype).min and values.shape[-1] > 1:
        real = (real + 1e-9) / (real + 1e-9).sum(
            axis=-1, keepdims=True
        )  # A softmax, whose small shares were rounded away.
    return real


def _description(content: bytes) -> bytes | None:
    from ai_edge_litert.schema_py_generated import Model

    model = Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == DESCRIPTION.name.encode():
            return model.Buffers(entry.Buffer()).DataAsNumpy().tobytes()
    return None

"""What LiteRT and ONNX files share: their runtimes are extras, and their inputs' layouts vary."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import FileModel, name_of_scores, padded_batches
from keras_vac.formats.description import Description, parse_description
from keras_vac.formats.folders import seen_beside
from keras_vac.formats.ports import Port, Shape

CHANNEL_COUNTS = (1, 3)


def require_extra(extra: str, *modules: str) -> None:
    for module in modules:
        if find_spec(module) is None:
            raise InputError(
                f'This format needs {module}. Install it with: pip install "keras-vac[{extra}]"'
            )


def as_type(values: np.ndarray, dtype: DTypeLike) -> np.ndarray:
    """A contiguous array. For an integer type, the values are rounded and clipped."""
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(np.dtype(dtype).name)
        values = np.clip(np.round(values), limits.min, limits.max)
    return np.ascontiguousarray(values, dtype)


class EdgeModel(FileModel):
    """To the rest of the package, it takes float32 with the channels last, in any batch size.

    Args:
        file: Where it was read from.
        inputs: All that the file has.
        outputs: Likewise.
        description: The JSON that one of our exports carries.
    """

    device = "CPU"
    input_shape: Shape

    def __init__(
        self, file: Path, inputs: list[Port], outputs: list[Port], description: str | bytes | None
    ) -> None:
        if len(inputs) != 1 or len(inputs[0].shape) not in (3, 4):
            raise InputError(
                f"{file} takes {[port.shape for port in inputs]}. "
                "Export it with one input, a batch of images."
            )
        self.file = file
        (self.input_port,) = inputs
        self.output_ports = outputs
        self._scores_name: str | None = None
        self.input_shape = self.input_port.shape
        self.has_channels_first = self._has_channels_first(self.input_shape)
        if self.has_channels_first:
            batch, channels, height, width = self.input_shape
            self.input_shape = (batch, height, width, channels)

        self.recorded = parse_description(description, file) if description else Description()
        self.family = self.recorded.get("family")
        self.seen = Manifest.read(seen_beside(file))
        self.can_abstain = "abstention" in self.recorded

    def _has_channels_first(self, shape: Shape) -> bool:
        if len(shape) != 4 or shape[3] in CHANNEL_COUNTS:
            return False
        return self._starts_with_channels(shape)

    def _starts_with_channels(self, shape: Shape) -> bool:
        return shape[1] in CHANNEL_COUNTS

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """Every output, for a batch in the file's own layout."""
        raise NotImplementedError

    def every_output(self, images: np.ndarray) -> dict[str, np.ndarray]:
        if self.has_channels_first:
            images = images.transpose(0, 3, 1, 2)
        return self.run(images)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        scores, _ = self.with_abstentions(images)
        return scores

    def with_abstentions(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = len(images)
        batch_size = self.input_shape[0] or count
        outputs = [self.every_output(batch) for batch in padded_batches(images, batch_size)]

        self._scores_name = self._scores_name or name_of_scores(outputs[0])
        scores = np.concatenate([output[self._scores_name] for output in outputs])
        scores = _without_unit_axes(scores, batch_size * len(outputs))
        if not self.can_abstain:
            return scores[:count], np.zeros(count, bool)
        abstains = np.concatenate([output["abstain"] for output in outputs])
        return scores[:count], abstains.ravel()[:count].astype(bool)

    def trace(self, images: Tensor) -> Tensor:
        raise InputError(
            f"{self.file} can only be run. Attacks and exports need the model that it was made "
            "from."
        )


def _without_unit_axes(scores: np.ndarray, count: int) -> np.ndarray:
    """A 1×1 convolution may be the head. Scores that are no row for each image stay as they are."""
    longest_axis = max(scores.shape[1:], default=1)
    if scores.size == count * longest_axis:
        return scores.reshape(count, -1)
    return scores

"""What LiteRT and ONNX files share: their runtimes are extras, and they may take their images in other layouts."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import parse_json
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import ModelFormat, the_scores
from keras_vac.formats.folders import EXPORT_FORMAT, seen_beside


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise InputError(
            f'This format needs {missing[0]}. Install it with: pip install "keras-vac[{extra}]"'
        )


def as_type(values: np.ndarray, dtype: Any) -> np.ndarray:
    if np.issubdtype(dtype, np.integer):
        values = np.clip(np.round(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(values, dtype)


class EdgeModel(ModelFormat):
    """It shows the rest of the package a float32 input with the channels last and any batch size."""

    device = "CPU"

    def __init__(
        self, file: Path, inputs: Sequence[Sequence[int | None]], description: str | bytes | None
    ) -> None:
        """`inputs` are the shapes of the file's, and `description` is the JSON that one of our exports carries."""
        if len(inputs) != 1 or len(shape := inputs[0]) not in (3, 4):
            raise InputError(
                f"{file} takes {list(inputs)}. Export it with one input, a batch of images."
            )
        self._channels_first = (
            len(shape) == 4 and shape[3] not in (1, 3) and self._starts_with_channels(file, shape)
        )
        self.input_shape = (
            (shape[0], *shape[2:], shape[1]) if self._channels_first else tuple(shape)
        )
        self.file, self.recorded = (
            file,
            parse_json(description, file, EXPORT_FORMAT) if description else {},
        )
        self.family, self.seen = self.recorded.get("family"), Manifest.read(seen_beside(file))
        self.can_abstain = "abstention" in self.recorded

    def _starts_with_channels(self, file: Path, shape: Sequence[int | None]) -> bool:
        return shape[1] in (1, 3)

    def run(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        """Every output, for a batch in the file's own layout."""
        raise NotImplementedError

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self.with_abstentions(images)[0]

    def with_abstentions(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size = self.input_shape[0] or len(images)
        padded = np.resize(images, (len(images) + -len(images) % size, *images.shape[1:]))
        padded = padded.transpose(0, 3, 1, 2) if self._channels_first else padded
        outputs = [self.run(batch) for batch in np.split(padded, len(padded) // size)]
        scores = np.concatenate([the_scores(one) for one in outputs])
        abstains = np.concatenate(
            [one["abstain"] if self.can_abstain else np.zeros(size, bool) for one in outputs]
        )
        is_row = scores.size == len(padded) * max(
            scores.shape[1:], default=1
        )  # A 1×1 convolution may be the head.
        return (scores.reshape(len(padded), -1) if is_row else scores)[: len(images)], abstains[
            : len(images)
        ]

    def trace(self, images: Any) -> Any:
        raise InputError(
            f"{self.file} can only be run. Attacks and exports need the model that it was made from."
        )

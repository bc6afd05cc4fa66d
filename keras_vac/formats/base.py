"""`ModelFormat`, which is what the package knows of a loaded model; and its scores as logits."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import permutations
from types import ModuleType
from typing import Any

import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.data.manifest import Manifest
from keras_vac.formats.description import Description
from keras_vac.formats.ports import Port, Shape

# Of several named outputs, the first of these holds the scores.
SCORE_NAMES = ("logits", "probabilities")
SEVERAL_OUTPUTS = (
    "The model has several outputs. Give one with its classifying head alone: for the first, "
    'keras.Model(model.inputs[0], model.outputs[0]).save("classifier.keras").'
)
_SMALLEST_PROBABILITY = 1e-30
_FINEST_GAP = 1e-8  # Between 1 and a float32 below it.
_SUM_TOLERANCE = 0.02  # For a softmax in half precision.
_REPEAT_TOLERANCE = 1e-3  # For a GPU, whose sums may run in another order each time.


class ModelFormat:
    """A loaded model of one kind.

    A subclass needs only `kind` and `__call__`; the rest tell more where more is known.

    Attributes:
        kind: Its name in `results.json`.
        input_shape: (batch, height, width, channels), with None for each length that is open.
        recorded: What the file says of itself: `class_names`, and `input` with `size`, `resize`
            and `crop_fraction`.
        device: "CPU" or "GPU", once it has run.
        family: "cnn" or "transformer".
        last_activation: It tells a one-unit logit ("linear") from a one-unit probability.
        takes_pixels: Whether it is known to take 0-255, as an input of bytes does.
        keras_model: For whatever must look inside.
    """

    kind: str
    input_shape: Shape | None = None
    recorded: Description = Description()
    device: str | None = None
    family: str | None = None
    last_activation: str | None = None
    takes_pixels = False
    seen = Manifest()
    keras_model: Any = None
    # Whether it decodes files itself, through `answers_to_files` and `pixels_of_file`.
    serves_files = False
    can_abstain = False

    def __call__(self, images: np.ndarray) -> Tensor:
        """A row of logits or probabilities for each of a batch of float32 images."""
        raise NotImplementedError

    def with_abstentions(self, images: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The same, and for each image whether the model declines to answer."""
        return self(images), np.zeros(len(images), bool)

    def trace(self, images: Tensor) -> Tensor:
        """The same on a tensor, in operations that can be exported and differentiated."""
        return self(images)


class FileModel(ModelFormat):
    """One whose file declares its input and its outputs, in their order."""

    input_port: Port
    output_ports: list[Port]
    has_channels_first = False

    def every_output(self, images: np.ndarray) -> dict[str, np.ndarray]:
        """For one batch of a size that it takes. Quantised values come as real ones."""
        raise NotImplementedError


@dataclass
class Function(ModelFormat):
    function: Callable[[Tensor], Tensor]
    kind = "function"
    takes_pixels = True

    def __call__(self, images: np.ndarray) -> Tensor:
        return self.function(images)


class NotFinite(InputError):
    """A model's scores are NaN or infinite."""


def padded_batches(images: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches of exactly `size`. The last is filled up with the first images."""
    if len(images) == size:
        return [images]
    count = math.ceil(len(images) / size)
    padded = np.resize(images, (count * size, *images.shape[1:]))
    return np.split(padded, count)


def scores_among(outputs: object) -> Tensor:
    """The one output of a model that holds its scores."""
    if isinstance(outputs, Mapping):
        outputs = _possible_scores(outputs)
    if not isinstance(outputs, tuple | list) or not outputs:
        return outputs
    is_list_of_rows = len(getattr(outputs[0], "shape", ())) < 2
    if is_list_of_rows:
        return outputs
    if len(outputs) > 1:
        raise InputError(SEVERAL_OUTPUTS)
    return outputs[0]


def name_of_scores(outputs: Mapping[str, np.ndarray]) -> str:
    """Among a file's outputs. The others may be its answer, or the same scores in another form."""
    floating = [name for name, values in outputs.items() if values.dtype.kind == "f"]
    named = [name for name in SCORE_NAMES if name in floating]
    if named or len(floating) == 1:
        return (named or floating)[0]
    if len(outputs) == 1:
        return next(iter(outputs))
    for first, second in permutations(floating, 2):
        if outputs[first].shape == outputs[second].shape and len(floating) == 2:
            softmax = special.softmax(outputs[first], axis=-1)
            if np.allclose(softmax, outputs[second], atol=_SUM_TOLERANCE):
                return first
    raise InputError(SEVERAL_OUTPUTS)


def _possible_scores(outputs: Mapping[str, Tensor]) -> list[Tensor]:
    names = [name for name in SCORE_NAMES if name in outputs]
    if names:
        return [outputs[names[0]]]
    return list(outputs.values())


def check_finite(values: np.ndarray, source: object) -> None:
    if np.isfinite(values).all():
        return
    fault = "NaN" if np.isnan(values).any() else "infinite values"
    raise NotFinite(
        f"{source or 'The model'} gives {fault}. Check its weights and its value_range."
    )


def check_deterministic(scores: np.ndarray, again: np.ndarray, source: object) -> None:
    """Refuse a model that gave two different sets of scores for the same images."""
    largest = np.abs(np.nan_to_num(scores)).max()
    differs = np.abs(scores - again) > _REPEAT_TOLERANCE * largest
    if differs.any():
        raise InputError(
            f"{source or 'The model'} gives other answers each time: dropout or a layer such as "
            "RandomFlip is live in it, as Keras's model.export() can leave them. Give the .keras "
            "file, or call them with training=False."
        )


def kind_of_scores(scores: np.ndarray, activation: str | None = None) -> str:
    """Tell what (N, units) scores are, given the last layer's activation if that is known.

    One of "logits", "probabilities", "sigmoid" for one unit, and "sigmoids" for one of those for
    each class.
    """
    if scores.ndim != 2:
        raise InputError(
            f"The model returns shape {scores.shape}. A classifier returns (images, classes)."
        )
    in_unit_range = np.all((scores >= 0) & (scores <= 1))
    if not in_unit_range:
        return "logits"
    if scores.shape[1] == 1:
        return "logits" if activation == "linear" else "sigmoid"
    if activation == "sigmoid":
        return "sigmoids"
    if np.allclose(scores.sum(axis=1), 1, atol=_SUM_TOLERANCE):
        return "probabilities"
    if activation is None:
        return "sigmoids"
    return "logits"


def as_logits(scores: Tensor, kind: str, ops: ModuleType = np) -> Tensor:
    """One logit for each class. `ops` is NumPy, or a module with the same functions for tensors."""
    if kind == "sigmoids":
        log_present = ops.log(ops.maximum(scores, _SMALLEST_PROBABILITY))
        log_absent = ops.log(ops.maximum(1 - scores, _FINEST_GAP))
        return log_present - log_absent
    if kind == "sigmoid":
        scores = ops.concatenate([1 - scores, scores], axis=1)
    if kind != "logits":
        return ops.log(ops.maximum(scores, _SMALLEST_PROBABILITY))
    if scores.shape[1] == 1:
        return ops.concatenate([ops.zeros_like(scores), scores], axis=1)
    return scores

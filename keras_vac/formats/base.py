"""`ModelFormat`, which is what the package knows of a loaded model, and how a model's scores become logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.data.manifest import Manifest


class ModelFormat:
    """A loaded model of one kind. A subclass needs only `kind` and `__call__`; the rest tell more where more is known.

    Attributes:
        kind: Its name in `results.json`.
        input_shape: (batch, height, width, channels), with None for each length that is open.
        recorded: What the file says of itself: `class_names`, and `input` with `size`, `resize` and `crop_fraction`.
        device: "CPU" or "GPU", once it has run.
        family: "cnn" or "transformer".
        last_activation: It tells a one-unit logit ("linear") from a one-unit probability.
        takes_pixels: Whether it is known to take 0-255, as an input of bytes does.
        keras_model: For whatever must look inside.
    """

    kind: str
    input_shape: Any = None
    recorded: Mapping[str, Any] = {}
    device: str | None = None
    family: str | None = None
    last_activation: str | None = None
    takes_pixels = False
    seen = Manifest()
    keras_model: Any = None
    serves_files = (
        False  # It decodes files itself, through `answers_to_files` and `pixels_of_file`.
    )
    can_abstain = False

    def __call__(self, images: np.ndarray) -> Any:
        """A row of logits or probabilities for each of a batch of float32 images."""
        raise NotImplementedError

    def with_abstentions(self, images: np.ndarray) -> tuple[Any, np.ndarray]:
        """The same, and for each image whether the model declines to answer."""
        return self(images), np.zeros(len(images), bool)

    def trace(self, images: Any) -> Any:
        """The same on a tensor, in operations that can be exported and differentiated."""
        return self(images)


@dataclass
class Function(ModelFormat):
    function: Callable[[Any], Any]
    kind = "function"
    takes_pixels = True

    def __call__(self, images: np.ndarray) -> Any:
        return self.function(images)


_SMALLEST_PROBABILITY = 1e-30
_FINEST_GAP = 1e-8  # Between 1 and a float32 below it.
SEVERAL_OUTPUTS = (
    "The model has several outputs. Give one with its classifying head alone: for the first, "
    'keras.Model(model.inputs[0], model.outputs[0]).save("classifier.keras").'
)


def the_scores(outputs: Any) -> Any:
    """The one output of a model that holds its scores."""
    if isinstance(outputs, Mapping):
        outputs = [outputs[key] for key in ("logits", "probabilities") if key in outputs][:1] or [
            *outputs.values()
        ]
    if isinstance(outputs, tuple | list) and outputs and len(getattr(outputs[0], "shape", ())) > 1:
        if len(outputs) > 1:
            raise InputError(SEVERAL_OUTPUTS)
        return outputs[0]
    return outputs


class NotFinite(InputError):
    """A model's scores are NaN or infinite."""


def check_finite(values: np.ndarray, source: object) -> None:
    if not np.isfinite(values).all():
        fault = "NaN" if np.isnan(values).any() else "infinite values"
        raise NotFinite(
            f"{source or 'The model'} gives {fault}. Check its weights and its value_range."
        )


def check_repeats(scores: np.ndarray, again: np.ndarray, source: object) -> None:
    """The tolerance is for a GPU, whose sums may run in another order each time."""
    if (np.abs(scores - again) > 1e-3 * np.abs(np.nan_to_num(scores)).max()).any():
        raise InputError(
            f"{source or 'The model'} gives other answers each time: dropout or a layer such as RandomFlip is live in "
            "it, as Keras's model.export() can leave them. Give the .keras file, or call them with training=False."
        )


def kind_of(scores: np.ndarray, activation: str | None = None) -> str:
    """From (N, units) scores and the last layer's activation, if known.

    One of "logits", "probabilities", "sigmoid" for one unit, and "sigmoids" for one of those for each class.
    """
    if scores.ndim != 2:
        raise InputError(
            f"The model returns shape {scores.shape}. A classifier returns (images, classes)."
        )
    in_unit_range = bool(np.all((scores >= 0) & (scores <= 1)))
    if scores.shape[1] == 1:
        return "sigmoid" if in_unit_range and activation != "linear" else "logits"
    if not in_unit_range:
        return "logits"
    if activation == "sigmoid":
        return "sigmoids"
    if np.allclose(
        scores.sum(1), 1, atol=0.02
    ):  # The tolerance is for a softmax in half precision.
        return "probabilities"
    return "sigmoids" if activation is None else "logits"


def as_logits(scores: Any, kind: str, ops: ModuleType = np) -> Any:
    """One logit for each class. `ops` is NumPy, or a module with the same functions for tensors."""
    if kind == "sigmoids":
        return ops.log(ops.maximum(scores, _SMALLEST_PROBABILITY)) - ops.log(
            ops.maximum(1 - scores, _FINEST_GAP)
        )
    if kind == "sigmoid":
        scores = ops.concatenate([1 - scores, scores], axis=1)
    if kind != "logits":
        return ops.log(ops.maximum(scores, _SMALLEST_PROBABILITY))
    return (
        ops.concatenate([ops.zeros_like(scores), scores], axis=1)
        if scores.shape[1] == 1
        else scores
    )


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)

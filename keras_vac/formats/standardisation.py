"""Any usual scaling of pixels, as a mean and a deviation for each channel."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.formats.description import StandardisationRecord

_DECIMALS = 4


@dataclass(frozen=True)
class Standardisation:
    """A model takes (pixels - mean) / deviation, with the channels reversed first if it `is_bgr`.

    A single mean or deviation serves every channel.
    """

    mean: tuple[float, ...] = (0.0,)
    deviation: tuple[float, ...] = (1.0,)
    is_bgr: bool = False

    @classmethod
    def of(cls, prepare: Callable[[np.ndarray], Tensor], channels: int) -> "Standardisation":
        """What a function of a batch in 0-255 does, found by trying it."""
        colours = np.random.default_rng(0).uniform(0, 255, (8, 1, 1, channels))
        prepared = np.asarray(prepare(colours.copy()), float).reshape(len(colours), channels)
        for is_bgr in (False, True):
            pixels = colours[:, 0, 0, ::-1] if is_bgr else colours[:, 0, 0]
            lines = [np.polyfit(prepared[:, one], pixels[:, one], 1) for one in range(channels)]
            deviation, mean = np.transpose(lines)
            if np.allclose(prepared * deviation + mean, pixels, atol=0.01):
                return cls(_shortest(mean), _shortest(deviation), is_bgr)
        raise InputError(
            "This preprocess does more than shift and scale each channel, and cannot be undone. "
            "Describe the old file by a value_range or a keras.applications function."
        )

    @classmethod
    def from_record(cls, record: StandardisationRecord) -> "Standardisation":
        return cls(tuple(record["mean"]), tuple(record["deviation"]), record["is_bgr"])

    def record(self) -> StandardisationRecord:
        return {"mean": self.mean, "deviation": self.deviation, "is_bgr": self.is_bgr}

    @property
    def value_range(self) -> tuple[float, float] | None:
        """Its values for black and for white, if that says it all."""
        if self.is_bgr or len({*self.mean}) > 1 or len({*self.deviation}) > 1:
            return None
        return (0 - self.mean[0]) / self.deviation[0], (255 - self.mean[0]) / self.deviation[0]

    def __call__(self, pixels: Tensor) -> Tensor:
        if self.is_bgr:
            pixels = pixels[..., ::-1]
        return (pixels - np.array(self.mean, np.float32)) / np.array(self.deviation, np.float32)

    def undo(self, inputs: Tensor) -> Tensor:
        if self == Standardisation():
            return inputs
        pixels = inputs * np.array(self.deviation, np.float32) + np.array(self.mean, np.float32)
        return pixels[..., ::-1] if self.is_bgr else pixels

    def __str__(self) -> str:
        if self.value_range:
            black, white = self.value_range
            return f"{black:.4g} to {white:.4g}"
        order = "BGR" if self.is_bgr else "RGB"
        return f"({order} - {_listed(self.mean)}) / {_listed(self.deviation)}"


def _shortest(values: np.ndarray) -> tuple[float, ...]:
    """Without the fit's noise, so that equal channels are equal."""
    rounded = [round(float(value), _DECIMALS) + 0.0 for value in values]  # No minus zero.
    return tuple(rounded[:1] if len(set(rounded)) == 1 else rounded)


def _listed(values: tuple[float, ...]) -> str:
    return "[" + ", ".join(f"{value:.4g}" for value in values) + "]"

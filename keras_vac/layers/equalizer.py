"""PreLayerNorm's idea for any network: give every image the contrast, and the spectrum, of a typical photograph."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.images.framing import PIXEL_RANGE, checked_value_range

# Deviations from an image's mean colour, as shares of white: the median of CIFAR-10's, and the least that is trusted.
_CONTRAST, _FLAT = 0.2, 0.01
# Frequencies are in half cycles a pixel, so 1 is the finest stripe. Each band fades into its neighbours.
_BANDS = np.arange(7) * 0.2
_FINEST_COLOUR = 0.45
# A band's amplitude is divided by these powers of its excess, or of its shortfall. So a large excess more than goes.
_CUT, _LIFT = 1.5, 0.5
_EMPTY_BAND = 0.03


@keras.saving.register_keras_serializable(package="keras_vac")
class Equalizer(keras.layers.Layer):
    """Filters each image by its own spectrum, in training and in serving alike. It has no weights.

    It sets the contrast to a fixed level, turns down each band of frequencies that is louder than in a photograph,
    partly lifts each that is quieter, and drops the finest detail of colour. The mean colour stays.

    Args:
        value_range: Black and white, in the images that it takes and returns. The result is not clipped.
    """

    def __init__(self, value_range: tuple[float, float] = PIXEL_RANGE, **kwargs: Any) -> None:
        super().__init__(
            **{**kwargs, "dtype": "float32"}
        )  # Half precision would drown the quiet bands.
        self.value_range = checked_value_range(value_range)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:] or input_shape[-1] not in (1, 3):
            raise InputError(
                f"Equalizer takes grey or RGB images of one size, channels last, not {tuple(input_shape)}. "
                "Start the model with keras.Input((height, width, 3))."
            )

    def call(self, images: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        black, white = self.value_range
        # Planes, since a product along the last axis is the fastest.
        planes = ops.transpose(
            _times(ops.cast(images, "float32"), _cosines(channels).T), (0, 3, 2, 1)
        )
        spectrum = _times(ops.swapaxes(_times(planes, _cosines(height).T), 2, 3), _cosines(width).T)
        spectrum = ops.reshape(spectrum, (-1, channels, height * width))
        frequencies = np.hypot(
            *np.meshgrid(np.arange(width) / width, np.arange(height) / height)
        ).ravel()
        spectrum = spectrum * _gains(ops.square(spectrum), frequencies, white - black)
        spectrum = ops.reshape(spectrum, (-1, channels, height, width))
        planes = _times(ops.swapaxes(_times(spectrum, _cosines(width)), 2, 3), _cosines(height))
        return _times(ops.transpose(planes, (0, 3, 2, 1)), _cosines(channels))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "value_range": self.value_range}


def _gains(power: Tensor, frequencies: np.ndarray, span: float) -> Tensor:
    """The factor for each entry of (images, channels, frequencies). Channel 0 is grey, and the others are colour."""
    channels, varying = power.shape[1], frequencies > 0
    is_grey = (np.arange(channels) == 0)[:, None]
    bands = (
        np.stack([np.interp(frequencies, _BANDS, peak) for peak in np.eye(len(_BANDS))]) * varying
    )

    means = _times(power, (varying / (len(frequencies) * channels))[:, None])
    variance = ops.sum(means, axis=1, keepdims=True) + (_FLAT * span) ** 2
    to_levels = (
        bands / _photograph(frequencies) / np.maximum(bands.sum(axis=1, keepdims=True), 1e-6)
    )
    expected = channels * np.where(is_grey, 1, 0.1 * np.exp(-(_BANDS**2)))
    excess = ops.log(_times(power, to_levels.T) / (variance * np.float32(expected)) + _EMPTY_BAND)
    correction = _CUT * ops.relu(excess) - np.float32(_LIFT * is_grey) * ops.relu(-excess)
    # The lowest band holds the subject's outline, which only the contrast may change.
    by_band = (
        ops.exp(correction * np.float32(-0.5 * (_BANDS > 0)))
        * (_CONTRAST * span)
        * ops.rsqrt(variance)
    )

    low_pass = np.where(is_grey, 1, np.exp(-np.minimum((frequencies / _FINEST_COLOUR) ** 4, 20)))
    return _times(by_band, bands) * np.float32(low_pass) + np.float32(~varying)


def _photograph(frequencies: np.ndarray) -> np.ndarray:
    """The usual power of grey at each frequency, for a variance of 1. Fitted to CIFAR-10's training images."""
    power = np.exp(-2.4 * frequencies**2) / np.where(frequencies > 0, frequencies, np.inf) ** 2
    return np.where(frequencies > 0, 0.9 * power / (power.mean() or 1), np.inf)


def _cosines(size: int) -> np.ndarray:
    """The orthonormal DCT-II, in which a filter with a mirrored border is one multiplication."""
    steps = np.arange(size)
    return (
        np.cos(math.pi * steps[:, None] * (steps + 0.5) / size)
        * np.sqrt(np.where(steps, 2, 1) / size)[:, None]
    )


def _times(tensor: Tensor, matrix: np.ndarray) -> Tensor:
    product = ops.matmul(ops.reshape(tensor, (-1, len(matrix))), matrix.astype(np.float32))
    return ops.reshape(product, (-1, *tensor.shape[1:-1], matrix.shape[1]))

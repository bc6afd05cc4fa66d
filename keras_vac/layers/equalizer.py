"""PreLayerNorm's idea for any network.

It gives every image the contrast, and the spectrum, of a typical photograph.
"""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import JsonObject, Tensor
from keras_vac.images.framing import PIXEL_RANGE, checked_value_range

# A contrast is the deviation from an image's mean colour, as a share of white.
_TARGET_CONTRAST = 0.2  # The median of CIFAR-10's.
_MIN_CONTRAST = 0.01  # The least that is trusted.
# Frequencies are in half cycles a pixel, so 1 is the finest stripe.
_BAND_CENTRES = np.arange(7) * 0.2
_COLOUR_CUTOFF = 0.45
# A band's amplitude is divided by these powers of its excess, or of its shortfall. So a large
# excess is more than removed.
_CUT_EXPONENT = 1.5
_LIFT_EXPONENT = 0.5
# Added to a band's relative power, so that an empty band has a logarithm.
_POWER_FLOOR = 0.03


@keras.saving.register_keras_serializable(package="keras_vac")
class Equalizer(keras.layers.Layer):
    """Filters each image by its own spectrum, in training and in serving alike. It has no weights.

    It sets the contrast to a fixed level, turns down each band of frequencies that is louder than
    in a photograph, partly lifts each that is quieter, and drops the finest detail of colour. The
    mean colour stays.

    Args:
        value_range: Black and white, in the images that it takes and returns. The result is not
            clipped.
    """

    def __init__(self, value_range: tuple[float, float] = PIXEL_RANGE, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"  # Half precision would drown the quiet bands.
        super().__init__(**kwargs)
        self.value_range = checked_value_range(value_range)

    def build(self, input_shape: tuple[int | None, ...]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:] or input_shape[-1] not in (1, 3):
            raise InputError(
                "Equalizer takes grey or RGB images of one size, channels last, "
                f"not {tuple(input_shape)}. Start the model with keras.Input((height, width, 3))."
            )

    def call(self, images: Tensor) -> Tensor:
        _, height, width, channels = images.shape
        black, white = self.value_range
        spectrum = _dct(ops.cast(images, "float32"))
        spectrum = ops.reshape(spectrum, (-1, channels, height * width))
        gains = _gains(ops.square(spectrum), _frequencies(height, width), span=white - black)
        spectrum = ops.reshape(spectrum * gains, (-1, channels, height, width))
        return _inverse_dct(spectrum)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> JsonObject:
        return super().get_config() | {"value_range": self.value_range}


def _gains(power: Tensor, frequencies: np.ndarray, span: float) -> Tensor:
    """The factor for each entry of (images, channels, frequencies).

    Channel 0 is grey, and the others are colour. `span` is white less black.
    """
    is_grey = np.arange(power.shape[1])[:, None] == 0
    bands = _band_weights(frequencies)
    variance = _variance(power, frequencies) + (_MIN_CONTRAST * span) ** 2
    excess = _log_excess(power, frequencies, bands, variance, is_grey)

    cut = _CUT_EXPONENT * ops.relu(excess)
    lift = np.float32(_LIFT_EXPONENT * is_grey) * ops.relu(-excess)
    # The lowest band holds the subject's outline, which only the contrast may change.
    is_corrected = _BAND_CENTRES > 0
    # Halved, because an amplitude is the root of a power.
    correction = ops.exp((cut - lift) * np.float32(-0.5 * is_corrected))
    band_gains = correction * (_TARGET_CONTRAST * span) * ops.rsqrt(variance)

    attenuation = np.minimum((frequencies / _COLOUR_CUTOFF) ** 4, 20)
    low_pass = np.where(is_grey, 1, np.exp(-attenuation))
    gains = _matmul(band_gains, bands) * np.float32(low_pass)
    # The mean colour is in no band, and gets a gain of 1.
    return gains + np.float32(frequencies == 0)


def _band_weights(frequencies: np.ndarray) -> np.ndarray:
    """(bands, frequencies). Each band fades into its neighbours, and none holds the mean."""
    peaks = np.eye(len(_BAND_CENTRES))
    weights = np.stack([np.interp(frequencies, _BAND_CENTRES, peak) for peak in peaks])
    return weights * (frequencies > 0)


def _variance(power: Tensor, frequencies: np.ndarray) -> Tensor:
    """Of each image about its mean colour, as (images, 1, 1)."""
    channels = power.shape[1]
    weights = (frequencies > 0) / (len(frequencies) * channels)
    by_channel = _matmul(power, weights[:, None])
    return ops.sum(by_channel, axis=1, keepdims=True)


def _log_excess(
    power: Tensor, frequencies: np.ndarray, bands: np.ndarray, variance: Tensor, is_grey: np.ndarray
) -> Tensor:
    """The log of each band's power over its power in a photograph of the same variance."""
    band_sizes = np.maximum(bands.sum(axis=1, keepdims=True), 1e-6)
    weights = bands / _typical_power(frequencies) / band_sizes
    band_power = _matmul(power, weights.T)

    colour_share = 0.1 * np.exp(-(_BAND_CENTRES**2))
    channels = power.shape[1]
    expected = channels * np.where(is_grey, 1, colour_share)
    return ops.log(band_power / (variance * np.float32(expected)) + _POWER_FLOOR)


def _typical_power(frequencies: np.ndarray) -> np.ndarray:
    """The usual power of grey at each frequency, for a variance of 1.

    It was fitted to CIFAR-10's training images.
    """
    is_varying = frequencies > 0
    power = np.exp(-2.4 * frequencies**2) / np.where(is_varying, frequencies, np.inf) ** 2
    mean_power = power.mean() or 1  # It is 0 for an image of one pixel.
    return np.where(is_varying, 0.9 * power / mean_power, np.inf)


def _frequencies(height: int, width: int) -> np.ndarray:
    """Of each entry of a flattened spectrum."""
    horizontal, vertical = np.meshgrid(np.arange(width) / width, np.arange(height) / height)
    return np.hypot(horizontal, vertical).ravel()


def _dct(images: Tensor) -> Tensor:
    """Transform the three axes of each image, giving (images, channels, height, width).

    Each axis is moved to the end in turn, since a product along the last axis is the fastest.
    """
    _, height, width, channels = images.shape
    x = _matmul(images, _dct_matrix(channels).T)
    x = ops.transpose(x, (0, 3, 2, 1))
    x = _matmul(x, _dct_matrix(height).T)
    x = ops.swapaxes(x, 2, 3)
    return _matmul(x, _dct_matrix(width).T)


def _inverse_dct(spectrum: Tensor) -> Tensor:
    _, channels, height, width = spectrum.shape
    x = _matmul(spectrum, _dct_matrix(width))
    x = ops.swapaxes(x, 2, 3)
    x = _matmul(x, _dct_matrix(height))
    x = ops.transpose(x, (0, 3, 2, 1))
    return _matmul(x, _dct_matrix(channels))


def _dct_matrix(size: int) -> np.ndarray:
    """The orthonormal DCT-II, in which a filter with a mirrored border is one multiplication."""
    steps = np.arange(size)
    cosines = np.cos(math.pi * steps[:, None] * (steps + 0.5) / size)
    scales = np.sqrt(np.where(steps == 0, 1, 2) / size)
    return cosines * scales[:, None]


def _matmul(tensor: Tensor, matrix: np.ndarray) -> Tensor:
    """Multiply the last axis by `matrix`, as one product of two matrices."""
    inputs, outputs = matrix.shape
    rows = ops.reshape(tensor, (-1, inputs))
    product = ops.matmul(rows, matrix.astype(np.float32))
    return ops.reshape(product, (-1, *tensor.shape[1:-1], outputs))

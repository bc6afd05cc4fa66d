"""Two kinds of convolution that Keras lacks.

They are CBS's smoothing (Sinha et al., 2020), and one with standardised kernels.
"""

from typing import Any

import keras
from keras import ops

from keras_vac._utils.types import Tensor


@keras.saving.register_keras_serializable(package="keras_vac")
class Smoothing(keras.layers.Layer):
    """A normalised 3×3 Gaussian over each channel, padded with zeros.

    `sigma` starts at 1. It is a weight that is not trained, so it is set without retracing and is
    saved with the model.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.sigma = self.add_weight(
            shape=(), initializer="ones", trainable=False, autocast=False, name="sigma"
        )

    def call(self, features: Tensor) -> Tensor:
        # The softmax of -x² / 2σ² at x = -1, 0 and 1 is a Gaussian that sums to 1.
        taps = ops.softmax(ops.array([-0.5, 0.0, -0.5]) / ops.square(self.sigma))
        gaussian = ops.outer(taps, taps)
        channels = features.shape[-1]
        kernel = ops.tile(gaussian[:, :, None, None], (1, 1, channels, 1))
        kernel = ops.cast(kernel, features.dtype)
        return ops.depthwise_conv(features, kernel, padding="same")

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape


@keras.saving.register_keras_serializable(package="keras_vac")
class StandardisedConv2D(keras.layers.Conv2D):
    """A `Conv2D` whose filters are each shifted and scaled to mean 0 and variance 1 before use."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        kernel = ops.cast(kernel, "float32")  # The epsilon is zero in float16.
        mean, variance = ops.moments(kernel, axes=(0, 1, 2), keepdims=True)
        kernel = (kernel - mean) * ops.rsqrt(variance + 1e-8)
        kernel = ops.cast(kernel, self.compute_dtype)
        return super().convolution_op(inputs, kernel)

"""Weight standardisation (Qiao et al., 2019), which the Hybrid-ViT's ResNet uses."""

import keras
from keras import ops

from keras_vac.layers.tiles import Tensor


@keras.saving.register_keras_serializable(package="keras_vac")
class StandardisedConv2D(keras.layers.Conv2D):
    """A `Conv2D` whose filters are each shifted and scaled to mean 0 and variance 1 before use."""

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        kernel = ops.cast(kernel, "float32")  # the epsilon is zero in float16
        mean, variance = ops.moments(kernel, axes=(0, 1, 2), keepdims=True)
        kernel = (kernel - mean) * ops.rsqrt(variance + 1e-8)
        return super().convolution_op(inputs, ops.cast(kernel, self.compute_dtype))

"""Batch normalisation as one operation. Keras's passes over the maps a dozen times."""

import keras
import tensorflow as tf
from keras.layers import BatchNormalization

_LEAST_EPSILON = 1e-5  # The operation raises a smaller one.
_POLICIES = ("float32", "mixed_bfloat16")


def suits(layer: keras.Layer) -> bool:
    if type(layer) is not BatchNormalization:
        return False
    is_plain = not layer.synchronized and not getattr(layer, "renorm", False)
    has_a_kernel = layer.dtype_policy.name in _POLICIES
    return is_plain and has_a_kernel and layer.axis in (-1, 3) and layer.epsilon >= _LEAST_EPSILON


def call(
    layer: BatchNormalization,
    inputs: tf.Tensor,
    training: bool | None = None,
    mask: tf.Tensor | None = None,
) -> tf.Tensor:
    if not (training and layer.trainable) or mask is not None or len(inputs.shape) != 4:
        return BatchNormalization.call(layer, inputs, training=training, mask=mask)

    channels = inputs.shape[-1]
    scale = layer.gamma.value if layer.scale else tf.ones(channels)
    offset = layer.beta.value if layer.center else tf.zeros(channels)
    outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(
        tf.cast(inputs, layer.compute_dtype), scale, offset, epsilon=layer.epsilon
    )
    count = tf.cast(tf.size(inputs) // channels, tf.float32)
    variance = unbiased_variance * (count - 1) / count
    for moving, latest in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + latest * (1 - layer.momentum))
    return outputs

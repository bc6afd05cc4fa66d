"""Tracing a transformer's stock layers in the forms that runtimes on devices know."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import keras
import tensorflow as tf

from keras_vac.models.inspection import all_layers, watching


def in_plain_forms(model: keras.Model) -> AbstractContextManager[None]:
    layers = all_layers(model)
    norms = [layer for layer in layers if type(layer) is keras.layers.LayerNormalization]
    return watching(norms, _normalised)


def _normalised(
    layer: keras.Layer, inputs: tf.Tensor, proceed: Callable[[], tf.Tensor]
) -> tf.Tensor:
    """Step by step as ONNX Runtime looks for it, to put its own kernel there."""
    is_on_last_axis = list(layer.axis) in ([-1], [inputs.shape.rank - 1])
    if not (is_on_last_axis and layer.center and layer.scale) or layer.rms_scaling:
        return proceed()
    centred = inputs - tf.reduce_mean(inputs, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.pow(centred, 2.0), axis=-1, keepdims=True)
    return centred / tf.sqrt(variance + layer.epsilon) * layer.gamma + layer.beta

"""Tracing stock layers in the forms that runtimes on devices know."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import keras
import tensorflow as tf

from keras_vac.models.inspection import all_layers, watching


@contextmanager
def in_plain_forms(model: keras.Model) -> Iterator[None]:
    inner = all_layers(model)
    norms = [layer for layer in inner if type(layer) is keras.layers.LayerNormalization]
    resizings = [layer for layer in inner if type(layer) is keras.layers.Resizing]
    with watching(norms, _normalised), watching(resizings, _resized):
        yield


def _resized(layer: keras.Layer, inputs: tf.Tensor, proceed: Callable[[], tf.Tensor]) -> tf.Tensor:
    """KerasHub's is bicubic, which LiteRT lacks, even where it has nothing to do."""
    if tf.is_tensor(inputs) and tuple(inputs.shape[1:3]) == (layer.height, layer.width):
        return tf.cast(inputs, layer.compute_dtype)
    return proceed()


def _normalised(
    layer: keras.Layer, inputs: tf.Tensor, proceed: Callable[[], tf.Tensor]
) -> tf.Tensor:
    """Step by step as ONNX Runtime looks for it, to put its own kernel there."""
    is_on_last_axis = list(layer.axis) in ([-1], [inputs.shape.rank - 1])
    is_whole = layer.center and layer.scale and not layer.rms_scaling
    if not (is_on_last_axis and is_whole and inputs.shape[1:].is_fully_defined()):
        return proceed()
    # With three axes, tf2onnx would turn each mean into a pooling.
    rows = tf.reshape(inputs, (-1, inputs.shape[-1])) if inputs.shape.rank == 3 else inputs
    centred = rows - tf.reduce_mean(rows, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.pow(centred, 2.0), axis=-1, keepdims=True)
    outputs = centred / tf.sqrt(variance + layer.epsilon) * layer.gamma + layer.beta
    if inputs.shape.rank != 3:
        return outputs
    return tf.reshape(outputs, (-1, *inputs.shape[1:]))

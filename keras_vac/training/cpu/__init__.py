"""Faster ways to the same numbers, for the layers that take most of a training step on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import keras

from keras_vac._utils.types import Tensor
from keras_vac.models.inspection import all_layers
from keras_vac.training.cpu import fused_norm, small_maps, winograd


@contextmanager
def with_fast_layers(model: keras.Model) -> Iterator[None]:
    """It acts on whatever TensorFlow traces while it lasts."""
    with ExitStack() as stack:
        for layer in all_layers(model):
            if _is_plain_convolution(layer):
                stack.enter_context(_overridden(layer, "convolution_op", partial(_convolve, layer)))
            if fused_norm.suits(layer):
                stack.enter_context(_overridden(layer, "call", partial(fused_norm.call, layer)))
        yield


@contextmanager
def _overridden(layer: keras.Layer, method: str, replacement: object) -> Iterator[None]:
    vars(layer)[method] = replacement
    try:
        yield
    finally:
        del vars(layer)[method]


def _is_plain_convolution(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.Conv2D:
        return False
    has_unit_steps = layer.strides == (1, 1) and layer.dilation_rate == (1, 1)
    is_dense = layer.groups == 1 and layer.data_format == "channels_last"
    return has_unit_steps and is_dense and layer.padding == "same" and min(layer.kernel_size) > 1


def _convolve(layer: keras.layers.Conv2D, inputs: Tensor, kernel: Tensor) -> Tensor:
    is_size_known = None not in inputs.shape[1:]
    if is_size_known and winograd.suits(inputs, kernel):
        return winograd.convolve(inputs, kernel)
    if is_size_known and small_maps.suits(inputs, kernel):
        return small_maps.convolve(inputs, kernel)
    return keras.layers.Conv2D.convolution_op(layer, inputs, kernel)

"""Training convolutions on maps that are no larger than their kernels, on a CPU.

TensorFlow has no fast kernel for their gradients. In a ResNet at 64 px, three such layers take nine
tenths of a step. As matrix products they give the same numbers at the usual speed.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import keras
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.models.inspection import all_layers


@contextmanager
def small_maps_as_products(model: keras.Model) -> Iterator[None]:
    """It acts on whatever is traced while it lasts."""
    convolutions = [layer for layer in all_layers(model) if _is_plain_convolution(layer)]
    try:
        for layer in convolutions:
            vars(layer)["convolution_op"] = partial(_convolve, layer)
        yield
    finally:
        for layer in convolutions:
            del vars(layer)["convolution_op"]


def _is_plain_convolution(layer: keras.Layer) -> bool:
    if type(layer) is not keras.layers.Conv2D:
        return False
    has_unit_steps = layer.strides == (1, 1) and layer.dilation_rate == (1, 1)
    is_dense = layer.groups == 1 and layer.data_format == "channels_last"
    return has_unit_steps and is_dense and layer.padding == "same" and min(layer.kernel_size) > 1


def _convolve(layer: keras.layers.Conv2D, inputs: Tensor, kernel: Tensor) -> Tensor:
    _, height, width, _ = inputs.shape
    kernel_height, kernel_width = layer.kernel_size
    if None in (height, width) or height > kernel_height or width > kernel_width:
        return keras.layers.Conv2D.convolution_op(layer, inputs, kernel)

    rows = ((kernel_height - 1) // 2, kernel_height // 2)
    columns = ((kernel_width - 1) // 2, kernel_width // 2)
    padded = ops.pad(inputs, ((0, 0), rows, columns, (0, 0)))
    shifts = []
    for top in range(kernel_height):
        for left in range(kernel_width):
            shifts.append(padded[:, top : top + height, left : left + width])
    windows = ops.concatenate(shifts, axis=-1)
    window_size = windows.shape[-1]
    products = ops.matmul(
        ops.reshape(windows, (-1, window_size)), ops.reshape(kernel, (window_size, -1))
    )
    return ops.reshape(products, (-1, height, width, layer.filters))

"""A convolution on a map that is no larger than its kernel, as one matrix product.

TensorFlow has no fast kernel for its gradients. In a ResNet at 64 px, three such layers would take
nine tenths of a step.
"""

from keras import ops

from keras_vac._utils.types import Tensor


def suits(inputs: Tensor, kernel: Tensor) -> bool:
    _, height, width, _ = inputs.shape
    return height <= kernel.shape[0] and width <= kernel.shape[1]


def convolve(inputs: Tensor, kernel: Tensor) -> Tensor:
    """With steps of one, and "same" padding."""
    _, height, width, _ = inputs.shape
    kernel_height, kernel_width, _, filters = kernel.shape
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
    return ops.reshape(products, (-1, height, width, filters))

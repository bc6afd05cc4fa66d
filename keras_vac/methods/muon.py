"""Muon (Jordan et al., 2024) for convolutions.

Keras's own leaves every kernel of more than two axes to AdamW.
"""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from keras_vac._utils.types import JsonObject, Tensor

_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.999
_EPSILON = 1e-7
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # As published.
_NEWTON_SCHULZ_STEPS = 3  # They trained as well as the usual five.
# The size of a typical AdamW step, so that one rate suits both kinds of weight (Liu et al., 2025).
_STEP_SIZE = 0.2


@keras.saving.register_keras_serializable(package="keras_vac")
class Muon(keras.optimizers.Optimizer):
    """Moves each convolution's kernel about equally in all the directions of its momentum. Other
    weights follow Adam.

    Args:
        learning_rate: A number or a schedule.
        kernel_decay: Weight decay as in AdamW, for the kernels alone.
    """

    def __init__(
        self,
        learning_rate: float | LearningRateSchedule = 0.02,
        kernel_decay: float = 0.05,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.kernel_decay = kernel_decay

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.place_of = places_among(variables)
        self.means = self.add_optimizer_variables(variables, "mean")
        self.squares = [self._add_square(variable) for variable in variables]

    def _add_square(self, variable: keras.Variable) -> keras.Variable | None:
        """Adam's second moment, which a kernel has no use for."""
        if _is_kernel(variable):
            return None
        return self.add_variable_from_reference(variable, "square")

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        index = self.place_of(variable)
        gradient = ops.cast(gradient, variable.dtype)
        mean = _moving_average(self.means[index], gradient, _MOMENTUM)
        self.assign(self.means[index], mean)
        if self.squares[index] is None:
            step = self._muon_step(gradient, mean, variable)
        else:
            square = _moving_average(self.squares[index], ops.square(gradient), _SQUARES_MOMENTUM)
            self.assign(self.squares[index], square)
            step = self._adam_step(mean, square, variable)
        learning_rate = ops.cast(learning_rate, variable.dtype)
        self.assign_sub(variable, learning_rate * step)

    def _muon_step(self, gradient: Tensor, mean: Tensor, kernel: keras.Variable) -> Tensor:
        nesterov_mean = _moving_average(mean, gradient, _MOMENTUM)
        matrix = ops.reshape(nesterov_mean, (-1, kernel.shape[-1]))
        direction = ops.reshape(orthogonalised(matrix), kernel.shape)
        scale = _STEP_SIZE * math.sqrt(max(matrix.shape))
        return direction * scale + self.kernel_decay * kernel

    def _adam_step(self, mean: Tensor, square: Tensor, variable: keras.Variable) -> Tensor:
        count = ops.cast(self.iterations + 1, variable.dtype)
        bias_correction = ops.sqrt(1 - _SQUARES_MOMENTUM**count) / (1 - _MOMENTUM**count)
        return bias_correction * mean / (ops.sqrt(square) + _EPSILON)

    def get_config(self) -> JsonObject:
        return super().get_config() | {"kernel_decay": self.kernel_decay}


def places_among(variables: list[keras.Variable]) -> Callable[[object], int]:
    """A function from what `update_step` is given to its index in `variables`.

    That is the variable or, on TensorFlow, its value or one replica's copy of that.
    """
    index_by_id = {}
    for index, variable in enumerate(variables):
        index_by_id[id(variable)] = index
        if keras.backend.backend() == "tensorflow":
            index_by_id[id(variable.value)] = index
            for replica_copy in getattr(variable.value, "values", ()):
                index_by_id[id(replica_copy)] = index
    return lambda variable: index_by_id[id(variable)]


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed towards 1.

    The steps run on its Gram matrix, which is far smaller.
    """
    rows, columns = matrix.shape
    if rows < columns:
        return ops.transpose(orthogonalised(ops.transpose(matrix)))
    identity = np.eye(columns, dtype=np.float32)
    squared_norm = ops.sum(ops.square(matrix)) + 1e-20
    gram = ops.matmul(ops.transpose(matrix), matrix) / squared_norm
    product = identity * ops.rsqrt(squared_norm)
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for _ in range(_NEWTON_SCHULZ_STEPS):
        factor = a * identity + b * gram + c * ops.matmul(gram, gram)
        gram = ops.matmul(factor, ops.matmul(gram, factor))
        product = ops.matmul(product, factor)
    return ops.matmul(matrix, product)


def _is_kernel(variable: keras.Variable) -> bool:
    """A depthwise kernel has no channels to spread its step over."""
    return len(variable.shape) == 4 and variable.shape[-1] > 1


def _moving_average(past: Tensor, latest: Tensor, momentum: float) -> Tensor:
    return momentum * past + (1 - momentum) * latest

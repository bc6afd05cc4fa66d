"""Muon (Jordan et al., 2024) for convolutions. Keras's own leaves every kernel of more than two axes to AdamW."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from keras import ops

_MOMENTUM, _SQUARES_MOMENTUM, _EPSILON = 0.9, 0.999, 1e-7
# The published Newton-Schulz polynomial. Three steps trained as well as the usual five.
_POLYNOMIAL, _STEPS = (3.4445, -4.7750, 2.0315), 3
# The size of a typical AdamW step, so that one rate suits both kinds of weight (Liu et al., 2025).
_STEP_SIZE = 0.2


@keras.saving.register_keras_serializable(package="keras_vac")
class Muon(keras.optimizers.Optimizer):
    """Moves each convolution's kernel about equally in all the directions of its momentum. Other weights follow Adam.

    Args:
        learning_rate: A number or a schedule.
        kernel_decay: Weight decay as in AdamW, for the kernels alone.
    """

    def __init__(
        self, learning_rate: Any = 0.02, kernel_decay: float = 0.05, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.kernel_decay = kernel_decay

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.place_of = places_among(variables)
        self.means = self.add_optimizer_variables(variables, "mean")
        self.squares = [
            None if _is_kernel(one) else self.add_variable_from_reference(one, "square")
            for one in variables
        ]

    def update_step(self, gradient: Any, variable: keras.Variable, learning_rate: Any) -> None:
        index, gradient = self.place_of(variable), ops.cast(gradient, variable.dtype)
        mean = _averaged(self.means[index], gradient, _MOMENTUM)
        self.assign(self.means[index], mean)
        if (squares := self.squares[index]) is None:
            ahead = ops.reshape(
                _averaged(mean, gradient, _MOMENTUM), (-1, variable.shape[-1])
            )  # Nesterov's
            step = ops.reshape(orthogonalised(ahead), variable.shape) * (
                _STEP_SIZE * math.sqrt(max(ahead.shape))
            )
            step += self.kernel_decay * variable
        else:
            square = _averaged(squares, ops.square(gradient), _SQUARES_MOMENTUM)
            self.assign(squares, square)
            count = ops.cast(self.iterations + 1, variable.dtype)
            unbiased = ops.sqrt(1 - _SQUARES_MOMENTUM**count) / (1 - _MOMENTUM**count)
            step = unbiased * mean / (ops.sqrt(square) + _EPSILON)
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * step)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel_decay": self.kernel_decay}


def places_among(variables: list[keras.Variable]) -> Callable[[Any], int]:
    """Finds what `update_step` is given: the variable, or on TensorFlow its value or one replica's copy of that."""
    values = [one.value for one in variables] if keras.backend.backend() == "tensorflow" else []
    places = {
        id(form): place
        for place, value in enumerate(values)
        for form in (value, *getattr(value, "values", ()))
    }
    places |= {id(one): place for place, one in enumerate(variables)}
    return lambda variable: places[id(variable)]


def orthogonalised(matrix: Any) -> Any:
    """`matrix` with its singular values pushed towards 1. The steps run on its Gram matrix, which is far smaller."""
    if matrix.shape[0] < matrix.shape[1]:
        return ops.transpose(orthogonalised(ops.transpose(matrix)))
    gram = ops.matmul(ops.transpose(matrix), matrix)
    identity, size = np.eye(matrix.shape[1], dtype=np.float32), ops.sum(ops.square(matrix)) + 1e-20
    gram, product = gram / size, identity * ops.rsqrt(size)
    for _ in range(_STEPS):
        factor = (
            _POLYNOMIAL[0] * identity
            + _POLYNOMIAL[1] * gram
            + _POLYNOMIAL[2] * ops.matmul(gram, gram)
        )
        gram, product = ops.matmul(factor, ops.matmul(gram, factor)), ops.matmul(product, factor)
    return ops.matmul(matrix, product)


def _is_kernel(variable: keras.Variable) -> bool:
    """A depthwise kernel has no channels to spread its step over."""
    return len(variable.shape) == 4 and variable.shape[-1] > 1


def _averaged(past: Any, latest: Any, momentum: float) -> Any:
    return momentum * past + (1 - momentum) * latest

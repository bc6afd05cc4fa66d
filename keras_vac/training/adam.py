"""Adam, whose step is one TensorFlow operation. Keras's passes ten times over each weight."""

import keras
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.methods.muon import places_among

_MOMENTUM = 0.9
_EPSILON = 1e-8


class Adam(keras.optimizers.Optimizer):
    """Given a `weight_decay`, it is Keras's `AdamW`, with the same variables in the same order."""

    squares_momentum = 0.999

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.place_of = places_among(variables)
        self.build_rates(variables)
        self.means, self.squares = self.add_optimizer_variables(variables, ["mean", "square"])

    def build_rates(self, variables: list[keras.Variable]) -> None:
        """For a subclass whose rates need variables."""

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        index = self.place_of(variable)
        gradient = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        count = ops.cast(self.iterations + 1, variable.dtype)
        unbiased = ops.sqrt(1 - self.squares_momentum**count) / (1 - _MOMENTUM**count)
        rate = ops.cast(learning_rate, variable.dtype) * unbiased
        if keras.backend.backend() == "tensorflow":
            self._fused_step(variable, index, gradient, rate)
            return
        mean = self.means[index] + (1 - _MOMENTUM) * (gradient - self.means[index])
        square_gap = ops.square(gradient) - self.squares[index]
        square = self.squares[index] + (1 - self.squares_momentum) * square_gap
        self.assign(self.means[index], mean)
        self.assign(self.squares[index], square)
        self.assign_sub(variable, rate * mean / (ops.sqrt(square) + _EPSILON))

    def _fused_step(self, variable: Tensor, index: int, gradient: Tensor, rate: Tensor) -> None:
        import tensorflow as tf

        tf.raw_ops.ResourceApplyAdam(
            var=variable.handle,
            m=self.means[index].value.handle,
            v=self.squares[index].value.handle,
            beta1_power=0.0,  # The rate is corrected for the bias already.
            beta2_power=0.0,
            lr=rate,
            beta1=_MOMENTUM,
            beta2=self.squares_momentum,
            epsilon=_EPSILON,
            grad=gradient,
        )

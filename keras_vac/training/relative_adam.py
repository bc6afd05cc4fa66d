"""Adam with steps in proportion to each weight's size, for a model of unknown scales."""

import keras
import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.methods.muon import places_among

_MOMENTUM = 0.9
_SQUARES_MOMENTUM = 0.99
_EPSILON = 1e-8
_LARGEST_GRADIENT = 1.0
_LEAST_SIZE = 0.02  # Or a bias that starts at zero would stay there.


class RelativeAdam(keras.optimizers.Optimizer):
    """A step moves a weight by about `peak × schedule(step)` of its tensor's first RMS.

    `peak` is a variable, so a trial can change it without tracing the step again, and a checkpoint
    keeps it. A trial also raises `floor`, the schedule's least value, to 1.
    """

    def __init__(
        self, schedule: keras.optimizers.schedules.LearningRateSchedule, peak: float, decay: float
    ) -> None:
        super().__init__(
            learning_rate=schedule, global_clipnorm=_LARGEST_GRADIENT, name="relative_adam"
        )
        self.decay = decay
        self._first_peak = peak

    def build(self, variables: list[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self.place_of = places_among(variables)
        self.sizes = [_size_of(variable) for variable in variables]
        self.peak = self.add_variable(
            (), keras.initializers.Constant(self._first_peak), "float32", name="peak"
        )
        self.floor = self.add_variable((), "zeros", "float32", name="floor")
        self.means, self.squares = self.add_optimizer_variables(variables, ["mean", "square"])

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        index = self.place_of(variable)
        gradient = ops.cast(ops.convert_to_tensor(gradient, sparse=False), variable.dtype)
        share = ops.cast(ops.maximum(learning_rate, self.floor) * self.peak, variable.dtype)
        count = ops.cast(self.iterations + 1, variable.dtype)
        unbiased = ops.sqrt(1 - _SQUARES_MOMENTUM**count) / (1 - _MOMENTUM**count)
        rate = share * self.sizes[index] * unbiased
        if self.decay and len(variable.shape) > 1:
            self.assign_sub(variable, share * self.decay * variable)
        if keras.backend.backend() == "tensorflow":
            _fused_step(variable, self.means[index], self.squares[index], gradient, rate)
            return
        mean = _MOMENTUM * self.means[index] + (1 - _MOMENTUM) * gradient
        square = _SQUARES_MOMENTUM * self.squares[index] + (1 - _SQUARES_MOMENTUM) * ops.square(
            gradient
        )
        self.assign(self.means[index], mean)
        self.assign(self.squares[index], square)
        self.assign_sub(variable, rate * mean / (ops.sqrt(square) + _EPSILON))


def _fused_step(
    variable: Tensor, mean: keras.Variable, square: keras.Variable, gradient: Tensor, rate: Tensor
) -> None:
    """The same arithmetic in one operation, which passes over the weights far less often."""
    import tensorflow as tf

    tf.raw_ops.ResourceApplyAdam(
        var=variable.handle,
        m=mean.value.handle,
        v=square.value.handle,
        beta1_power=0.0,  # The rate is corrected for the bias already.
        beta2_power=0.0,
        lr=rate,
        beta1=_MOMENTUM,
        beta2=_SQUARES_MOMENTUM,
        epsilon=_EPSILON,
        grad=gradient,
    )


def _size_of(variable: keras.Variable) -> float:
    size = float(np.sqrt(np.mean(np.square(variable.numpy()))))
    if len(variable.shape) > 1 and size > 0:
        return size
    return max(size, _LEAST_SIZE)

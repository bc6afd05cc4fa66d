"""Adam with steps in proportion to each weight's size, for a model of unknown scales."""

import keras
import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.training.adam import Adam

_LARGEST_GRADIENT = 1.0
_LEAST_SIZE = 0.02  # Or a bias that starts at zero would stay there.


class RelativeAdam(Adam):
    """A step moves a weight by about `peak × schedule(step)` of its tensor's first RMS.

    `peak` is a variable, so a trial can change it without tracing the step again, and a checkpoint
    keeps it. A trial also raises `floor`, the schedule's least value, to 1.
    """

    squares_momentum = 0.99

    def __init__(
        self, schedule: keras.optimizers.schedules.LearningRateSchedule, peak: float, decay: float
    ) -> None:
        super().__init__(
            learning_rate=schedule, global_clipnorm=_LARGEST_GRADIENT, name="relative_adam"
        )
        self.decay = decay
        self._first_peak = peak

    def build_rates(self, variables: list[keras.Variable]) -> None:
        self.sizes = [_size_of(variable) for variable in variables]
        self.peak = self.add_variable(
            (), keras.initializers.Constant(self._first_peak), "float32", name="peak"
        )
        self.floor = self.add_variable((), "zeros", "float32", name="floor")

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        share = ops.cast(ops.maximum(learning_rate, self.floor) * self.peak, variable.dtype)
        if self.decay and len(variable.shape) > 1:
            self.assign_sub(variable, share * self.decay * variable)
        super().update_step(gradient, variable, share * self.sizes[self.place_of(variable)])


def _size_of(variable: keras.Variable) -> float:
    size = float(np.sqrt(np.mean(np.square(variable.numpy()))))
    if len(variable.shape) > 1 and size > 0:
        return size
    return max(size, _LEAST_SIZE)

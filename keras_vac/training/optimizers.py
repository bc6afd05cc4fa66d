"""The optimizer and its learning rate."""

import math
from dataclasses import replace

import keras
from keras import ops
from keras.optimizers.schedules import LearningRateSchedule

from keras_vac._utils.types import Tensor
from keras_vac.methods.muon import Muon, places_among
from keras_vac.records.settings import Settings
from keras_vac.training.adam import Adam
from keras_vac.training.relative_adam import RelativeAdam

_MOMENTUM = 0.9


class TorchSGD(keras.optimizers.Optimizer):
    """SGD as PyTorch defines it, so that published settings carry over.

    Weight decay is part of the gradient and so passes through momentum, which makes it ten times
    as strong as Keras's. The rate multiplies the velocity, so a change of rate acts at once.
    """

    def __init__(
        self, learning_rate: LearningRateSchedule, momentum: float, nesterov: bool, decay: float
    ) -> None:
        super().__init__(learning_rate=learning_rate, name="torch_sgd")
        self.momentum = momentum
        self.nesterov = nesterov
        self.decay = decay

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.place_of = places_among(variables)
            self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(
        self, gradient: Tensor, variable: keras.Variable, learning_rate: Tensor
    ) -> None:
        velocity = self.velocities[self.place_of(variable)]
        gradient = ops.cast(gradient, variable.dtype) + self.decay * variable
        moved = self.momentum * velocity + gradient
        self.assign(velocity, moved)
        step = moved
        if self.nesterov:
            step = gradient + self.momentum * moved
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * step)


class SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step if any replica overflows. Keras asks only the first of them."""

    def check_finite(self, grads: list[Tensor]) -> Tensor:
        finite = super().check_finite(grads)
        if keras.backend.backend() != "tensorflow":
            return finite
        import tensorflow as tf

        overflowed = tf.cast(~finite, tf.float32)
        return tf.distribute.get_replica_context().all_reduce("SUM", overflowed) == 0


class LearningRate(LearningRateSchedule):
    """Rises linearly in the warm-up. It then falls tenfold at each cut, or else as a cosine."""

    def __init__(self, settings: Settings, steps_per_epoch: int) -> None:
        self.peak = settings.learning_rate
        self.steps = settings.epochs * steps_per_epoch
        self.warmup = round(settings.warmup * self.steps)
        self.cuts = [round(share * self.steps) for share in settings.rate_cuts]

    def __call__(self, step: Tensor) -> Tensor:
        step = ops.cast(step, "float32")
        rising = (step + 1) / (self.warmup + 1)
        return self.peak * ops.where(step < self.warmup, rising, self._falling(step))

    def _falling(self, step: Tensor) -> Tensor:
        if self.cuts:
            cuts_passed = sum(ops.cast(step >= cut, "float32") for cut in self.cuts)
            return 0.1**cuts_passed
        angle = math.pi * (step - self.warmup) / max(self.steps - self.warmup, 1)
        return (1 + ops.cos(angle)) / 2


def make_optimizer(
    settings: Settings, steps_per_epoch: int, model: keras.Model
) -> keras.optimizers.Optimizer:
    if settings.optimizer == "relative":
        shape = LearningRate(replace(settings, learning_rate=1.0), steps_per_epoch)
        peak = settings.learning_rate or 0.0  # A trial sets it, if it is not given.
        return RelativeAdam(shape, peak, settings.weight_decay)
    rate = LearningRate(settings, steps_per_epoch)
    if settings.optimizer == "muon":
        return Muon(rate, settings.weight_decay)
    if settings.optimizer == "adamw":
        return _adamw(rate, settings.weight_decay, model)
    nesterov = settings.optimizer == "nesterov"
    return TorchSGD(rate, _MOMENTUM, nesterov, settings.weight_decay)


def _adamw(rate: LearningRate, decay: float, model: keras.Model) -> keras.optimizers.Optimizer:
    optimizer = Adam(rate, weight_decay=decay, name="adamw")
    biases_and_scales = [weight for weight in model.trainable_weights if len(weight.shape) == 1]
    optimizer.exclude_from_weight_decay(biases_and_scales)
    return optimizer

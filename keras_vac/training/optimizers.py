"""The optimizer and its learning rate."""

import math
from dataclasses import replace
from typing import Any

import keras
from keras import ops

from keras_vac.methods.muon import Muon, places_among
from keras_vac.training.relative_adam import RelativeAdam
from keras_vac.training.settings import Settings

_MOMENTUM = 0.9


class TorchSGD(keras.optimizers.Optimizer):
    """SGD as PyTorch defines it, so that published settings carry over.

    Weight decay is part of the gradient and so passes through momentum, which makes it ten times as strong as Keras's.
    The rate multiplies the velocity, so a change of rate acts at once.
    """

    def __init__(self, learning_rate: Any, momentum: float, nesterov: bool, decay: float) -> None:
        super().__init__(learning_rate=learning_rate, name="torch_sgd")
        self.momentum, self.nesterov, self.decay = momentum, nesterov, decay

    def build(self, variables: list[keras.Variable]) -> None:
        if not self.built:
            super().build(variables)
            self.place_of = places_among(variables)
            self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: keras.Variable, learning_rate: Any) -> None:
        velocity = self.velocities[self.place_of(variable)]
        gradient = ops.cast(gradient, variable.dtype) + self.decay * variable
        moved = self.momentum * velocity + gradient
        self.assign(velocity, moved)
        step = gradient + self.momentum * moved if self.nesterov else moved
        self.assign_sub(variable, ops.cast(learning_rate, variable.dtype) * step)


class SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step if any replica overflows. Keras asks only the first, before the gradients are summed."""

    def check_finite(self, grads: Any) -> Any:
        finite = super().check_finite(grads)
        if keras.backend.backend() != "tensorflow":
            return finite
        import tensorflow as tf

        return tf.distribute.get_replica_context().all_reduce("SUM", tf.cast(~finite, tf.float32)) == 0


class LearningRate(keras.optimizers.schedules.LearningRateSchedule):
    """Rises linearly in the warm-up, then is cut tenfold at each of `rate_cuts`, or else follows a cosine to 0."""

    def __init__(self, settings: Settings, steps_per_epoch: int) -> None:
        self.peak, self.steps = settings.learning_rate or 0.0, settings.epochs * steps_per_epoch
        self.warmup = round(settings.warmup * self.steps)
        self.cuts = [round(share * self.steps) for share in settings.rate_cuts]

    def __call__(self, step: Any) -> Any:
        step = ops.cast(step, "float32")
        if self.cuts:
            share = 0.1 ** sum(ops.cast(step >= cut, "float32") for cut in self.cuts)
        else:
            share = (1 + ops.cos(math.pi * (step - self.warmup) / max(self.steps - self.warmup, 1))) / 2
        return self.peak * ops.where(step < self.warmup, (step + 1) / (self.warmup + 1), share)


def make_optimizer(settings: Settings, steps_per_epoch: int, model: keras.Model) -> keras.optimizers.Optimizer:
    if settings.optimizer == "relative":
        schedule = LearningRate(replace(settings, learning_rate=1.0), steps_per_epoch)
        return RelativeAdam(schedule, settings.learning_rate or 0.0, settings.weight_decay)
    rate = LearningRate(settings, steps_per_epoch)
    if settings.optimizer == "muon":
        return Muon(rate, settings.weight_decay)
    if settings.optimizer != "adamw":
        return TorchSGD(rate, _MOMENTUM, settings.optimizer == "nesterov", settings.weight_decay)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=settings.weight_decay, epsilon=1e-8)
    optimizer.exclude_from_weight_decay([weight for weight in model.trainable_weights if len(weight.shape) == 1])
    return optimizer

"""Finding the learning rate that a model bears, by a few steps at each of a few rates."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_vac._utils.progress import progress
from keras_vac.models.inspection import all_layers
from keras_vac.training.hardware import Devices
from keras_vac.training.relative_adam import RelativeAdam

_STEPS = 4  # To settle, and as many again to measure.
_FIRST_RATE = 3e-3
_LOWEST_RATE = 1e-5
_HIGHEST_RATE = 2e-2
# Norms that follow the batch absorb a few large steps, so the trial would allow a rate that harms a whole run.
_HIGHEST_WITH_LIVE_NORMS = 4e-3
_FACTOR = 3
# Adam's first steps always raise a trained model's loss. A rate that suits the whole run raises it this many times.
_BEARABLE_RISE = 1.33


def relative_adam_of(model: keras.Model) -> RelativeAdam:
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def find_rate(model: keras.Model, feed: Any, devices: Devices, steps_in_a_call: int) -> None:
    """Set the peak of the compiled model's `RelativeAdam`, and leave all else as it was."""
    optimizer = relative_adam_of(model)
    variables = [*model.variables, *model.optimizer.variables]
    values = [np.array(variable.numpy()) for variable in variables]
    steps = math.ceil(_STEPS / steps_in_a_call) * steps_in_a_call
    callbacks = [feed.curriculum] if feed.curriculum else []

    with progress("Trying learning rates", None) as advance:

        def loss_at(rate: float) -> float:
            optimizer.peak.assign(rate)
            optimizer.floor.assign(1)
            losses = []
            note = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: losses.append(float(logs["loss"])))
            options = {"initial_epoch": 0, "epochs": 2, "steps_per_epoch": steps, "validation_data": None}
            devices.fit(model, feed.training(0), callbacks=[*callbacks, note], **options)
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            advance(1)
            return losses[-1]

        has_live_norms = any(
            isinstance(one, keras.layers.BatchNormalization) and one.trainable for one in all_layers(model)
        )
        rate = bearable_rate(loss_at, _HIGHEST_WITH_LIVE_NORMS if has_live_norms else _HIGHEST_RATE)
    optimizer.peak.assign(rate)
    print(f"Learning rate: {rate:.2g} of each weight's size, by a short trial", flush=True)


def bearable_rate(loss_at: Callable[[float], float], highest: float = _HIGHEST_RATE) -> float:
    """Where the loss crosses its bearable rise, between the two rungs of a ladder that lie on either side."""
    limit = _BEARABLE_RISE * loss_at(0) + 1e-6
    rate = _FIRST_RATE
    loss = loss_at(rate)
    is_bearable = loss <= limit
    factor = _FACTOR if is_bearable else 1 / _FACTOR
    while _LOWEST_RATE < rate < highest:
        next_loss = loss_at(rate * factor)
        if (next_loss <= limit) != is_bearable:
            return min(_crossing(sorted([(rate, loss), (rate * factor, next_loss)]), limit), highest)
        rate *= factor
        loss = next_loss
    return min(rate, highest)


def _crossing(rungs: list[tuple[float, float]], limit: float) -> float:
    """On logarithmic scales."""
    (low_rate, low_loss), (high_rate, high_loss) = rungs
    if not (math.isfinite(high_loss) and low_loss > 0):
        return low_rate
    share = math.log(limit / low_loss) / math.log(high_loss / low_loss)
    return low_rate * (high_rate / low_rate) ** share

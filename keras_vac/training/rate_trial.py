"""Finding the learning rate that a model bears, by a few steps at each of a few rates."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import keras

from keras_vac._utils.progress import progress
from keras_vac.training.devices import Devices
from keras_vac.training.feed import Feed
from keras_vac.training.relative_adam import RelativeAdam
from keras_vac.training.unfreezing import batch_norms, restored_afterwards

_STEPS = 4  # To settle, and as many again to measure.
_FIRST_RATE = 3e-3
_LOWEST_RATE = 1e-5
_HIGHEST_RATE = 2e-2
# Norms that use the batch's statistics absorb a few large steps, which would harm a whole run.
_HIGHEST_WITH_LIVE_NORMS = 4e-3
_FACTOR = 3
# Adam's first steps always raise a trained model's loss. At a good rate, by this many times.
_BEARABLE_RISE = 1.33


class _Trial(NamedTuple):
    rate: float
    loss: float


def relative_adam_of(model: keras.Model) -> RelativeAdam:
    return getattr(model.optimizer, "inner_optimizer", model.optimizer)


def find_rate(
    model: keras.Model, feed: Feed, devices: Devices, steps_in_a_call: int, is_bold: bool
) -> None:
    """Set the peak of the compiled model's `RelativeAdam`, and leave all else as it was.

    A run that `is_bold` goes one step above the bearable rate.
    """
    steps = math.ceil(_STEPS / steps_in_a_call) * steps_in_a_call
    has_live_norms = any(norm.trainable for norm in batch_norms(model))
    highest = _HIGHEST_WITH_LIVE_NORMS if has_live_norms else _HIGHEST_RATE

    with progress("Trying learning rates", None) as advance, warnings.catch_warnings():
        # The curriculum would take each short trial for a run that stopped early.
        warnings.filterwarnings("ignore", "Training stopped after")

        def loss_at(rate: float) -> float:
            with restored_afterwards([*model.variables, *model.optimizer.variables]):
                loss = _settled_loss(model, feed, devices, rate, steps)
            advance(1)
            return loss

        rate = bearable_rate(loss_at, highest)
    if is_bold:
        rate = min(_FACTOR * rate, highest)
    relative_adam_of(model).peak.assign(rate)
    print(f"Learning rate: {rate:.2g} of each weight's size, by a short trial", flush=True)


def _settled_loss(
    model: keras.Model, feed: Feed, devices: Devices, rate: float, steps: int
) -> float:
    """The mean loss over the second of two short epochs at a constant rate."""
    optimizer = relative_adam_of(model)
    optimizer.peak.assign(rate)
    optimizer.floor.assign(1)
    losses = []

    def note(epoch: int, logs: dict[str, float]) -> None:
        losses.append(float(logs["loss"]))

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=note)]
    if feed.curriculum:
        callbacks.insert(0, feed.curriculum)
    devices.fit(
        model,
        feed.training(0),
        validation_data=None,
        callbacks=callbacks,
        initial_epoch=0,
        epochs=2,
        steps_per_epoch=steps,
    )
    return losses[-1]


def bearable_rate(loss_at: Callable[[float], float], highest: float = _HIGHEST_RATE) -> float:
    """Step the rate up or down until the loss crosses its bearable rise, and interpolate."""
    limit = _BEARABLE_RISE * loss_at(0) + 1e-6
    trial = _Trial(_FIRST_RATE, loss_at(_FIRST_RATE))
    is_bearable = trial.loss <= limit
    factor = _FACTOR if is_bearable else 1 / _FACTOR
    while _LOWEST_RATE < trial.rate < highest:
        next_rate = trial.rate * factor
        next_trial = _Trial(next_rate, loss_at(next_rate))
        if (next_trial.loss <= limit) != is_bearable:
            low, high = sorted([trial, next_trial])
            return min(_crossing(low, high, limit), highest)
        trial = next_trial
    return min(trial.rate, highest)


def _crossing(low: _Trial, high: _Trial, limit: float) -> float:
    """On logarithmic scales."""
    if not (math.isfinite(high.loss) and low.loss > 0):
        return low.rate
    share = math.log(limit / low.loss) / math.log(high.loss / low.loss)
    return low.rate * (high.rate / low.rate) ** share

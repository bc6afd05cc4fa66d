"""Fitting a plan's model, from its checkpoint's epoch to the last."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass

import keras
import numpy as np

from keras_vac._utils.types import JsonObject
from keras_vac.field import to_label
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.compiling import Compiler
from keras_vac.training.feed import Feed, feed_of
from keras_vac.training.folder import RunWriter
from keras_vac.training.lesson import Lesson, lesson_for
from keras_vac.training.methods import METHODS
from keras_vac.training.monitor import Monitor
from keras_vac.training.plan import Plan
from keras_vac.training.rate_trial import find_rate, relative_adam_of
from keras_vac.training.small_maps import small_maps_as_products
from keras_vac.training.tutor import Tutor


@dataclass(frozen=True)
class Fitted:
    """What only training could find.

    Attributes:
        outcome: For the run's record: the learning rate, if a trial found it.
        worth_labelling: Indices of field pictures, the most useful first.
    """

    outcome: JsonObject
    worth_labelling: np.ndarray


def fit(plan: Plan, writer: RunWriter, checkpoint: Checkpoint) -> Fitted:
    with plan.source.in_training(plan.model, plan.settings), _fast_kernels(plan):
        with plan.devices.scope():
            lesson = lesson_for(plan)
        if lesson.tutor:
            lesson.tutor.resume(checkpoint.history)
        feed = feed_of(lesson.batches)
        save = writer.save if plan.devices.is_chief else _save_nothing
        monitor = Monitor(checkpoint, save, plan.model, feed.curriculum, plan.settings)
        callbacks = [*_callbacks(plan, writer, feed, lesson.tutor), monitor]
        with closing(monitor), feed.reporting_faults():
            model = _fit_phases(plan, lesson, feed, callbacks, checkpoint)
        worth_labelling = np.empty(0, int)
        if lesson.tutor:
            worth_labelling = lesson.tutor.worth_labelling(to_label.COUNT)
    outcome = {}
    if plan.settings.learning_rate is None:
        outcome["learning_rate"] = float(relative_adam_of(model).peak.numpy())
    return Fitted(outcome, worth_labelling)


def _fast_kernels(plan: Plan) -> AbstractContextManager[None]:
    if plan.devices.device == "CPU" and not plan.execution.xla:
        return small_maps_as_products(plan.model)
    return nullcontext()


def _fit_phases(
    plan: Plan,
    lesson: Lesson,
    feed: Feed,
    callbacks: list[keras.callbacks.Callback],
    checkpoint: Checkpoint,
) -> keras.Model:
    """Returns the last phase's compiled model."""
    devices = plan.devices
    steps_per_epoch = plan.batches.steps_per_epoch
    compiled = Compiler(steps_per_epoch, plan.execution, feed.prepared, lesson.loss)
    validation = None
    if plan.data.validation and _scores_each_epoch(plan):
        validation = feed.validation(plan.data.validation)
    with devices.scope():
        phases = METHODS[plan.settings.method].phases(lesson.model, plan.settings)

    resumed_after = len(checkpoint.history)
    remaining = [phase for phase in phases if phase.last_epoch >= resumed_after]
    for phase in remaining:
        with devices.scope():
            model = compiled(phase.model(), phase.settings)
        if resumed_after and phase is remaining[0]:  # The checkpoint has this phase's optimizer.
            checkpoint.restore(model)
        elif plan.settings.learning_rate is None:
            _find_rate(plan, lesson, model)
        for epochs, stretch_feed in _stretches(lesson, feed, checkpoint, phase.last_epoch):
            with stretch_feed.reporting_faults():
                devices.fit(
                    model,
                    stretch_feed.training(epochs.start),
                    validation_data=validation,
                    callbacks=callbacks,
                    initial_epoch=epochs.start,
                    epochs=epochs.stop,
                    steps_per_epoch=steps_per_epoch,
                )
    return model


def _find_rate(plan: Plan, lesson: Lesson, model: keras.Model) -> None:
    # The field asks for a large change, which is safe where fresh pictures would show any harm.
    is_bold = plan.field is not None and not plan.settings.distil
    steps_in_a_call = plan.execution.steps_per_execution
    find_rate(model, feed_of(lesson.batches), plan.devices, steps_in_a_call, is_bold)


def _stretches(
    lesson: Lesson, feed: Feed, checkpoint: Checkpoint, last_epoch: int
) -> Iterator[tuple[range, Feed]]:
    """The epochs that are left, cut wherever the batches change. Each is made when it is due."""
    epochs = range(len(checkpoint.history), last_epoch)
    if lesson.tutor is None:
        if epochs:
            yield epochs, feed
        return
    for epoch in epochs:
        yield range(epoch, epoch + 1), feed_of(lesson.tutor.batches_in(epoch, lesson.batches))


def _scores_each_epoch(plan: Plan) -> bool:
    """An average is scored once it is whole, and its epochs need not be."""
    return plan.settings.validate or plan.settings.keep != "average"


def _callbacks(
    plan: Plan, writer: RunWriter, feed: Feed, tutor: Tutor | None
) -> list[keras.callbacks.Callback]:
    callbacks = []
    if feed.curriculum:  # First, so that the others find its entry in the logs.
        callbacks.append(feed.curriculum)
    if tutor:
        callbacks.append(keras.callbacks.LambdaCallback(on_epoch_end=tutor.add_to_logs))
    callbacks += METHODS[plan.settings.method].callbacks()
    if plan.request.tensorboard and plan.devices.is_chief:
        callbacks.append(keras.callbacks.TensorBoard(writer.run.logs, write_graph=False))
    return callbacks


def _save_nothing(checkpoint: Checkpoint) -> None:
    """Only the chief writes."""

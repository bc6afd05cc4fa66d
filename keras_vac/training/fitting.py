"""Fitting a plan's model, from its checkpoint's epoch to the last."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass

import keras
import numpy as np

from keras_vac._utils.types import JsonObject
from keras_vac.augment.batched_damage.layer import BatchedDamage
from keras_vac.curriculum.layer import preceded_by
from keras_vac.field import to_label
from keras_vac.training.batches import Batches
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.compiling import Compiler
from keras_vac.training.feed import Feed, feed_of
from keras_vac.training.folder import RunWriter
from keras_vac.training.lesson import Lesson, lesson_for
from keras_vac.training.methods import METHODS
from keras_vac.training.monitor import Monitor
from keras_vac.training.plan import Plan
from keras_vac.training.precision import computing_in
from keras_vac.training.rate_trial import find_rate, relative_adam_of
from keras_vac.training.shrinking import Shrinking, shrinking_for, taking_any_size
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
    with (
        plan.source.in_training(plan.model, plan.settings),
        computing_in(plan.model, plan.execution.precision),
        _fast_kernels(plan),
    ):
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
    has_tensorflows_kernels = keras.backend.backend() == "tensorflow" and not plan.execution.xla
    if plan.devices.device != "CPU" or not has_tensorflows_kernels:
        return nullcontext()
    from keras_vac.training.cpu import with_fast_layers

    return with_fast_layers(plan.model)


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

    shrinking = shrinking_for(plan)
    resumed_after = len(checkpoint.history)
    remaining = [phase for phase in phases if phase.last_epoch >= resumed_after]
    for phase in remaining:
        with devices.scope():
            model = compiled(_with_damage(phase.model(), plan), phase.settings)
        if resumed_after and phase is remaining[0]:  # The checkpoint has this phase's optimizer.
            checkpoint.restore(model)
        elif plan.settings.learning_rate is None:
            _find_rate(plan, shrinking.batches_in(0, lesson.batches), model)
        epochs_left = range(len(checkpoint.history), phase.last_epoch)
        for epochs, stretch_feed in _stretches(epochs_left, lesson, feed, shrinking):
            if shrinking.epochs and epochs.start == shrinking.epochs:
                model.make_train_function(force=True)  # Or it is traced for any size, and slower.
            with stretch_feed.reporting_faults(), taking_any_size(model):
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


def _with_damage(model: keras.Model, plan: Plan) -> keras.Model:
    damage = plan.damage
    if damage is None or not plan.execution.damage_on_device:
        return model
    return preceded_by(BatchedDamage(damage.share, damage.families, plan.settings.seed), model)


def _find_rate(plan: Plan, batches: Batches, model: keras.Model) -> None:
    # The field asks for a large change, which is safe where fresh pictures would show any harm.
    is_bold = plan.field is not None and not plan.settings.distil
    steps_in_a_call = plan.execution.steps_per_execution
    with taking_any_size(model):
        find_rate(model, feed_of(batches), plan.devices, steps_in_a_call, is_bold)


def _stretches(
    epochs: range, lesson: Lesson, feed: Feed, shrinking: Shrinking
) -> Iterator[tuple[range, Feed]]:
    """The epochs, cut wherever the batches change. Each is made when it is due."""
    if lesson.tutor:
        for epoch in epochs:
            batches = lesson.tutor.batches_in(epoch, lesson.batches)
            yield range(epoch, epoch + 1), feed_of(shrinking.batches_in(epoch, batches))
        return
    early = range(epochs.start, shrinking.epochs)
    if early:
        yield early, feed_of(shrinking.batches_in(early.start, lesson.batches))
    late = epochs[len(early) :]
    if late:
        yield late, feed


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

"""Fitting a plan's model, from its checkpoint's epoch to the last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from scipy import special

from keras_vac.training.batches import Batches
from keras_vac.training.checkpoint import Checkpoint, Monitor
from keras_vac.training.compiling import Compiler
from keras_vac.training.folder import RunWriter
from keras_vac.training.methods import METHODS
from keras_vac.training.objectives.base import Objective
from keras_vac.training.objectives.own_answers import OwnAnswers, OwnFeatures
from keras_vac.training.plan import Plan, feed_of
from keras_vac.training.rate_trial import find_rate, relative_adam_of
from keras_vac.training.student import Student, fit_head, tune_only


@dataclass(frozen=True)
class Lesson:
    """`model` trains the plan's own weights. The batches hold the labels, and then the objectives' targets."""

    model: keras.Model
    batches: Batches
    objectives: Sequence[Objective] = ()


def fit(plan: Plan, writer: RunWriter, checkpoint: Checkpoint) -> dict[str, object]:
    """Returns the learning rate, if a trial found it."""
    settings, devices = plan.settings, plan.devices
    with plan.source.in_training(plan.model, settings):
        with devices.scope():
            lesson = _lesson(plan)
            phases = METHODS[settings.method].phases(lesson.model, settings)
        feed = feed_of(lesson.batches)
        compiler = Compiler(
            plan.batches.steps_per_epoch,
            plan.execution,
            feed.prepared,
            lesson.objectives,
            plan.source.scores_each_class,
        )
        save = writer.save if devices.is_chief else _save_nothing
        resumed_after = len(checkpoint.history)
        remaining = [phase for phase in phases if phase.last_epoch >= resumed_after]

        with Monitor(checkpoint, save, plan.model, feed.curriculum, settings) as monitor, feed.reporting_faults():
            options = _fit_options(plan, writer, feed, monitor)
            for phase in remaining:
                with devices.scope():
                    model = compiler(phase.model(), phase.settings)
                if resumed_after and phase is remaining[0]:  # The checkpoint has the optimizer of its own phase.
                    checkpoint.restore(model)
                elif settings.learning_rate is None:
                    find_rate(model, feed_of(lesson.batches), devices, plan.execution.steps_per_execution)
                done = len(checkpoint.history)
                if done < phase.last_epoch:
                    devices.fit(model, feed.training(done), initial_epoch=done, epochs=phase.last_epoch, **options)
    if settings.learning_rate is None:
        return {"learning_rate": float(relative_adam_of(model).peak.numpy())}
    return {}


def _lesson(plan: Plan) -> Lesson:
    settings, train, batches = plan.settings, plan.data.train, plan.batches
    if settings.tune < 1:
        tune_only(plan.model, settings.tune)
    has_objectives = bool(settings.anchor or settings.distil)
    takes_labels_from_start = plan.source.scores_each_class or not plan.data.is_labelled
    needs_reading = has_objectives or settings.probe or takes_labels_from_start
    if not needs_reading and plan.source.own_model is None:
        return Lesson(plan.model, batches)
    student = Student(plan.model, plan.source.logits, batches.class_count, shows_features=has_objectives)
    if not needs_reading:
        return Lesson(student.as_model(batches.framing), batches)

    logits, features = student.read(train, batches.framing)
    if settings.probe:
        rows = train.evened(np.random.default_rng(settings.seed)) if settings.balance else slice(None)
        fit_head(plan.model, features[rows], train.labels[rows])
    objectives: list[Objective] = []
    if settings.distil:
        objectives.append(OwnAnswers.of(logits, train.labels, settings.distil))
    if settings.anchor:
        objectives.append(OwnFeatures.of(features, settings.anchor))
    if objectives or takes_labels_from_start:
        labels = _labels(plan, logits)
        batches = batches.with_targets(np.hstack([labels, *(objective.targets for objective in objectives)]))
    return Lesson(student.as_model(batches.framing), batches, objectives)


def _labels(plan: Plan, logits: np.ndarray) -> np.ndarray:
    one_hot = plan.batches.one_hot(plan.data.train.labels)
    if plan.source.scores_each_class:  # The data give one label, and the start knows of any others.
        return np.maximum(one_hot * plan.data.is_labelled, special.expit(logits))
    return one_hot if plan.data.is_labelled else special.softmax(logits, axis=1)


def _fit_options(plan: Plan, writer: RunWriter, feed: Any, monitor: Monitor) -> dict[str, Any]:
    settings = plan.settings
    callbacks = [feed.curriculum] if feed.curriculum else []
    callbacks += METHODS[settings.method].callbacks()
    if plan.request.tensorboard and plan.devices.is_chief:
        callbacks.append(keras.callbacks.TensorBoard(writer.run.logs, write_graph=False))
    # An average is scored once it is whole, and its epochs need not be.
    scores_epochs = plan.data.validation and (settings.validate or settings.keep != "average")
    return {
        "callbacks": [*callbacks, monitor],
        "validation_data": feed.validation(plan.data.validation) if scores_epochs else None,
        "steps_per_epoch": plan.batches.steps_per_epoch,
    }


def _save_nothing(checkpoint: Checkpoint) -> None:
    """Only the chief writes."""

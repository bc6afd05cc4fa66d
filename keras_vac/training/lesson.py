"""What a plan's model is taught: the model to fit, the targets in its batches, and the loss."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_vac.records.settings import Settings
from keras_vac.training.batches import Batches, one_hot
from keras_vac.training.head import fit_head, tune_only
from keras_vac.training.objectives import OBJECTIVES
from keras_vac.training.objectives.base import JointLoss, Objective, Reading, WeightedObjective
from keras_vac.training.objectives.labels import Labels, label_loss
from keras_vac.training.plan import Plan
from keras_vac.training.student import Student
from keras_vac.training.tutor import Tutor


@dataclass(frozen=True)
class Lesson:
    """`model` trains the plan's own weights. It takes RGB in 0-255, and returns logits.

    A `tutor` changes the batches from epoch to epoch.
    """

    model: keras.Model
    batches: Batches
    loss: keras.Loss
    tutor: Tutor | None = None


def lesson_for(plan: Plan) -> Lesson:
    """It also readies the plan's model, as `--tune` and `--probe` ask."""
    settings = plan.settings
    source = plan.source
    if settings.tune < 1:
        tune_only(plan.model, settings.tune)
    loss = label_loss(settings, source.class_count, source.scores_each_class)
    has_own_targets = _needs_the_starts_answers(plan) or settings.has_tutor
    if source.gives_logits_of_pixels and not has_own_targets and not settings.probe:
        return Lesson(plan.model, plan.batches, loss)

    shows_features = bool(_extra_objectives(settings)) or plan.teacher is not None
    student = Student(plan.model, source.logits, source.class_count, shows_features)
    tutor = Tutor(plan, student) if settings.has_tutor else None
    reading = None
    if _needs_the_starts_answers(plan) or settings.probe:
        reading = student.read(plan.data.train, plan.batches.framing)
    if reading and settings.probe:
        _probe(plan, reading, tutor)

    lesson = Lesson(student.as_model(plan.batches.framing), plan.batches, loss, tutor)
    if has_own_targets:
        return _with_targets(lesson, plan, reading)
    return lesson


def _extra_objectives(settings: Settings) -> list[type[WeightedObjective]]:
    return [objective for objective in OBJECTIVES if objective.weight_in(settings)]


def _needs_the_starts_answers(plan: Plan) -> bool:
    labels_say_all = plan.data.is_labelled and not plan.source.scores_each_class
    return bool(_extra_objectives(plan.settings)) or not labels_say_all


def _with_targets(lesson: Lesson, plan: Plan, reading: Reading | None) -> Lesson:
    """In place of one-hot labels. `reading` is the start's, if an objective needs it."""
    source = plan.source
    others: list[Objective] = []
    if reading:
        labels = Labels.of(reading, lesson.loss, plan.data.is_labelled, source.scores_each_class)
        for objective in _extra_objectives(plan.settings):
            others.append(objective.of(reading, objective.weight_in(plan.settings)))
    else:
        labels = Labels(one_hot(plan.data.train.labels, source.class_count), lesson.loss)
    if lesson.tutor:
        others += lesson.tutor.objectives

    targets = np.hstack([objective.targets for objective in (labels, *others)])
    loss = JointLoss(labels, others) if others else lesson.loss
    return replace(lesson, batches=replace(lesson.batches, targets=targets), loss=loss)


def _probe(plan: Plan, reading: Reading, tutor: Tutor | None) -> None:
    rows = np.arange(len(reading.labels))
    if plan.settings.balance:
        rows = plan.data.train.evened(np.random.default_rng(plan.settings.seed))
    features = reading.features[rows]
    labels = reading.labels[rows]
    fit_head(plan.model, features, labels)

    # A run so short would hardly move the head, which is fitted again with the field's guesses.
    if tutor is None or tutor.joining_epoch > 0:
        return
    guessed = tutor.labelled_by_guess()
    if guessed:
        features = np.vstack([features, guessed.features])
        fit_head(plan.model, features, np.append(labels, guessed.labels))

"""What a plan's model is taught: the model to fit, the targets in its batches, and the loss."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_vac.training.batches import Batches, one_hot
from keras_vac.training.head import fit_head, tune_only
from keras_vac.training.objectives import OBJECTIVES
from keras_vac.training.objectives.base import JointLoss, Objective, Reading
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
    extras = [objective for objective in OBJECTIVES if objective.weight_in(settings)]
    has_own_targets = bool(extras) or source.scores_each_class or not plan.data.is_labelled
    needs_reading = has_own_targets or settings.probe
    needs_tutor = plan.field is not None or plan.teacher is not None
    if source.gives_logits_of_pixels and not needs_reading and not needs_tutor:
        return Lesson(plan.model, plan.batches, loss)

    shows_features = bool(extras) or plan.teacher is not None
    student = Student(plan.model, source.logits, source.class_count, shows_features)
    tutor = Tutor(plan, student) if needs_tutor else None
    labels = Labels(one_hot(plan.data.train.labels, source.class_count), loss)
    others: list[Objective] = []
    if needs_reading:
        reading = student.read(plan.data.train, plan.batches.framing)
        if settings.probe:
            _probe(plan, reading, tutor)
        labels = Labels.of(reading, loss, plan.data.is_labelled, source.scores_each_class)
        others = [objective.of(reading, objective.weight_in(settings)) for objective in extras]

    lesson = Lesson(student.as_model(plan.batches.framing), plan.batches, loss, tutor)
    if tutor:
        return _with_targets(lesson, labels, others + tutor.objectives)
    if has_own_targets:
        return _with_targets(lesson, labels, others)
    return lesson


def _with_targets(lesson: Lesson, labels: Labels, others: list[Objective]) -> Lesson:
    """The objectives' own, in place of one-hot labels."""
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

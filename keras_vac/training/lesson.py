"""What a plan's model is taught: the model to fit, the targets in its batches, and the loss."""

from dataclasses import dataclass, replace

import keras
import numpy as np

from keras_vac.training.batches import Batches
from keras_vac.training.head import fit_head, tune_only
from keras_vac.training.objectives import OBJECTIVES
from keras_vac.training.objectives.base import JointLoss, Reading, WeightedObjective
from keras_vac.training.objectives.labels import Labels, label_loss
from keras_vac.training.plan import Plan
from keras_vac.training.student import Student


@dataclass(frozen=True)
class Lesson:
    """`model` trains the plan's own weights. It takes RGB in 0-255, and returns logits."""

    model: keras.Model
    batches: Batches
    loss: keras.Loss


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
    if source.gives_logits_of_pixels and not needs_reading:
        return Lesson(plan.model, plan.batches, loss)

    student = Student(plan.model, source.logits, source.class_count, shows_features=bool(extras))
    lesson = Lesson(student.as_model(plan.batches.framing), plan.batches, loss)
    if needs_reading:
        reading = student.read(plan.data.train, plan.batches.framing)
        if settings.probe:
            _probe(plan, reading)
        if has_own_targets:
            lesson = _with_targets(lesson, plan, reading, extras)
    return lesson


def _with_targets(
    lesson: Lesson, plan: Plan, reading: Reading, extras: list[type[WeightedObjective]]
) -> Lesson:
    """In place of one-hot labels, those that the objectives take from the start's reading."""
    labels = Labels.of(reading, lesson.loss, plan.data.is_labelled, plan.source.scores_each_class)
    others = [objective.of(reading, objective.weight_in(plan.settings)) for objective in extras]
    targets = np.hstack([objective.targets for objective in (labels, *others)])
    loss = JointLoss(labels, others) if others else lesson.loss
    return Lesson(lesson.model, replace(lesson.batches, targets=targets), loss)


def _probe(plan: Plan, reading: Reading) -> None:
    if not plan.settings.balance:
        fit_head(plan.model, reading.features, reading.labels)
        return
    rows = plan.data.train.evened(np.random.default_rng(plan.settings.seed))
    fit_head(plan.model, reading.features[rows], reading.labels[rows])

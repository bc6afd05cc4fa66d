"""What a run learns from field pictures and from a teacher, which is decided as it goes.

The first quarter of the epochs has the training pictures alone. The model and the teacher are then
weighed against each other, once. From there on the batches have the labelled field pictures. If the
teacher is the better of the two they also have its targets and its guesses, and otherwise the
model's own guesses come late.
"""

from dataclasses import replace

import numpy as np

from keras_vac.field.guessing import weight_of_first
from keras_vac.training.batches import Batches, FieldRows
from keras_vac.training.checkpoint import Row
from keras_vac.training.field_labels import FieldLabels
from keras_vac.training.guessers import StudentGuesser, TeacherGuesser, mistakes_on_validation
from keras_vac.training.objectives.base import Objective, Reading
from keras_vac.training.objectives.own_answers import OwnAnswers
from keras_vac.training.objectives.teachers_features import TeachersFeatures
from keras_vac.training.plan import Plan
from keras_vac.training.student import Student

_WEIGHT_COLUMN = "teacher_weight"
_SHARE_BEFORE_JOINING = 0.25
_SHARE_BEFORE_OWN_GUESSES = 0.75  # Any sooner, and a model would learn its mistakes by heart.
_REPEATS = 3  # A field picture is drawn at most this many times as often as a training picture.
_MOST_FIELD_SHARE = 0.5
_ANSWERS_WEIGHT = 1.0
_FEATURES_WEIGHT = 3.0


class Tutor:
    """Make it while the model holds the start's weights.

    Attributes:
        objectives: The teacher's answers and features, with empty targets. They must come last
            among a lesson's, since it fills in the last columns.
    """

    def __init__(self, plan: Plan, student: Student) -> None:
        self._plan = plan
        self._student = StudentGuesser(plan, student)
        self._teacher = None
        self._teacher_weight = 0.0
        self._is_weighed = plan.teacher is None
        self.objectives: list[Objective] = []
        if plan.teacher:
            self._teacher = TeacherGuesser(plan, plan.teacher)
            self.objectives = self._teachers_objectives(self._teacher)
        self._field = None
        if plan.field:
            self._field = FieldLabels(plan.field.stored_train, self._student, self._teacher)

    @property
    def joining_epoch(self) -> int:
        return int(_SHARE_BEFORE_JOINING * self._plan.settings.epochs)

    def add_to_logs(self, epoch: int, logs: Row) -> None:
        """For the run's history, from which `resume` reads it."""
        if self._teacher and self._is_weighed:
            logs[_WEIGHT_COLUMN] = self._teacher_weight

    def resume(self, history: list[Row]) -> None:
        if history and _WEIGHT_COLUMN in history[-1]:
            self._teacher_weight = history[-1][_WEIGHT_COLUMN]
            self._is_weighed = True

    def batches_in(self, epoch: int, batches: Batches) -> Batches:
        """`batches` are the lesson's, and the model holds the weights for that epoch."""
        if epoch < self.joining_epoch:
            return batches
        self._weigh()
        if self._teacher_leads:
            batches = self._with_teachers_targets(batches)
        if self._field is None:
            return batches

        is_late = epoch >= int(_SHARE_BEFORE_OWN_GUESSES * self._plan.settings.epochs)
        if self._teacher_leads or is_late:
            labels = self._field.given_or_guessed(self._teacher_weight)
        else:
            labels = self._field.given()
        return self._with_field_pictures(batches, self._field, labels)

    def labelled_by_guess(self) -> Reading | None:
        """The model's reading of the field pictures that it may learn from, for `--probe`."""
        if self._field is None:
            return None
        self._weigh()
        labels = self._field.given_or_guessed(self._teacher_weight)
        rows = np.flatnonzero(labels.any(axis=1))
        if not len(rows):
            return None
        reading = self._student.read(self._field.pictures.take(rows))
        return replace(reading, labels=labels[rows].argmax(axis=1))

    def worth_labelling(self, count: int) -> np.ndarray:
        """Indices of field pictures, the most useful first."""
        if self._field is None:
            return np.empty(0, int)
        return self._field.worth_labelling(self._teacher_weight, count)

    @property
    def _teacher_leads(self) -> bool:
        return self._teacher_weight > 0.5

    def _teachers_objectives(self, teacher: TeacherGuesser) -> list[Objective]:
        train = self._plan.data.train
        own = self._student.read(train.take(teacher.head_rows))
        no_answers = np.zeros((len(train), self._plan.source.class_count), np.float32)
        features = TeachersFeatures.fitted(
            own.features, teacher.head_features, len(train), _FEATURES_WEIGHT
        )
        return [OwnAnswers(no_answers, _ANSWERS_WEIGHT), features]

    def _weigh(self) -> None:
        """On damaged validation pictures, and on field labels before they are trained on."""
        if self._is_weighed:
            return
        assert self._teacher is not None
        teachers, own = mistakes_on_validation(self._teacher, self._student)
        if self._field:
            in_the_field = self._field.mistakes_on_labels()
            teachers = np.append(teachers, in_the_field.teachers)
            own = np.append(own, in_the_field.own)
        self._teacher_weight = round(weight_of_first(teachers, own), 3)
        self._is_weighed = True
        print(
            f"Of {len(own):,} pictures the teacher gets {teachers.sum():,} wrong and the model "
            f"{own.sum():,}, so the teacher's word has {self._teacher_weight:.0%} of the weight.",
            flush=True,
        )

    def _with_teachers_targets(self, batches: Batches) -> Batches:
        assert self._teacher is not None
        assert batches.targets is not None
        reading = self._teacher.on_head_rows
        taught = np.hstack([OwnAnswers.of(reading, _ANSWERS_WEIGHT).targets, reading.features])
        targets = batches.targets.copy()
        targets[self._teacher.head_rows, _last_columns(taught)] = taught
        return replace(batches, targets=targets)

    def _with_field_pictures(
        self, batches: Batches, field: FieldLabels, labels: np.ndarray
    ) -> Batches:
        rows = np.flatnonzero(labels.any(axis=1))
        if not len(rows):
            return batches
        targets = np.zeros((len(labels), batches.target_width), np.float32)
        targets[:, : batches.class_count] = labels
        if self._teacher_leads:
            features = field.teachers_features()
            targets[:, _last_columns(features)] = features
        draws = _REPEATS * len(rows)
        share = min(draws / (draws + len(batches.split)), _MOST_FIELD_SHARE)
        return replace(batches, field=FieldRows(field.pictures.take(rows), targets[rows], share))


def _last_columns(content: np.ndarray) -> slice:
    """As many as it has."""
    return slice(-content.shape[1], None)

"""What a run learns from field pictures and from a teacher, which is decided as it goes.

The first quarter of the epochs has the training pictures alone. The model and the teacher are then
weighed against each other, once. From there on each epoch has field pictures with fresh guesses,
and the teacher's targets if it is the better of the two.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from keras_vac.data.split import Split
from keras_vac.field.guessing import Guesses, guess, weight_of_first, worth_labelling
from keras_vac.field.pictures import UNKNOWN
from keras_vac.training.batches import Batches, FieldRows, one_hot
from keras_vac.training.checkpoint import Row
from keras_vac.training.guessers import StudentGuesser, TeacherGuesser
from keras_vac.training.objectives.base import Objective, Reading
from keras_vac.training.objectives.own_answers import OwnAnswers
from keras_vac.training.objectives.teachers_features import TeachersFeatures
from keras_vac.training.plan import Plan
from keras_vac.training.student import Student

_WEIGHT_COLUMN = "teacher_weight"
_SHARE_BEFORE_JOINING = 0.25
_SHARE_BEFORE_OWN_GUESSES = 0.75  # Any sooner, and a model would learn its mistakes by heart.
_LEAST_TO_GUESS = 50
_MOST_LABELLED_TO_READ = 500
_REPEATS = 3  # A field picture is drawn at most this many times as often as a training picture.
_MOST_FIELD_SHARE = 0.5
_NEGLIGIBLE_WEIGHT = 0.05
_ANSWERS_WEIGHT = 1.0
_FEATURES_WEIGHT = 3.0


class Tutor:
    """Make it while the model holds the start's weights."""

    def __init__(self, plan: Plan, student: Student) -> None:
        self._plan = plan
        self._field = plan.field.stored_train if plan.field else None
        self._student = StudentGuesser(plan, student)
        self._teacher = None
        self._teacher_weight = 0.0
        self._is_weighed = plan.teacher is None
        self.objectives: list[Objective] = []
        if plan.teacher:
            self._teacher = TeacherGuesser(plan, plan.teacher, self._field and self._read_field)
            self.objectives = self._teachers_objectives(self._teacher)
        self._is_stray = self._find_strays() if self._field else np.empty(0, bool)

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
        """`batches` has the labels' targets first, and empty ones for `objectives` last."""
        if epoch < self.joining_epoch:
            return batches
        assert batches.targets is not None
        self._weigh()
        if self._teacher_leads:
            batches = replace(batches, targets=self._with_teachers_targets(batches.targets))
        is_late = epoch >= int(_SHARE_BEFORE_OWN_GUESSES * self._plan.settings.epochs)
        return replace(batches, field=self._field_rows(batches, self._teacher_leads or is_late))

    def labelled_by_guess(self) -> Reading | None:
        """The model's reading of the field pictures that it may learn from, for `--probe`."""
        self._weigh()
        rows, targets = self._field_targets(with_guesses=True)
        if self._field is None or not len(rows):
            return None
        reading = self._student.read(self._field.take(rows))
        return replace(reading, labels=targets.argmax(axis=1))

    def worth_labelling(self, count: int) -> np.ndarray:
        """Indices of field pictures, the most useful first."""
        if self._field is None:
            return np.empty(0, int)
        labels = self._field.labels[self._guessed_rows]
        return self._guessed_rows[worth_labelling(self._guesses(), labels, count)]

    @property
    def _teacher_leads(self) -> bool:
        return self._teacher_weight > 0.5

    def _teachers_objectives(self, teacher: TeacherGuesser) -> list[Objective]:
        train = self._plan.data.train
        own = self._student.read(train.take(teacher.head_rows))
        no_answers = np.zeros((len(train), self._plan.source.class_count), np.float32)
        return [
            OwnAnswers(no_answers, _ANSWERS_WEIGHT),
            TeachersFeatures.fitted(
                own.features, teacher.head_features, len(train), _FEATURES_WEIGHT
            ),
        ]

    def _weigh(self) -> None:
        """On damaged validation pictures, and on field labels before they are trained on."""
        if self._is_weighed:
            return
        assert self._teacher is not None
        teachers = _mistakes(self._teacher.on_validation)
        own = _mistakes(self._student.on_validation())
        if self._plan.data.validation_is_seen:
            own = 2 * own  # It knows these pictures, and would make more mistakes on new ones.
        if self._field is not None and (self._read_field.labels != UNKNOWN).any():
            labelled = np.flatnonzero(self._read_field.labels != UNKNOWN)
            pictures = self._read_field.take(labelled)
            answers = self._teacher.opinion.logits[labelled].argmax(axis=1)
            teachers = np.append(teachers, answers != pictures.labels)
            own = np.append(own, _mistakes(self._student.read(pictures)))
        self._teacher_weight = round(weight_of_first(teachers, own), 3)
        self._is_weighed = True
        print(
            f"The teacher gets {teachers.mean():.0%} of {len(own):,} pictures wrong, against the "
            f"model's {min(own.mean(), 1):.0%}, so its word counts for {self._teacher_weight:.0%}.",
            flush=True,
        )

    def _with_teachers_targets(self, targets: np.ndarray) -> np.ndarray:
        assert self._teacher is not None
        reading = self._teacher.on_head_rows
        taught = np.hstack([OwnAnswers.of(reading, _ANSWERS_WEIGHT).targets, reading.features])
        filled = targets.copy()
        filled[self._teacher.head_rows, -taught.shape[1] :] = taught
        return filled

    def _field_rows(self, batches: Batches, with_guesses: bool) -> FieldRows | None:
        rows, labels = self._field_targets(with_guesses)
        if self._field is None or not len(rows):
            return None
        targets = np.zeros((len(self._field), batches.target_width), np.float32)
        targets[rows, : labels.shape[1]] = labels
        if self._teacher and self._teacher_leads:
            features = self._teacher.opinion.features
            targets[self._read_rows, -features.shape[1] :] = features
        draws = _REPEATS * len(rows)
        share = min(draws / (draws + len(batches.split)), _MOST_FIELD_SHARE)
        return FieldRows(self._field.take(rows), targets[rows], share)

    def _field_targets(self, with_guesses: bool) -> tuple[np.ndarray, np.ndarray]:
        """Which field pictures are learnt from, and the label or the guess of each."""
        labels = self._field.labels if self._field else np.empty(0, int)
        targets = one_hot(labels, self._plan.source.class_count)
        if self._field and with_guesses and self._can_guess():
            is_guessed = labels[self._guessed_rows] == UNKNOWN
            targets[self._guessed_rows[is_guessed]] = self._guesses().targets[is_guessed]
        rows = np.flatnonzero(targets.any(axis=1))
        return rows, targets[rows]

    def _can_guess(self) -> bool:
        """A few pictures have no neighbours to mend a guess, and a guess is of one class only."""
        assert self._field is not None
        if self._plan.source.scores_each_class:
            return False
        labels = self._field.labels[self._guessed_rows]
        return len(labels) >= _LEAST_TO_GUESS and UNKNOWN in labels

    def _guesses(self) -> Guesses:
        assert self._field is not None
        pictures = self._field.take(self._guessed_rows)
        opinions = []
        weights = []
        if self._teacher and self._teacher_weight > _NEGLIGIBLE_WEIGHT:
            opinions.append(self._teacher.opinion.take(np.flatnonzero(~self._is_stray)))
            weights.append(self._teacher_weight)
        if self._teacher_weight < 1 - _NEGLIGIBLE_WEIGHT:
            opinions.append(self._student.opinion(pictures))
            weights.append(1 - self._teacher_weight)
        return guess(opinions, list(np.divide(weights, sum(weights))), pictures.labels)

    @cached_property
    def _read_rows(self) -> np.ndarray:
        """The field pictures that the guessers read: those with no label, and some with one."""
        assert self._field is not None
        is_read = self._field.labels == UNKNOWN
        labelled = np.random.default_rng(0).permutation(np.flatnonzero(~is_read))
        is_read[labelled[:_MOST_LABELLED_TO_READ]] = True
        return np.flatnonzero(is_read)

    @property
    def _read_field(self) -> Split:
        assert self._field is not None
        return self._field.take(self._read_rows)

    @property
    def _guessed_rows(self) -> np.ndarray:
        return self._read_rows[~self._is_stray]

    def _find_strays(self) -> np.ndarray:
        """By the teacher's features, which never change, or else by the start's."""
        if self._teacher:
            is_stray = self._teacher.strays()
        else:
            is_stray = self._student.strays_among(self._read_field)
        is_stray &= self._read_field.labels == UNKNOWN
        if is_stray.any():
            print(f"Leaving out {is_stray.sum():,} field pictures that fit no class.", flush=True)
        return is_stray


def _mistakes(reading: Reading) -> np.ndarray:
    return (reading.logits.argmax(axis=1) != reading.labels).astype(int)

"""The two who guess labels for field pictures: the model in training, and its teacher."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from keras_vac._utils.types import Picture
from keras_vac.augment import Damage
from keras_vac.data.split import Split
from keras_vac.field.guessing import Opinion, strays, usual_logits
from keras_vac.field.looks import FieldDamage
from keras_vac.images.framing import Framing, with_channels
from keras_vac.training.harm import Answers, survives_a_mirror
from keras_vac.training.head import LinearHead
from keras_vac.training.objectives.base import Reading
from keras_vac.training.plan import Plan
from keras_vac.training.student import Student
from keras_vac.training.teacher import Teacher

_MOST_VALIDATION = 300
_LEAST_FOR_THE_HEAD = 300
_PER_CLASS_FOR_THE_HEAD = 20


@dataclass(frozen=True)
class StudentGuesser:
    """It answers with whatever weights the model holds."""

    plan: Plan
    student: Student

    def read(self, pictures: Split) -> Reading:
        return self.student.read(pictures, self.plan.batches.framing)

    def on_validation(self, is_mirrored: bool = False) -> Reading:
        return self.read(_damaged_validation(self.plan, self.plan.batches.framing, is_mirrored))

    def opinion(self, pictures: Split) -> Opinion:
        return _opinion(self.read(pictures), self.on_validation())

    def strays_among(self, pictures: Split) -> np.ndarray:
        good = self.on_validation()
        return strays(self.read(pictures).features, good.features, good.labels)


@dataclass(frozen=True)
class TeacherGuesser:
    """It never changes, so it reads each picture once."""

    plan: Plan
    teacher: Teacher

    def read(self, pictures: Split) -> Reading:
        features = self.teacher.features_of(pictures)
        return Reading(self._head(features), features, pictures.labels)

    @cached_property
    def head_rows(self) -> np.ndarray:
        """Which training pictures its head is fitted to."""
        train = self.plan.data.train
        count = max(_LEAST_FOR_THE_HEAD, _PER_CLASS_FOR_THE_HEAD * self.plan.source.class_count)
        return train.limited_indices(count, seed=0)

    @cached_property
    def head_features(self) -> np.ndarray:
        return self.teacher.features_of(self.plan.data.train.take(self.head_rows))

    @cached_property
    def on_head_rows(self) -> Reading:
        return Reading(self._head(self.head_features), self.head_features, self._head_labels)

    @cached_property
    def on_validation(self) -> Reading:
        return self.read(_damaged_validation(self.plan, self.teacher.framing))

    def opinion(self, pictures: Split) -> Opinion:
        return _opinion(self.read(pictures), self.on_validation)

    def strays_in(self, opinion: Opinion) -> np.ndarray:
        return strays(opinion.features, self.head_features, self._head_labels)

    @property
    def _head_labels(self) -> np.ndarray:
        return self.plan.data.train.labels[self.head_rows]

    @cached_property
    def _head(self) -> LinearHead:
        class_count = self.plan.source.class_count
        return LinearHead.fitted(self.head_features, self._head_labels, class_count)


class Mistakes(NamedTuple):
    """Each guesser's, on the same pictures."""

    teachers: np.ndarray
    own: np.ndarray


def mistakes_on_validation(teacher: TeacherGuesser, student: StudentGuesser) -> Mistakes:
    """They count double for one that trained on those pictures, and would do worse on others."""
    data = student.plan.data
    teachers = teacher.on_validation.wrong.astype(int)
    if teacher.teacher.has_trained_on(data.held_out.validation):
        teachers *= 2
    if not data.validation_is_seen:
        return Mistakes(teachers, student.on_validation().wrong.astype(int))

    # Mirror images are less familiar still, and serve unless a mirror changes the classes.
    plain = _answers(student.on_validation())
    mirrored = _answers(student.on_validation(is_mirrored=True))
    fresher = mirrored if survives_a_mirror(plain, mirrored) else plain
    return Mistakes(teachers, 2 * fresher.wrong)


def _answers(reading: Reading) -> Answers:
    return Answers(special.softmax(reading.logits, axis=1), reading.labels)


def _opinion(field: Reading, validation: Reading) -> Opinion:
    return Opinion(field.logits, field.features, usual_logits(validation.logits, validation.labels))


def _damaged_validation(plan: Plan, framing: Framing, is_mirrored: bool = False) -> Split:
    """With the same damage for each picture, in whatever framing."""
    assert plan.data.validation is not None
    sample = plan.data.validation.limited(_MOST_VALIDATION, seed=0)
    pictures = _Damaged(sample, framing, plan.damage or Damage(), is_mirrored)
    return Split.of(pictures, sample.labels, sample.class_names)


@dataclass(frozen=True)
class _Damaged:
    pictures: Split
    framing: Framing
    damage: Damage
    is_mirrored: bool

    def __getitem__(self, index: int) -> Picture:
        picture = with_channels(self.framing(self.pictures.picture(index)), 3)
        if self.is_mirrored:
            picture = np.ascontiguousarray(picture[:, ::-1])
        random = np.random.default_rng(index)
        if isinstance(self.damage, FieldDamage):
            return self.damage.borrowed(picture, random)
        return self.damage.change(picture, random)

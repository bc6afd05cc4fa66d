"""The label or the guess of each field picture, for a given weight of the teacher's word."""

import numpy as np

from keras_vac.data.split import Split
from keras_vac.field.guessing import Guesses, Opinion, guess, worth_labelling
from keras_vac.field.pictures import UNKNOWN
from keras_vac.training.batches import one_hot
from keras_vac.training.guessers import Mistakes, StudentGuesser, TeacherGuesser

_LEAST_TO_GUESS = 50
_MOST_LABELLED_TO_READ = 500
_NEGLIGIBLE_WEIGHT = 0.05


class FieldLabels:
    """Whatever it returns is about `pictures`, with a row of zeros where it has nothing to say.

    The guessers are asked only about `_asked`: the pictures with no label, and some with one,
    without the strays.
    """

    def __init__(
        self, pictures: Split, student: StudentGuesser, teacher: TeacherGuesser | None
    ) -> None:
        self.pictures = pictures
        self._student = student
        rows = _rows_to_read(pictures.labels)
        read = pictures.take(rows)
        opinion = None
        if teacher:
            opinion = teacher.opinion(read)
            is_stray = teacher.strays_in(opinion)
        else:
            is_stray = student.strays_among(read)
        is_stray &= read.labels == UNKNOWN
        if is_stray.any():
            print(f"Leaving out {is_stray.sum():,} field pictures that fit no class.", flush=True)

        self._asked_rows = rows[~is_stray]
        self._asked = pictures.take(self._asked_rows)
        self._teachers_opinion = opinion.take(np.flatnonzero(~is_stray)) if opinion else None

    def given(self) -> np.ndarray:
        return one_hot(self.pictures.labels, self._student.plan.source.class_count)

    def given_or_guessed(self, teacher_weight: float) -> np.ndarray:
        targets = self.given()
        if self._can_guess():
            is_unknown = self._asked.labels == UNKNOWN
            guessed = self._guesses(teacher_weight).targets
            targets[self._asked_rows[is_unknown]] = guessed[is_unknown]
        return targets

    def teachers_features(self) -> np.ndarray:
        assert self._teachers_opinion is not None
        known = self._teachers_opinion.features
        features = np.zeros((len(self.pictures), known.shape[1]), np.float32)
        features[self._asked_rows] = known
        return features

    def mistakes_on_labels(self) -> Mistakes:
        assert self._teachers_opinion is not None
        labelled = np.flatnonzero(self._asked.labels != UNKNOWN)
        if not len(labelled):
            return Mistakes(np.empty(0, int), np.empty(0, int))
        pictures = self._asked.take(labelled)
        teachers_answers = self._teachers_opinion.logits[labelled].argmax(axis=1)
        return Mistakes(teachers_answers != pictures.labels, self._student.read(pictures).wrong)

    def worth_labelling(self, teacher_weight: float, count: int) -> np.ndarray:
        """Indices, the most useful first."""
        guesses = self._guesses(teacher_weight)
        return self._asked_rows[worth_labelling(guesses, self._asked.labels, count)]

    def _can_guess(self) -> bool:
        """A few pictures have no neighbours to mend a guess, and a guess is of one class only."""
        if self._student.plan.source.scores_each_class:
            return False
        return len(self._asked) >= _LEAST_TO_GUESS and UNKNOWN in self._asked.labels

    def _guesses(self, teacher_weight: float) -> Guesses:
        opinions: list[Opinion] = []
        weights = []
        if self._teachers_opinion and teacher_weight > _NEGLIGIBLE_WEIGHT:
            opinions.append(self._teachers_opinion)
            weights.append(teacher_weight)
        if teacher_weight < 1 - _NEGLIGIBLE_WEIGHT:
            opinions.append(self._student.opinion(self._asked))
            weights.append(1 - teacher_weight)
        shares = [weight / sum(weights) for weight in weights]
        return guess(opinions, shares, self._asked.labels)


def _rows_to_read(labels: np.ndarray) -> np.ndarray:
    is_read = labels == UNKNOWN
    labelled = np.random.default_rng(0).permutation(np.flatnonzero(~is_read))
    is_read[labelled[:_MOST_LABELLED_TO_READ]] = True
    return np.flatnonzero(is_read)

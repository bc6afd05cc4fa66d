"""The readings of one blurred dataset. tf.data reports only that one opens, draws or ends."""

import itertools
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from keras_vac._utils.errors import InputError
from keras_vac.curriculum.draws import Cursor, Draw, SigmaDraws
from keras_vac.curriculum.mistakes import READ_OUTSIDE_FIT, READ_OUTSIDE_FIT_AGAIN

# Outside a run, a look is free, and counting or adapting a layer may take a whole reading each.
_REFUSED_READING = 3
_BATCHES_IN_AN_ENDLESS_READING = 500


@dataclass(eq=False)
class Pass:
    """One reading, from the source's first element on.

    Attributes:
        cursor: Its place in the run. With None, its images stay sharp.
        is_preview: Whether it opened while no run was under way.
        is_stale: Whether a run has begun or ended since it opened.
        last_active: Orders the passes by when each last opened or drew.
    """

    cursor: Cursor | None
    is_preview: bool = False
    is_stale: bool = False
    has_ended: bool = False
    elements_read: int = 0
    last_active: int = 0

    @classmethod
    def sharp(cls) -> "Pass":
        return cls(cursor=None)


# Decides what a pass that opens now is for.
Steer = Callable[["Passes"], Pass]


class Passes:
    """Its methods are called on tf.data's threads.

    Attributes:
        length: The elements in a pass, if that is known.
    """

    def __init__(
        self,
        steer: Steer,
        count_elements: Callable[[], int],
        is_batched: bool,
        is_endless: bool,
        length: int | None,
    ) -> None:
        self.is_batched = is_batched
        self.is_endless = is_endless
        self.length = length
        self._steer = steer
        self._count_elements = count_elements
        self._passes: list[Pass] = []
        self._opening = threading.Lock()
        self._clock = itertools.count()
        self._preview_readings = 0

    def learn_length(self) -> None:
        """At the price of one reading of the source, if tf.data does not know it."""
        if self.length is None and not self.is_endless:
            self.length = self._count_elements()

    def make_stale(self) -> None:
        for one in self._passes:
            one.is_stale = True
        self._preview_readings = 0

    def open(self) -> int:
        """Returns the new pass's number."""
        with self._opening:
            reading = self._steer(self)
            reading.last_active = next(self._clock)
            self._passes.append(reading)
            return len(self._passes) - 1

    def draw(self, number: int, count: int) -> Draw | None:
        """For the pass's next element, which has `count` images."""
        reading = self._passes[number]
        reading.elements_read += 1
        reading.last_active = next(self._clock)
        if self._completes_a_reading(reading):
            self._warn_or_refuse_outside_fit(reading)
        if reading.cursor is None:
            return None
        return reading.cursor.next_draw(count)

    def draws_of(self, number: int) -> SigmaDraws:
        cursor = self._passes[number].cursor
        assert cursor is not None
        return cursor.draws

    def note_end(self) -> bool:
        """Of the pass that has run out. Returns whether tf.data may end it: not if it is stale."""
        reading = self._guess_which_ran_out()
        if reading is None:
            return True
        reading.has_ended = True
        if self.length is None:
            self._warn_or_refuse_outside_fit(reading)
        return not reading.is_stale

    def _completes_a_reading(self, reading: Pass) -> bool:
        """Keras stops at the last element where it knows the length, and never asks for more."""
        if self.is_endless:
            return reading.elements_read % _BATCHES_IN_AN_ENDLESS_READING == 0
        return reading.elements_read == self.length

    def _guess_which_ran_out(self) -> Pass | None:
        """tf.data does not say. Of those that may have, it is the one that was last active."""
        candidates = [reading for reading in self._passes if not reading.has_ended]
        if self.length is not None:
            candidates = [one for one in candidates if one.elements_read == self.length]
        return max(candidates, key=lambda reading: reading.last_active, default=None)

    def _warn_or_refuse_outside_fit(self, reading: Pass) -> None:
        """A `fit` that lacks the callback looks like any other reader, but it goes on reading."""
        if not reading.is_preview or reading.is_stale:
            return
        self._preview_readings += 1
        if self._preview_readings >= _REFUSED_READING:
            raise InputError(READ_OUTSIDE_FIT_AGAIN)
        warnings.warn(READ_OUTSIDE_FIT, stacklevel=1)

"""Giving each pass over a blurred dataset its place in one training run.

Keras makes an iterator for each epoch or, under `steps_per_epoch`, one for all, and tells a
callback neither which nor what it reads. So elements are counted into epochs, through pass after
pass, and the count starts anew only when a new iterator shows itself.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from keras_vac._utils.errors import InputError
from keras_vac.curriculum import mistakes
from keras_vac.curriculum.draws import Cursor, SigmaDraws
from keras_vac.curriculum.passes import Pass, Passes
from keras_vac.curriculum.schedule import Mix, changes_within

# A buffer's lead over the model is steady. One that grows in this many epochs is not a buffer's.
_EPOCHS_OF_GROWING_LEAD = 3


class _Moment(Enum):
    """What the model is doing as a pass opens."""

    FIRST_STEP = auto()
    MID_EPOCH = auto()
    END_OF_EPOCH = auto()  # Its last step, and the callbacks after it.
    VALIDATION = auto()


@dataclass
class _Count:
    """The count of one dataset's elements, since its iterator began.

    Attributes:
        latest: The pass that is drawing from the cursor.
        opened_at: When that pass opened.
        opened_in: The epoch in which it did.
        repeats: Whether a pass has opened at a moment that only a `repeat` would choose.
        lead: The elements by which the cursor was ahead of the model, at the last first step that
            opened a pass.
        unexplained_passes: How many have opened since then, at no moment that shows whose they are.
        epochs_of_growing_lead: How many such first steps in a row have found elements unused.
    """

    cursor: Cursor
    latest: Pass
    opened_at: _Moment
    opened_in: int
    repeats: bool = False
    lead: int = 0
    unexplained_passes: int = 0
    epochs_of_growing_lead: int = 0

    def note_lead(self, epoch: int) -> None:
        """As a pass opens in this epoch's first step.

        The lead grows steadily if an epoch trains on only part of its one pass, or if a callback
        reads a whole pass more.
        """
        assert self.cursor.elements_per_epoch is not None
        lead = self.cursor.lead_over(epoch)
        growth = lead - self.lead
        is_part_unused = self.unexplained_passes == 0 and 0 < growth < self.latest.elements_read
        is_a_pass_unused = self.unexplained_passes > 0 and growth >= self.cursor.elements_per_epoch
        is_steady = lead == growth * (epoch - self.cursor.first_epoch)
        if is_steady and (is_part_unused or is_a_pass_unused):
            self.epochs_of_growing_lead += 1
        else:
            self.epochs_of_growing_lead = 0
        self.lead = lead
        self.unexplained_passes = 0


def _is_surely_a_repeat(count: _Count, epoch: int, moment: _Moment) -> bool:
    """Whether a pass that opens now, after the last has ended, can be no new iterator's."""
    if moment is _Moment.MID_EPOCH:
        return True
    if moment is _Moment.FIRST_STEP:  # One new iterator opens one pass.
        return count.opened_at is moment and count.opened_in == epoch
    # Once the model has had the epoch's last element, another reader would begin right after it.
    return moment is _Moment.VALIDATION and count.cursor.lead_over(epoch + 1) > 0


class DatasetSteering:
    """The callback's hooks drive it, and `open_pass` is called on tf.data's threads.

    Args:
        params: The callback's, as Keras sets them.
        steps_per_call: The model's `steps_per_execution`.
    """

    def __init__(
        self,
        draws: SigmaDraws,
        datasets: Sequence[Passes],
        params: Mapping[str, Any],
        steps_per_call: int,
    ) -> None:
        self.draws = draws
        self._datasets = datasets
        self._epochs: int = params["epochs"]
        self._steps: int | None = params.get("steps")
        # A loop of the user's own reads once an epoch, unless its data are endless.
        self._in_fit = "verbose" in params
        self._steps_per_call = steps_per_call if self._in_fit else 1
        self._counts: dict[Passes, _Count] = {}
        self._for_validation: set[Passes] = set()
        self._epoch: int | None = None
        self._moment = _Moment.FIRST_STEP
        self._was_fed = False
        self._fault: str | None = None

        is_endless = any(dataset.is_endless for dataset in datasets)
        if is_endless and not self._in_fit and not self._steps:
            raise InputError(
                "The dataset repeats without end. Give the number of steps in an epoch."
            )
        has_changes = any(changes_within(draws.schedule, epoch) for epoch in range(self._epochs))
        for dataset in datasets:
            dataset.make_stale()
            steps_give_the_length = dataset.is_batched and self._steps
            if has_changes and not steps_give_the_length:
                dataset.learn_length()

    def begin_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        self._moment = _Moment.FIRST_STEP
        for dataset, count in list(self._counts.items()):
            has_run_out = count.cursor.lead_over(epoch) < 0
            if has_run_out or not count.cursor.spans_epochs:
                self._drop_count(dataset)

    def begin_step(self, step: int) -> None:
        if step == 0:
            return
        if self._moment is _Moment.FIRST_STEP:  # The model has just had the epoch's first batch.
            self._check_fed()
        self._raise_any_fault()
        is_last = self._steps is not None and step + self._steps_per_call >= self._steps
        self._moment = _Moment.END_OF_EPOCH if is_last else _Moment.MID_EPOCH

    def begin_validation(self) -> None:
        self._moment = _Moment.VALIDATION

    def end_validation(self) -> None:
        self._moment = _Moment.END_OF_EPOCH

    def end_epoch(self) -> Mix:
        assert self._epoch is not None
        self._raise_any_fault()
        if not self._was_checked_at_second_step():
            self._check_fed()
        self._moment = _Moment.END_OF_EPOCH
        return self.draws.mix(self._epoch)

    def _was_checked_at_second_step(self) -> bool:
        has_a_second_step = self._steps is None or self._steps > self._steps_per_call
        return self._in_fit and self._was_fed and has_a_second_step

    def end(self) -> None:
        for dataset in self._datasets:
            dataset.make_stale()

    def open_pass(self, dataset: Passes) -> Pass:
        epoch = self._epoch
        moment = self._moment
        if epoch is None:
            return Pass.sharp()
        count = self._counts.get(dataset)
        if count is None:
            return self._open_first(dataset, epoch, moment)
        if count.latest.has_ended:
            return self._open_next(count, epoch, moment)
        return self._open_beside(dataset, count, epoch, moment)

    def _open_first(self, dataset: Passes, epoch: int, moment: _Moment) -> Pass:
        """This dataset's elements are not being counted."""
        if moment is _Moment.VALIDATION:
            self._for_validation.add(dataset)
            return Pass.sharp()
        # A validation dataset's `repeat` may read ahead after validation is over.
        if dataset in self._for_validation:
            return Pass.sharp()
        return self._start_count(dataset, epoch, moment)

    def _open_beside(self, dataset: Passes, count: _Count, epoch: int, moment: _Moment) -> Pass:
        """The last pass has not ended, so this is another iterator's."""
        if moment is _Moment.VALIDATION:
            if count.cursor.spans_epochs and not dataset.is_endless:
                self._fault = mistakes.VALIDATES_ON_TRAINING_DATA
            return Pass.sharp()
        if moment is _Moment.FIRST_STEP and count.cursor.first_epoch < epoch:
            if count.opened_at is _Moment.VALIDATION and not count.repeats:
                self._fault = mistakes.VALIDATES_ON_TRAINING_DATA
            self._drop_count(dataset)
            return self._start_count(dataset, epoch, moment)
        # A second reader must not disturb the count.
        return Pass(Cursor(self.draws, epoch, epoch, count.cursor.epoch_length))

    def _open_next(self, count: _Count, epoch: int, moment: _Moment) -> Pass:
        """The last pass has ended, so this is its `repeat`, or the next epoch's iterator."""
        if not count.cursor.spans_epochs:
            if moment is _Moment.VALIDATION:
                return Pass.sharp()
            if self._in_fit and self._steps:  # Single images, in a second pass of one epoch.
                self._fault = mistakes.BATCH_FIRST
        elif _is_surely_a_repeat(count, epoch, moment):
            count.repeats = True
        elif moment is _Moment.FIRST_STEP and not count.repeats:
            self._note_new_iterator(count, epoch)
        else:
            count.unexplained_passes += 1
        count.latest = Pass(count.cursor)
        count.opened_at = moment
        count.opened_in = epoch
        return count.latest

    def _note_new_iterator(self, count: _Count, epoch: int) -> None:
        """It continues the count, which is right only if the model trained on all that was read."""
        if count.opened_at is _Moment.VALIDATION:
            self._fault = mistakes.VALIDATES_ON_TRAINING_DATA
        count.note_lead(epoch)
        if count.epochs_of_growing_lead >= _EPOCHS_OF_GROWING_LEAD:
            self._fault = mistakes.BATCHES_ARE_DROPPED

    def _start_count(self, dataset: Passes, epoch: int, moment: _Moment) -> Pass:
        """`epoch_length` places a batch within its epoch. `elements_per_epoch` ends the epoch."""
        cursor = Cursor(self.draws, epoch, self._epochs - 1, epoch_length=dataset.length)
        if dataset.is_batched and self._steps:
            batches = self._batches_that_keras_takes(self._steps)
            if self._steps != dataset.length:
                cursor.epoch_length = batches
            if self._in_fit or dataset.is_endless:
                cursor.elements_per_epoch = batches
        count = _Count(cursor, Pass(cursor), opened_at=moment, opened_in=epoch)
        if self._steps and dataset.length != cursor.elements_per_epoch:
            # With no step in mid-epoch a `repeat` may never show itself, so it is assumed.
            count.repeats = self._steps <= 2 * self._steps_per_call
        self._counts[dataset] = count
        return count.latest

    def _batches_that_keras_takes(self, steps: int) -> int:
        """It finishes a group of `steps_per_execution` past the epoch's end, if there are data."""
        return math.ceil(steps / self._steps_per_call) * self._steps_per_call

    def _drop_count(self, dataset: Passes) -> None:
        self._counts.pop(dataset).cursor.close()
        self.draws.tallies.clear()

    def _raise_any_fault(self) -> None:
        """On the training thread, where tf.data does not bury it in a traceback."""
        if self._fault:
            raise InputError(self._fault)

    def _check_fed(self) -> None:
        assert self._epoch is not None
        self._raise_any_fault()
        if self.draws.tallies[self._epoch]:
            self._was_fed = True
            return
        if not self._was_fed:
            raise InputError(mistakes.NEVER_FED)
        message = mistakes.NO_LONGER_FED.format(epoch=self._epoch + 1)
        if not any(dataset.is_batched for dataset in self._datasets):
            message += f" If there is no cache: {mistakes.BATCH_FIRST}"
        raise InputError(message)

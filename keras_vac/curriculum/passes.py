"""Which epoch each pass over the data belongs to, during one training run."""

import math
from typing import TYPE_CHECKING, Any

import keras

from keras_vac.curriculum.draws import Cursor, Draws
from keras_vac.curriculum.running_fit import FitCall
from keras_vac.curriculum.schedule import Mix, changes_within
from keras_vac.errors import InputError

if TYPE_CHECKING:
    from keras_vac.curriculum.pipeline import BlurMap

USAGE = "model.fit(curriculum.apply(dataset), callbacks=[curriculum])"
BATCH_FIRST = (
    "The curriculum cannot know where an epoch stops among single images that repeat without end, or under "
    "steps_per_epoch. Batch first: curriculum.apply(dataset.batch(batch_size))."
)


class Passes:
    """Hands a cursor to each pass, and checks that the model is really fed by them.

    Keras reads in one of two ways. Without `steps_per_epoch` each epoch has an iterator of its own, and gets a new
    cursor. With it one iterator spans the epochs, and so does its cursor, until the data run out.
    """

    def __init__(
        self,
        draws: Draws,
        maps: list["BlurMap"],
        fit: FitCall | None,
        epochs: int,
        steps: int | None,
        steps_per_call: int,
    ) -> None:
        self.draws = draws
        self.validating = False
        self._epochs = epochs
        self._steps = steps
        self._steps_per_call = steps_per_call
        if fit is None:
            self._spans_epochs = any(blur_map.endless for blur_map in maps)
        else:
            self._spans_epochs = fit.steps_per_epoch not in (None, known_length(fit.x))
        if self._spans_epochs:
            self._prepare_to_span(maps, fit)
        self._lengths = {blur_map: self._epoch_length(blur_map) for blur_map in maps}
        self._cursors: dict[BlurMap, Cursor] = {}
        self._iterator_began = self._epoch = self._steps_begun = 0
        self._iterator_goes_on = self._was_fed = False

    def _prepare_to_span(self, maps: list["BlurMap"], fit: FitCall | None) -> None:
        if not self._steps:
            raise InputError("The dataset repeats without end. Give the number of steps in an epoch.")
        # Keras finishes a group of `steps_per_execution` steps even past the end of the epoch.
        self._steps = math.ceil(self._steps / self._steps_per_call) * self._steps_per_call
        if fit and fit.validation_data is fit.x:
            raise InputError("validation_data is the curriculum's own dataset. Validate on one made without apply.")
        if fit and not any(blur_map.batched for blur_map in maps):
            images_per_epoch = self._steps * _first_batch_size(fit.x)
            if all(blur_map.length != images_per_epoch for blur_map in maps):
                raise InputError(BATCH_FIRST)

    def _epoch_length(self, blur_map: "BlurMap") -> int | None:
        """How many of this map's elements make an epoch."""
        if blur_map.batched and self._steps:
            return self._steps
        needed = any(changes_within(self.draws.schedule, epoch) for epoch in range(self._epochs))
        return blur_map.count() if needed and not self._spans_epochs else blur_map.length

    def cursor_for(self, blur_map: "BlurMap") -> Cursor | None:
        """The cursor of a pass that begins now. Validation gets none, and so sees sharp images."""
        if self.validating and not (self._spans_epochs and blur_map in self._cursors):
            return None
        if blur_map not in self._cursors:
            length = self._lengths.get(blur_map, self._steps if blur_map.batched else blur_map.length)
            cursor = Cursor(self.draws, self._iterator_began, length, self._spans_epochs, self._epochs - 1)
            self._cursors[blur_map] = cursor
        return self._cursors[blur_map]

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, self._steps_begun = epoch, 0
        if not self._iterator_goes_on:
            for blur_map in self._lengths:
                blur_map.forget_passes()
            self._iterator_began, self._cursors = epoch, {}
            self.draws.tallies.clear()

    def begin_step(self, step: int) -> None:
        if self._steps_begun == self._steps_per_call:  # The model has just had the epoch's first batch.
            self._check_fed()
        self._steps_begun = step + self._steps_per_call

    def end_epoch(self) -> Mix:
        ran_out = self._spans_epochs and self._ran_out()
        if not ran_out or not self._was_fed or self._steps == 1:
            self._check_fed()
        self._iterator_goes_on = self._spans_epochs and not ran_out
        return self.draws.mix(self._epoch)

    def _ran_out(self) -> bool:
        """Whether the data ended before the epoch's steps did. Keras then starts a new iterator."""
        epochs_read = self._epoch + 1 - self._iterator_began
        return not any(cursor.position >= epochs_read * (cursor.epoch_length or 0) for cursor in self._cursors.values())

    def _check_fed(self) -> None:
        if self.draws.tallies[self._epoch]:
            self._was_fed = True
        elif self._was_fed:
            raise InputError(
                f"No image passed through the curriculum in epoch {self._epoch + 1}: a .cache() after apply is "
                "replaying the first epoch's blur. Cache first: curriculum.apply(dataset.cache())."
            )
        else:
            raise InputError(
                "No image passed through the curriculum: fit was not given the dataset that apply returned, or a "
                f".cache() after apply is already full. Use {USAGE}, and cache before apply."
            )


def known_length(dataset: Any) -> int | None:
    """A dataset's number of elements, or None if it is endless or does not know."""
    length = int(dataset.cardinality()) if hasattr(dataset, "cardinality") else -1
    return length if length >= 0 else None


def _first_batch_size(dataset: Any) -> int:
    return len(keras.tree.flatten(next(iter(dataset)))[0]) if hasattr(dataset, "cardinality") else 0

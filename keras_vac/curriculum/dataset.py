"""The tf.data map that blurs a dataset's images, and how it is steered through one training run."""

import math
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import thread_count
from keras_vac.curriculum.diagnosis import BATCH_FIRST, USAGE
from keras_vac.curriculum.draws import Cursor, SigmaDraws
from keras_vac.curriculum.schedule import Mix, changes_within
from keras_vac.images.blur import SMALL_SIDE, blur_each, filter_matrix

_QUIET_SECONDS, _LONGEST_WAIT = 0.1, 5


class BlurMap:
    """One `apply`. Each pass over it asks `open_pass` for a cursor, and with None leaves its images as they are."""

    def __init__(
        self, source: Any, image_key: str | None, open_pass: Callable[["BlurMap"], Cursor | None], damage: Any
    ) -> None:
        import tensorflow as tf  # The rest of the curriculum runs without it.

        from keras_vac.images.datasets import check_dataset, find_images, holds_batches

        check_dataset(source)
        self._source, self._open_pass, self._place = source, open_pass, find_images(source.element_spec, image_key)
        self.batched = holds_batches(tf.nest.flatten(source.element_spec), self._place)
        length = int(source.cardinality())
        self.endless, self.length = length == tf.data.INFINITE_CARDINALITY, length if length >= 0 else None
        if self.endless and not self.batched:
            raise InputError(BATCH_FIRST)
        self.pass_ended, self._last_read = True, -math.inf
        self._damage = damage
        self._cursors: list[Cursor | None] = []

    def count(self) -> int | None:
        """The number of elements, at the price of one reading if tf.data does not know it."""
        if self.length is None and not self.endless:
            self.length = int(self._source.reduce(np.int64(0), lambda seen, _: seen + 1))
        return self.length

    def wait_until_idle(self) -> None:
        """Let an iterator finish reading ahead, so that a pass which it opens is not taken for the next reader's."""
        deadline = time.monotonic() + _LONGEST_WAIT
        while (rest := min(self._last_read + _QUIET_SECONDS, deadline) - time.monotonic()) > 0:
            time.sleep(rest)

    def dataset(self) -> Any:
        import tensorflow as tf

        from keras_vac.images.datasets import multiplied

        as_is, once = tf.autograph.experimental.do_not_convert, tf.data.Dataset.range(1)

        spec = tf.nest.flatten(self._source.element_spec)[self._place]
        # Small square images are blurred by stock operations, which spares a second call into Python.
        side = spec.shape[1] if self.batched and spec.shape.rank == 4 and spec.shape[1:].is_fully_defined() else 0
        in_graph = 0 < side <= SMALL_SIDE and side == spec.shape[2] and spec.dtype == tf.float32 and not self._damage

        def draw(pass_number: tf.Tensor, element: Any) -> tuple[Any, tf.Tensor]:
            count = tf.shape(tf.nest.flatten(element)[self._place])[0] if self.batched else 1
            work, dtype = (partial(self._draw_matrices, side), tf.float32) if in_graph else (self._draw, tf.float64)
            return element, tf.numpy_function(work, [pass_number, count], dtype)

        def blur(element: Any, drawn: tf.Tensor) -> Any:
            tensors = tf.nest.flatten(element)
            images = tensors[self._place]

            def blurred() -> tf.Tensor:
                if in_graph:
                    return multiplied(images, drawn)
                batch = tf.numpy_function(self._change, [images if self.batched else images[None], drawn], images.dtype)
                return batch if self.batched else batch[0]

            changed = tf.cond(tf.size(drawn) > 0, as_is(blurred), as_is(lambda: images))
            tensors[self._place] = tf.ensure_shape(changed, images.shape)
            return tf.nest.pack_sequence_as(element, tensors)

        def numbered(_: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.from_tensors(tf.reshape(tf.numpy_function(self._open, [], tf.int64), ())).repeat()

        numbers = once.flat_map(as_is(numbered))
        numbers = numbers.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))
        # Draws are made in order. Only the blur runs in parallel, and AUTOTUNE often leaves Python on one thread.
        drawn = tf.data.Dataset.zip(numbers, self._source).map(as_is(draw))
        blurred = drawn.map(as_is(blur), num_parallel_calls=thread_count(), deterministic=True)
        # A dataset of no elements, which tells when a reader has really come to the end.
        end = once.filter(as_is(lambda _: tf.reshape(tf.numpy_function(self._end, [], tf.bool), ())))
        end = end.map(as_is(lambda _: tf.experimental.Optional.empty(blurred.element_spec).get_value()))
        # Without a buffer of ours at the end, tf.data adds one that may grow to gigabytes.
        return blurred.concatenate(end.apply(tf.data.experimental.assert_cardinality(0))).prefetch(1)

    def _open(self) -> np.int64:
        self._last_read, cursor = time.monotonic(), self._open_pass(self)
        self._cursors.append(cursor)
        return np.int64(self._cursors.index(cursor))

    def _draw(self, pass_number: int, count: int) -> np.ndarray:
        """Empty if there is nothing to blur."""
        self._last_read, cursor = time.monotonic(), self._cursors[pass_number]
        sigmas, *place = cursor.next_sigmas(int(count)) if cursor else (np.zeros(count), 0, 0)
        # One tensor crosses into TensorFlow faster than two.
        return np.concatenate([sigmas, (pass_number, *place)]) if sigmas.any() else np.zeros(0)

    def _draw_matrices(self, side: int, pass_number: int, count: int) -> np.ndarray:
        levels, places = np.unique(self._draw(pass_number, count)[:-3], return_inverse=True)
        return np.array([filter_matrix(sigma, side, np.dtype("f4")) for sigma in levels.tolist()], "f4")[places]

    def _change(self, images: np.ndarray, drawn: np.ndarray) -> np.ndarray:
        sigmas, (pass_number, epoch, position) = drawn[:-3], map(int, drawn[-3:].tolist())
        if self._damage and (cursor := self._cursors[pass_number]):
            return cursor.draws.damaged(self._damage, images, sigmas, epoch, position)
        return blur_each(images, sigmas)

    def _end(self) -> bool:
        self._last_read, self.pass_ended = time.monotonic(), True
        return False


class DatasetSteering:
    """Gives each pass its place in the run, and checks that the model is really fed by them.

    Keras makes an iterator for each epoch or, under `steps_per_epoch`, one for all, and tells a callback neither which
    nor what it reads. So elements are counted into epochs, through pass after pass. The count starts anew only when a
    new iterator shows itself: the data ran out, or an epoch's first step opens a pass before the last has ended.
    """

    def __init__(self, draws: SigmaDraws, maps: list[BlurMap], params: Mapping[str, Any], steps_per_call: int) -> None:
        self.draws, self._epochs, self._steps = draws, params["epochs"], params.get("steps")
        self._in_fit = "verbose" in params  # A loop of the user's own reads once an epoch, unless its data are endless.
        self._steps_per_call = steps_per_call if self._in_fit else 1
        if not self._in_fit and not self._steps and any(blur_map.endless for blur_map in maps):
            raise InputError("The dataset repeats without end. Give the number of steps in an epoch.")
        needs_lengths = any(changes_within(draws.schedule, epoch) for epoch in range(self._epochs))
        for blur_map in maps:
            blur_map.wait_until_idle()
            if needs_lengths and not (blur_map.batched and self._steps):
                blur_map.count()
        self._cursors: dict[BlurMap, Cursor] = {}
        self._epoch, self._steps_begun = -1, 0
        self._validating = self._has_validated = self._was_fed = self._repeats = self._reads_anew = False

    def begin_epoch(self, epoch: int) -> None:
        self._epoch, self._steps_begun = epoch, 0
        for blur_map, cursor in list(self._cursors.items()):
            if not cursor.stride or cursor.ahead_of(epoch) < 0:
                self._drop(blur_map)

    def begin_step(self, step: int) -> None:
        if self._steps_begun == self._steps_per_call:  # The model has just had the epoch's first batch.
            self._check_fed()
        self._steps_begun = step + self._steps_per_call

    def validate(self, validating: bool) -> None:
        for blur_map, cursor in list(self._cursors.items()):
            if validating and not self._has_validated and cursor.stride and not cursor.ahead_of(self._epoch + 1):
                blur_map.wait_until_idle()  # A repeat may be about to open its next pass.
        self._validating, self._has_validated = validating, True

    def end_epoch(self) -> Mix:
        if not (self._in_fit and self._was_fed) or 0 < (self._steps or 0) <= self._steps_per_call:
            self._check_fed()
        return self.draws.mix(self._epoch)

    def cursor_for(self, blur_map: BlurMap) -> Cursor | None:
        """The cursor of a pass that opens now. Validation gets none, and so sees sharp images."""
        cursor, epoch = self._cursors.get(blur_map), self._epoch
        ahead = cursor.ahead_of(epoch + 1) if cursor and cursor.stride and blur_map.pass_ended else -1
        if epoch < 0 or (self._validating and not (ahead > 0 or (ahead == 0 and self._repeats))):
            return None
        self._repeats |= ahead >= 0
        if cursor and cursor.first_epoch < epoch and self._steps_begun <= self._steps_per_call:
            # A surplus may wait in a buffer. If each epoch has had a pass of its own all the same, it was dropped.
            cursor.surpluses += cursor.ahead_of(epoch) > 0
            self._reads_anew |= cursor.surpluses == cursor.passes == epoch - cursor.first_epoch > 2
            if not blur_map.pass_ended or self._reads_anew:
                self._drop(blur_map)
        if blur_map not in self._cursors:
            self._cursors[blur_map] = self._new_cursor(blur_map)
        elif cursor and cursor.stride and not blur_map.pass_ended:  # A second reader must not disturb the count.
            return Cursor(self.draws, epoch, epoch, cursor.epoch_length)
        blur_map.pass_ended = False
        self._cursors[blur_map].passes += 1
        return self._cursors[blur_map]

    def _new_cursor(self, blur_map: BlurMap) -> Cursor:
        length = stride = blur_map.length if self._steps else None  # Single images must make one pass an epoch.
        if blur_map.batched and self._steps:
            # Keras finishes a group of `steps_per_execution` steps even past the end of the epoch, if there are data.
            stride = math.ceil(self._steps / self._steps_per_call) * self._steps_per_call
            length = self._steps if self._steps == blur_map.length else stride
        spans_epochs = (self._in_fit or blur_map.endless) and not self._reads_anew
        return Cursor(
            self.draws, self._epoch, self._epochs - 1, length or blur_map.length, stride if spans_epochs else None
        )

    def _drop(self, blur_map: BlurMap) -> None:
        """Its iterator may still be reading ahead, for nobody."""
        self._cursors.pop(blur_map).last_epoch = -1
        self.draws.tallies.clear()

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

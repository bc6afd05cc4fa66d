"""The tf.data map that blurs a dataset's images."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac.curriculum.draws import Cursor
from keras_vac.curriculum.elements import check_dataset, find_images, holds_batches
from keras_vac.curriculum.passes import BATCH_FIRST, known_length
from keras_vac.errors import InputError
from keras_vac.images.blur import blur_each
from keras_vac.threads import thread_count

_NEW_PASS = -1


class BlurMap:
    """One `apply`: the source dataset, and the cursor that each pass over it reads its sigmas from.

    `open_pass` is asked for a cursor when a pass begins. None leaves that pass's images as they are.
    """

    def __init__(
        self, source: tf.data.Dataset, image_key: str | None, open_pass: Callable[["BlurMap"], Cursor | None]
    ) -> None:
        check_dataset(source)
        self.source = source
        self._image_index = find_images(source.element_spec, image_key)
        self.batched = holds_batches(tf.nest.flatten(source.element_spec), self._image_index)
        self.endless = bool(source.cardinality() == tf.data.INFINITE_CARDINALITY)
        if self.endless and not self.batched:
            raise InputError(BATCH_FIRST)
        self.length = known_length(source)
        self._open_pass = open_pass
        self._cursors: dict[int, Cursor | None] = {}
        self._pass_numbers = itertools.count()

    def count(self) -> int:
        """The number of elements, at the price of one reading if tf.data does not know it."""
        if self.length is None:
            self.length = int(self.source.reduce(np.int64(0), lambda seen, _: seen + 1))
        return self.length

    def forget_passes(self) -> None:
        """Cut off the iterators that `fit` has dropped. They may still be prefetching."""
        self._cursors = {}

    def dataset(self) -> tf.data.Dataset:
        # Draws are made in order, by `scan`, whose state is the pass's number. Only the blur runs in parallel.
        drawn = self.source.scan(np.int64(_NEW_PASS), self._draw_op)
        # AUTOTUNE often leaves a Python function on one thread.
        return drawn.map(self._blur_op, num_parallel_calls=thread_count(), deterministic=True)

    @tf.autograph.experimental.do_not_convert
    def _draw_op(self, pass_number: tf.Tensor, element: Any) -> tuple[tf.Tensor, tuple[Any, tf.Tensor]]:
        count = tf.shape(tf.nest.flatten(element)[self._image_index])[0] if self.batched else 1
        pass_number, sigmas = tf.numpy_function(self._draw, [pass_number, count], [tf.int64, tf.float64])
        return tf.ensure_shape(pass_number, []), (element, sigmas)

    def _draw(self, pass_number: int, count: int) -> tuple[np.int64, np.ndarray]:
        if pass_number == _NEW_PASS:
            pass_number = next(self._pass_numbers)
            self._cursors[pass_number] = self._open_pass(self)
        cursor = self._cursors.get(int(pass_number))
        return np.int64(pass_number), cursor.next_sigmas(int(count)) if cursor else np.zeros(count)

    @tf.autograph.experimental.do_not_convert
    def _blur_op(self, element: Any, sigmas: tf.Tensor) -> Any:
        tensors = tf.nest.flatten(element)
        images = tensors[self._image_index]
        blurred = tf.numpy_function(blur_each, [images if self.batched else images[None], sigmas], images.dtype)
        tensors[self._image_index] = tf.ensure_shape(blurred if self.batched else blurred[0], images.shape)
        return tf.nest.pack_sequence_as(element, tensors)

"""The tf.data pipeline that blurs a dataset's images. It needs TensorFlow, unlike the rest."""

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import thread_count
from keras_vac._utils.types import Images, Tensor
from keras_vac.curriculum.draws import Steerable
from keras_vac.curriculum.mistakes import BATCH_FIRST
from keras_vac.curriculum.passes import Passes, Steer
from keras_vac.images.blur import SMALL_SIDE, blur_each, filter_matrix
from keras_vac.images.datasets import check_dataset, find_images, holds_batches, multiplied

_without_autograph = tf.autograph.experimental.do_not_convert
# After an element's sigmas come the pass's number, the epoch and the position. One tensor crosses
# into TensorFlow faster than several.
_PLACE_FIELDS = 3
_MORE_THAN_ANY_BUFFER = 10_000
# Tensors in any nest of tuples and dicts.
Element = Tensor


class BlurMap:
    """One `apply`."""

    def __init__(
        self, source: tf.data.Dataset, image_key: str | None, damage: Steerable | None, steer: Steer
    ) -> None:
        check_dataset(source)
        self._source = source
        self._damage = damage
        self._image_index = find_images(source.element_spec, image_key)
        specs = tf.nest.flatten(source.element_spec)
        self._image_spec = specs[self._image_index]

        cardinality = int(source.cardinality())
        self.passes = Passes(
            steer,
            count_elements=self._count_elements,
            is_batched=holds_batches(specs, self._image_index),
            is_endless=cardinality == tf.data.INFINITE_CARDINALITY,
            length=cardinality if cardinality >= 0 else None,
        )
        if self.passes.is_endless and not self.passes.is_batched:
            raise InputError(BATCH_FIRST)
        self._blurs_in_graph = self._has_small_square_batches() and damage is None

    def dataset(self) -> tf.data.Dataset:
        numbered = tf.data.Dataset.zip(self._pass_numbers(), self._source)
        # Draws are made in order, and only the blur runs in parallel. AUTOTUNE would often leave
        # its Python on one thread.
        drawn = numbered.map(self._with_draw)
        blurred = drawn.map(self._blurred, num_parallel_calls=thread_count(), deterministic=True)
        # Without a buffer of ours at the end, tf.data adds one that may grow to gigabytes.
        return blurred.concatenate(self._ending(blurred.element_spec)).prefetch(1)

    def _count_elements(self) -> int:
        return int(self._source.reduce(np.int64(0), lambda count, _: count + 1))

    def _has_small_square_batches(self) -> bool:
        """Stock operations blur those, which spares a second call into Python."""
        shape = self._image_spec.shape
        if not (self.passes.is_batched and shape.rank == 4 and shape[1:].is_fully_defined()):
            return False
        return shape[1] == shape[2] <= SMALL_SIDE and self._image_spec.dtype == tf.float32

    def _pass_numbers(self) -> tf.data.Dataset:
        """Each reading of it opens a pass, and repeats that pass's number without end."""

        @_without_autograph
        def opened(_: tf.Tensor) -> tf.data.Dataset:
            number = tf.numpy_function(lambda: np.int64(self.passes.open()), [], tf.int64)
            return tf.data.Dataset.from_tensors(tf.reshape(number, ())).repeat()

        numbers = tf.data.Dataset.range(1).flat_map(opened)
        return numbers.apply(tf.data.experimental.assert_cardinality(tf.data.INFINITE_CARDINALITY))

    def _ending(self, element_spec: tf.TypeSpec) -> tf.data.Dataset:
        """A dataset of no elements, which tells when a reader has really come to a pass's end.

        A stale pass must not end, since a `repeat` would open another, to be taken for the present
        run's. It gets errors instead, which fill its reader's buffers and so stop it.
        """

        @_without_autograph
        def fails_to_end(_: tf.Tensor) -> tf.Tensor:
            may_end = tf.numpy_function(self.passes.note_end, [], tf.bool)
            return tf.logical_not(tf.reshape(may_end, ()))

        @_without_autograph
        def filler(_: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.range(_MORE_THAN_ANY_BUFFER)

        @_without_autograph
        def never_reached(_: tf.Tensor) -> Element:
            return tf.experimental.Optional.empty(element_spec).get_value()

        too_many = tf.data.Dataset.range(1).filter(fails_to_end).flat_map(filler)
        # For a stale pass there are elements, and the assertion raises an error for each.
        return too_many.apply(tf.data.experimental.assert_cardinality(0)).map(never_reached)

    @_without_autograph
    def _with_draw(self, pass_number: tf.Tensor, element: Element) -> tuple[Element, tf.Tensor]:
        count = 1
        if self.passes.is_batched:
            count = tf.shape(tf.nest.flatten(element)[self._image_index])[0]
        if self._blurs_in_graph:
            return element, tf.numpy_function(self._draw_matrices, [pass_number, count], tf.float32)
        return element, tf.numpy_function(self._draw_sigmas, [pass_number, count], tf.float64)

    @_without_autograph
    def _blurred(self, element: Element, drawn: tf.Tensor) -> Element:
        tensors = tf.nest.flatten(element)
        images = tensors[self._image_index]
        changed = tf.cond(
            tf.size(drawn) > 0,
            _without_autograph(lambda: self._changed(images, drawn)),
            _without_autograph(lambda: images),
        )
        tensors[self._image_index] = tf.ensure_shape(changed, images.shape)
        return tf.nest.pack_sequence_as(element, tensors)

    def _changed(self, images: tf.Tensor, drawn: tf.Tensor) -> tf.Tensor:
        if self._blurs_in_graph:
            return multiplied(images, drawn)
        if self.passes.is_batched:
            return tf.numpy_function(self._change_in_numpy, [images, drawn], images.dtype)
        return tf.numpy_function(self._change_in_numpy, [images[None], drawn], images.dtype)[0]

    def _draw_sigmas(self, pass_number: int, count: int) -> np.ndarray:
        """Empty if there is nothing to blur."""
        draw = self.passes.draw(int(pass_number), int(count))
        if draw is None or not draw.sigmas.any():
            return np.zeros(0)
        return np.concatenate([draw.sigmas, (pass_number, draw.epoch, draw.position)])

    def _draw_matrices(self, pass_number: int, count: int) -> np.ndarray:
        """A filter for each image, or none if there is nothing to blur."""
        sigmas = self._draw_sigmas(pass_number, count)[:-_PLACE_FIELDS]
        levels, level_of_image = np.unique(sigmas, return_inverse=True)
        side = self._image_spec.shape[1]
        matrices = [filter_matrix(sigma, side, np.dtype(np.float32)) for sigma in levels.tolist()]
        return np.array(matrices, np.float32)[level_of_image]

    def _change_in_numpy(self, images: Images, drawn: np.ndarray) -> Images:
        sigmas = drawn[:-_PLACE_FIELDS]
        if self._damage is None:
            return blur_each(images, sigmas)
        pass_number, epoch, position = drawn[-_PLACE_FIELDS:].astype(int).tolist()
        draws = self.passes.draws_of(pass_number)
        return draws.damaged(self._damage, images, sigmas, epoch, position)

"""A run's batches as a tf.data pipeline."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import thread_count
from keras_vac.augment.keras_cv_layers import PREFIX, keras_cv_layer
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.data.split import Split
from keras_vac.training.batches import Batch, Batches
from keras_vac.training.blur_log import BlurLog, Curriculum

TensorBatch = tuple[tf.Tensor, tf.Tensor]
# From a step's number and its batch to a changed batch.
Stage = Callable[[tf.Tensor, TensorBatch], TensorBatch]


class DatasetFeed:
    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._faults: list[BaseException] = []
        self._stages = self._stages_after_the_blur()
        self.curriculum = self._curriculum()

    def _stages_after_the_blur(self) -> list[Stage]:
        batches = self._batches
        stages = []
        if batches.changes:
            stages.append(self._numpy_stage(batches.changed))
        for name in batches.settings.augment:
            if name.startswith(PREFIX):
                stages.append(_layer_stage(keras_cv_layer(name, batches.settings.seed)))
        if batches.mixings:
            stages.append(self._numpy_stage(batches.mixed))
        return stages

    def _curriculum(self) -> Curriculum | None:
        settings = self._batches.settings
        if settings.schedule is None:
            return None
        if self._batches.steered_damage:
            return BlurLog(self._batches.steered_damage.draws)
        return BlurCurriculum(
            schedule=settings.schedule, per_batch=settings.sigma_per_batch, seed=settings.seed
        )

    def prepared(self, model: keras.Model) -> keras.Model:
        return model

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """tf.data buries an error of ours, such as a file that has gone, in a traceback."""
        try:
            yield
        except tf.errors.OpError:
            if self._faults:
                raise self._faults[0] from None
            raise

    def training(self, first_epoch: int) -> tf.data.Dataset:
        batches = self._batches
        steps = tf.data.Dataset.counter(first_epoch * batches.steps_per_epoch)
        dataset = self._loaded(steps, batches.cropped, batches.target_width)
        if isinstance(self.curriculum, BlurCurriculum):
            dataset = self.curriculum.apply(dataset)
        for stage in self._stages:
            numbered = tf.data.Dataset.zip(steps, dataset)
            dataset = numbered.map(stage, thread_count(), deterministic=True)
        return _for_model(dataset)

    def validation(self, split: Split) -> tf.data.Dataset:
        batches = self._batches
        numbers = tf.data.Dataset.range(batches.count_for(split))
        load = partial(batches.of_validation, split)
        return _for_model(self._loaded(numbers, load, batches.class_count))

    def _loaded(
        self, numbers: tf.data.Dataset, load: Callable[[int], Batch], target_width: int
    ) -> tf.data.Dataset:
        @tf.autograph.experimental.do_not_convert
        def load_op(number: tf.Tensor) -> TensorBatch:
            return self._in_numpy(load, [number], tf.uint8, target_width)

        return numbers.map(load_op, thread_count(), deterministic=True)

    def _numpy_stage(self, augment: Callable[..., Batch]) -> Stage:
        @tf.autograph.experimental.do_not_convert
        def stage(step: tf.Tensor, batch: TensorBatch) -> TensorBatch:
            return self._in_numpy(augment, [step, *batch], tf.float32, self._batches.target_width)

        return stage

    def _in_numpy(
        self,
        work: Callable[..., Batch],
        inputs: list[tf.Tensor],
        image_type: tf.DType,
        target_width: int,
    ) -> TensorBatch:
        noting = partial(self._noting_faults, work)
        types = [image_type, tf.float32]
        images, targets = tf.numpy_function(noting, inputs, types, stateful=False)
        images = tf.ensure_shape(images, (None, *self._batches.framing.size, 3))
        targets = tf.ensure_shape(targets, (None, target_width))
        return images, targets

    def _noting_faults(self, work: Callable[..., Batch], *arguments: np.ndarray) -> Batch:
        try:
            return work(*arguments)
        except (InputError, MemoryError) as error:
            self._faults.append(error)
            raise


def _layer_stage(layer: keras.Layer) -> Stage:
    # KerasCV's layers rely on AutoGraph.
    def stage(step: tf.Tensor, batch: TensorBatch) -> TensorBatch:
        images, labels = batch
        result = layer({"images": tf.cast(images, tf.float32), "labels": labels})
        images = tf.ensure_shape(result["images"], images.shape)
        labels = tf.ensure_shape(result["labels"], labels.shape)
        return images, labels

    return stage


def _for_model(batches: tf.data.Dataset) -> tf.data.Dataset:
    @tf.autograph.experimental.do_not_convert
    def as_floats(images: tf.Tensor, targets: tf.Tensor) -> TensorBatch:
        return tf.cast(images, tf.float32), targets

    # Closing an iterator waits for its tuner, which may be asleep for up to a minute.
    options = tf.data.Options()
    options.autotune.enabled = False
    return batches.map(as_floats).prefetch(2).with_options(options)

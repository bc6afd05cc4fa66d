"""A run's batches as a tf.data pipeline."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac.augment.keras_cv_layers import PREFIX, keras_cv_layer
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.data.split import Split
from keras_vac.training.array_feed import HostBlur
from keras_vac.training.batches import Batch, Batches

Tensors = tuple[tf.Tensor, tf.Tensor]
Stage = Callable[[tf.Tensor, Tensors], Tensors]


class DatasetFeed:
    def __init__(self, batches: Batches) -> None:
        self._batches, settings = batches, batches.settings
        self._faults: list[BaseException] = []
        self.curriculum: BlurCurriculum | HostBlur | None = HostBlur(batches.steering) if batches.steering else None
        if not batches.steering and (schedule := settings.schedule):
            self.curriculum = BlurCurriculum(schedule=schedule, per_batch=settings.sigma_per_batch, seed=settings.seed)
        layers = [keras_cv_layer(name, settings.seed) for name in settings.augment if name.startswith(PREFIX)]
        self._stages = [
            *([self._numpy_stage(batches.changed)] if batches.changes else []),
            *map(_layer_stage, layers),
            *([self._numpy_stage(batches.mixed)] if batches.mixings else []),
        ]

    def prepared(self, model: keras.Model) -> keras.Model:
        return model

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """tf.data buries an error of ours, such as a file that has gone, in a traceback of its own."""
        try:
            yield
        except tf.errors.OpError as error:
            raise (self._faults[0] if self._faults else error) from None

    def _noting_faults(self, work: Callable[..., Batch], *arguments: Any) -> Batch:
        try:
            return work(*arguments)
        except (InputError, MemoryError) as error:
            self._faults.append(error)
            raise

    def training(self, first_epoch: int) -> tf.data.Dataset:
        """Epoch after epoch, without end."""
        steps = tf.data.Dataset.counter(first_epoch * self._batches.steps_per_epoch)
        dataset = self._loaded(steps, self._batches.cropped)
        if isinstance(self.curriculum, BlurCurriculum):
            dataset = self.curriculum.apply(dataset)
        for stage in self._stages:
            dataset = tf.data.Dataset.zip(steps, dataset).map(stage, tf.data.AUTOTUNE, deterministic=True)
        return _for_model(dataset)

    def validation(self, split: Split) -> tf.data.Dataset:
        numbers = tf.data.Dataset.range(self._batches.count_for(split))
        return _for_model(self._loaded(numbers, partial(self._batches.of_validation, split), self._batches.class_count))

    def _loaded(
        self, numbers: tf.data.Dataset, load: Callable[[int], Batch], width: int | None = None
    ) -> tf.data.Dataset:
        @tf.autograph.experimental.do_not_convert
        def load_op(number: tf.Tensor) -> Tensors:
            images, labels = tf.numpy_function(
                partial(self._noting_faults, load), [number], [tf.uint8, tf.float32], stateful=False
            )
            return self._shaped(images, labels, width)

        return numbers.map(load_op, tf.data.AUTOTUNE, deterministic=True)

    def _numpy_stage(self, augment: Callable[..., Batch]) -> Stage:
        @tf.autograph.experimental.do_not_convert
        def stage(step: tf.Tensor, batch: Tensors) -> Tensors:
            return self._shaped(
                *tf.numpy_function(
                    partial(self._noting_faults, augment), [step, *batch], [tf.float32, tf.float32], stateful=False
                )
            )

        return stage

    def _shaped(self, images: tf.Tensor, labels: tf.Tensor, width: int | None = None) -> Tensors:
        size, targets = self._batches.settings.image_size, self._batches.targets
        classes = width or (self._batches.class_count if targets is None else targets.shape[1])
        return tf.ensure_shape(images, (None, *size, 3)), tf.ensure_shape(labels, (None, classes))


def _layer_stage(layer: Any) -> Stage:
    def stage(step: tf.Tensor, batch: Tensors) -> Tensors:  # KerasCV's layers rely on AutoGraph.
        images, labels = batch
        result = layer({"images": tf.cast(images, tf.float32), "labels": labels})
        return tf.ensure_shape(result["images"], images.shape), tf.ensure_shape(result["labels"], labels.shape)

    return stage


def _for_model(batches: tf.data.Dataset) -> tf.data.Dataset:
    as_floats = tf.autograph.experimental.do_not_convert(lambda images, labels: (tf.cast(images, tf.float32), labels))
    return batches.map(as_floats).prefetch(2)

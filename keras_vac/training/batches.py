"""The batches of a run. Each is a function of the seed and its number alone, so a run can resume at any epoch."""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import tensorflow as tf

from keras_vac.augment.crops import resized_crop, shifted
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.data.split import Split
from keras_vac.errors import InputError
from keras_vac.training.augmenting import augmentation_steps
from keras_vac.training.settings import Settings

_SHUFFLE, _CROP, _AUGMENT = range(3)
Batch = tuple[np.ndarray, np.ndarray]


class Batches:
    """One worker's share of every batch. Together the workers see each image once an epoch."""

    def __init__(
        self, split: Split, class_count: int, settings: Settings, worker: int = 0, workers: int = 1, replicas: int = 1
    ) -> None:
        if min(settings.batch_size, len(split)) < replicas:
            raise InputError(f"{replicas} devices need at least one image each. Raise --batch_size, or give more data.")
        self._split, self._settings, self._worker, self._workers = split, settings, worker, workers
        self._starts = list(range(0, len(split), settings.batch_size))
        if len(self._starts) > 1 and len(split) % settings.batch_size in range(1, 2 * replicas):
            self._starts.pop()  # Too few for batch normalisation on every device, so they join the batch before.
        self._starts.append(len(split))
        self.steps_per_epoch = len(self._starts) - 1
        self._order = lru_cache(maxsize=2)(self._shuffle)
        self._class_count = class_count
        self._augmentations = augmentation_steps(settings, partial(self._random, _AUGMENT))

    def indices(self, step: int) -> np.ndarray:
        epoch, place = divmod(step, self.steps_per_epoch)
        return self._order(epoch)[self._starts[place] : self._starts[place + 1]][self._worker :: self._workers]

    def dataset(self, first_epoch: int, curriculum: BlurCurriculum | None) -> tf.data.Dataset:
        """Epoch after epoch, without end: crop and flip, blur, then any other augmentation."""
        steps = tf.data.Dataset.counter(first_epoch * self.steps_per_epoch)
        batches = _loaded(steps, self._load, self._class_count, self._settings)
        if curriculum:
            batches = curriculum.apply(batches)
        for augment in self._augmentations:
            batches = tf.data.Dataset.zip(steps, batches).map(augment, tf.data.AUTOTUNE, deterministic=True)
        return _for_model(batches)

    def _shuffle(self, epoch: int) -> np.ndarray:
        return np.random.default_rng([self._settings.seed, _SHUFFLE, epoch]).permutation(len(self._split))

    def _random(self, purpose: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, purpose, int(step), self._worker])

    def _load(self, step: int) -> Batch:
        settings, framing = self._settings, self._settings.framing
        indices, random = self.indices(int(step)), self._random(_CROP, step)
        images = np.empty((len(indices), *framing.size, framing.channels), np.uint8)
        for place, picture in enumerate(map(self._split.picture, indices.tolist())):
            if settings.crop == "resized":
                images[place] = resized_crop(picture, framing, settings.min_crop_area, random)
            else:
                images[place] = shifted(framing(picture), random) if settings.crop == "shift" else framing(picture)
        if settings.flip:
            flipped = random.random(len(images)) < 0.5
            images[flipped] = images[flipped, :, ::-1]
        return images, self._split.labels[indices]


def validation_batches(split: Split, class_count: int, settings: Settings) -> tf.data.Dataset:
    def load(start: int) -> Batch:
        indices = np.arange(start, min(start + settings.batch_size, len(split)))
        return np.stack([settings.framing(split.picture(index)) for index in indices.tolist()]), split.labels[indices]

    return _for_model(_loaded(tf.data.Dataset.range(0, len(split), settings.batch_size), load, class_count, settings))


def _loaded(
    keys: tf.data.Dataset, load: Callable[[int], Batch], class_count: int, settings: Settings
) -> tf.data.Dataset:
    @tf.autograph.experimental.do_not_convert
    def load_op(key: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        images, labels = tf.numpy_function(load, [key], [tf.uint8, tf.int64], stateful=False)
        one_hot = tf.one_hot(tf.ensure_shape(labels, (None,)), class_count)
        return tf.ensure_shape(images, (None, *settings.image_size, 3)), one_hot

    return keys.map(load_op, tf.data.AUTOTUNE, deterministic=True)


def _for_model(batches: tf.data.Dataset) -> tf.data.Dataset:
    as_floats = tf.autograph.experimental.do_not_convert(lambda images, labels: (tf.cast(images, tf.float32), labels))
    return batches.map(as_floats).prefetch(2)

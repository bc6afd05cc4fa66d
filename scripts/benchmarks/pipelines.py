"""Blur and RandAugment in tf.data, on float32 batches, and their peers."""

import os
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

import keras_vac as vac
from benchmarks.pictures import pictures
from benchmarks.timing import Work, warmed_up
from keras_vac._utils.startup import start_keras

if TYPE_CHECKING:
    import tensorflow as tf

_BATCH_SIZES = {32: 128, 224: 32}  # By the images' side.
_AUTOTUNE = -1  # tf.data's own value.


def _batch(side: int) -> np.ndarray:
    return pictures(_BATCH_SIZES[side], side).astype(np.float32)


def _dataset(side: int) -> "tf.data.Dataset":
    start_keras()
    import tensorflow as tf

    return tf.data.Dataset.from_tensors(_batch(side)).repeat()


def _reading(dataset: "tf.data.Dataset", batches: int, should_change: bool = True) -> Work:
    """The work of reading so many batches.

    All come from one iterator, because closing one can wait for tf.data's tuner about as long as
    it has run.
    """
    iterator = iter(dataset)
    first = next(iterator)
    has_changed = not np.array_equal(first, _batch(first.shape[1]))
    assert has_changed == should_change, "The pipeline does not do the work named."

    def read() -> None:
        for _ in islice(iterator, batches):
            pass

    return warmed_up(read)


def curriculum_blur(side: int, batches: int, mix: dict[float, float]) -> Work:
    source = _dataset(side)
    import keras

    curriculum = vac.BlurCurriculum(schedule=vac.Schedule.from_function(lambda epoch: mix))
    dataset = curriculum.apply(source)
    callbacks = keras.callbacks.CallbackList([curriculum], epochs=1, steps=1000 * batches)
    callbacks.on_train_begin()
    callbacks.on_epoch_begin(0)
    return _reading(dataset, batches, should_change=any(sigma > 0 for sigma in mix))


def keras_blur(batches: int) -> Work:
    source = _dataset(32)
    import keras

    # Its sigma cannot exceed 1. The kernel's size sets the cost, and is that of sigma 2.
    layer = keras.layers.RandomGaussianBlur(factor=(1, 1), kernel_size=13, sigma=(1, 1))
    return _reading(source.map(layer, num_parallel_calls=_AUTOTUNE), batches)


def opencv_blur(batches: int) -> Work:
    """Outside tf.data, with one image on each core at a time."""
    import cv2

    cv2.setNumThreads(1)
    cores = len(os.sched_getaffinity(0))
    pool = ThreadPoolExecutor(cores)
    images = _batch(224)

    def blur_batch(_: int) -> None:
        for image in images:
            cv2.GaussianBlur(image, (49, 49), 8)

    return warmed_up(lambda: list(pool.map(blur_batch, range(batches))))


def randaugment(batches: int) -> Work:
    source = _dataset(32)
    return _reading(vac.augment.RandAugment().apply(source), batches)


def keras_randaugment(batches: int) -> Work:
    source = _dataset(32)
    import keras

    layer = keras.layers.RandAugment(num_ops=2, factor=0.3)
    return _reading(source.map(layer, num_parallel_calls=_AUTOTUNE), batches)

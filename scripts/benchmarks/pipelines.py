"""Blur and RandAugment in tf.data, on float32 batches, and their peers."""

import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np

import keras_vac as vac
from benchmarks.pictures import pictures
from benchmarks.referee import Work, warmed_up
from keras_vac._utils.startup import start_keras

_BATCH_SIZES = {32: 128, 224: 32}


def _batch(side: int) -> np.ndarray:
    return pictures(_BATCH_SIZES[side], side).astype(np.float32)


def _dataset(side: int) -> Any:
    start_keras()
    import tensorflow as tf

    return tf.data.Dataset.from_tensors(_batch(side)).repeat()


def _reading(dataset: Any, batches: int, changes: bool = True) -> Work:
    """From one iterator, because closing one can wait for tf.data's tuner about as long as it has run."""
    iterator = iter(dataset)
    first = next(iterator)
    assert np.array_equal(first, _batch(first.shape[1])) != changes, (
        "The pipeline does not do the work named."
    )
    return warmed_up(lambda: deque(islice(iterator, batches), maxlen=0))


def curriculum_blur(side: int, batches: int, mix: dict[float, float]) -> Work:
    source = _dataset(side)
    import keras

    curriculum = vac.BlurCurriculum(schedule=vac.Schedule.from_function(lambda epoch: mix))
    dataset = curriculum.apply(source)
    callbacks = keras.callbacks.CallbackList([curriculum], epochs=1, steps=1000 * batches)
    callbacks.on_train_begin()
    callbacks.on_epoch_begin(0)
    return _reading(dataset, batches, changes=any(mix))


def keras_blur(batches: int) -> Work:
    source = _dataset(32)
    import keras

    # Its sigma cannot exceed 1. The kernel's size sets the cost, and is that of sigma 2.
    layer = keras.layers.RandomGaussianBlur(factor=(1, 1), kernel_size=13, sigma=(1, 1))
    return _reading(source.map(layer, num_parallel_calls=-1), batches)


def opencv_blur(batches: int) -> Work:
    """Outside tf.data, with one image on each core at a time."""
    import cv2

    cv2.setNumThreads(1)
    pool, images = ThreadPoolExecutor(len(os.sched_getaffinity(0))), _batch(224)

    def blur(_: int) -> None:
        for image in images:
            cv2.GaussianBlur(image, (49, 49), 8)

    return warmed_up(lambda: list(pool.map(blur, range(batches))))


def randaugment(batches: int) -> Work:
    source = _dataset(32)
    return _reading(vac.augment.RandAugment().apply(source), batches)


def keras_randaugment(batches: int) -> Work:
    source = _dataset(32)
    import keras

    return _reading(
        source.map(keras.layers.RandAugment(num_ops=2, factor=0.3), num_parallel_calls=-1), batches
    )

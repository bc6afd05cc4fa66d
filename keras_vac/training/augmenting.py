"""The augmentations that follow the blur, as steps of a run's input pipeline."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac.augment import AutoAugment, ColorJitter, CutMix, MixUp, RandAugment
from keras_vac.augment.base import Augmentation
from keras_vac.augment.keras_cv_layers import PREFIX, keras_cv_layer
from keras_vac.training.settings import Settings

Batch = tuple[tf.Tensor, tf.Tensor]
Step = Callable[[tf.Tensor, Batch], Batch]
_ON_PIXELS = {"randaugment": RandAugment(), "autoaugment": AutoAugment()}
_MIXING = {"cutmix": CutMix(), "mixup": MixUp()}


def augmentation_steps(settings: Settings, random_for: Callable[[int], np.random.Generator]) -> list[Step]:
    """Each maps a batch's number, images and one-hot labels to float32 images and labels.

    The order is fixed, whatever the flag's: colour jitter, the policies, KerasCV's layers, then mixing.
    """
    ours: list[Augmentation] = [ColorJitter(settings.color_jitter)] if settings.color_jitter else []
    ours += [augmentation for name, augmentation in _ON_PIXELS.items() if name in settings.augment]
    layers = [keras_cv_layer(name, settings.seed) for name in settings.augment if name.startswith(PREFIX)]
    mixing: list[Augmentation] = [augmentation for name, augmentation in _MIXING.items() if name in settings.augment]
    return [
        *([_numpy_step(ours, random_for)] if ours else []),
        *map(_layer_step, layers),
        *([_numpy_step(mixing, lambda number: random_for(number).spawn(1)[0])] if mixing else []),
    ]


def _numpy_step(augmentations: list[Augmentation], random_for: Callable[[int], np.random.Generator]) -> Step:
    def augment(number: int, images: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        random = random_for(number)
        for augmentation in augmentations:
            images, labels = augmentation(images, labels, random)
        return images.astype(np.float32), labels

    @tf.autograph.experimental.do_not_convert
    def step(number: tf.Tensor, batch: Batch) -> Batch:
        images, labels = batch
        results = tf.numpy_function(augment, [number, images, labels], [tf.float32, tf.float32], stateful=False)
        return tf.ensure_shape(results[0], images.shape), tf.ensure_shape(results[1], labels.shape)

    return step


def _layer_step(layer: Any) -> Step:
    def step(number: tf.Tensor, batch: Batch) -> Batch:  # KerasCV's layers rely on AutoGraph.
        images, labels = batch
        result = layer({"images": tf.cast(images, tf.float32), "labels": labels})
        return tf.ensure_shape(result["images"], images.shape), tf.ensure_shape(result["labels"], labels.shape)

    return step

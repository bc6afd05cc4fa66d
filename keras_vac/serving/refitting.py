"""Giving a model another's input size and order of classes."""

from dataclasses import replace

import numpy as np
import tensorflow as tf

from keras_vac.formats.base import ModelFormat
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.opening import OpenModel
from keras_vac.images.framing import PIXEL_RANGE, Framing
from keras_vac.serving.traced import Traced


def refitted(opened: OpenModel, framing: Framing, order: np.ndarray) -> OpenModel:
    """`order` has, for each output of the result, the model's own."""
    own = opened.framing()
    has_the_input = (own.size, own.channels) == (framing.size, framing.channels)
    if has_the_input and np.array_equal(order, np.arange(len(order))):
        return opened
    model = _Refitted(opened, framing, order)
    names = opened.classifier.class_names
    classifier = Classifier(
        model,
        PIXEL_RANGE,
        resize=own.resize,
        class_names=[names[output] for output in order] if names else None,
        crop_fraction=own.crop_fraction,
    )
    return replace(opened, classifier=classifier, model=model)


class _Refitted(ModelFormat):
    last_activation = "linear"
    takes_pixels = True

    def __init__(self, opened: OpenModel, framing: Framing, order: np.ndarray) -> None:
        self._traced = Traced(opened, opened.trained_on, is_for_device=True)
        self._order = order
        self.kind = opened.model.kind
        self.family = opened.model.family
        self.seen = opened.seen
        self.recorded = self._traced.description.copy()
        self.input_shape = (None, *framing.size, framing.channels)

    def __call__(self, images: np.ndarray) -> tf.Tensor:
        return self.trace(tf.constant(images))

    def trace(self, images: tf.Tensor) -> tf.Tensor:
        framing = self._traced.framing
        if tuple(images.shape[1:3]) != framing.size:
            images = tf.image.resize(images, framing.size)
        if images.shape[3] < framing.channels:
            images = tf.concat([images] * framing.channels, axis=3)
        if images.shape[3] > framing.channels:
            images = tf.image.rgb_to_grayscale(images)
        logits = self._traced.module.logits(images)["logits"]
        return tf.gather(logits, self._order, axis=1)

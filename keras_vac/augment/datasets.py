"""Running an augmentation, which is written in NumPy, inside tf.data."""

import zlib
from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.types import Images
from keras_vac.images.datasets import check_dataset, find_images

if TYPE_CHECKING:
    from keras_vac.augment.base import Augmentation

_LABEL_KEYS = ("labels", "label")


def augment_dataset(
    augmentation: "Augmentation", dataset: tf.data.Dataset, seed: int
) -> tf.data.Dataset:
    """Replace each element's images, and its labels if the augmentation mixes them."""
    check_dataset(dataset)
    check_whole("seed", seed, minimum=0)
    indices = _indices_to_replace(augmentation, dataset.element_spec)
    stream = zlib.crc32(type(augmentation).__name__.encode())

    def augment_arrays(
        key: int, images: Images, labels: np.ndarray | None = None
    ) -> list[np.ndarray]:
        random = np.random.default_rng([stream, key])
        new_images, new_labels = augmentation(images, labels, random)
        if augmentation.mixes_labels:
            return [new_images, new_labels]
        return [new_images]

    # A blank batch gives the results' types, and bad labels fail here and not inside a graph.
    specs = tf.nest.flatten(dataset.element_spec)
    blanks = _blank_batch(*(specs[index] for index in indices))
    examples = augment_arrays(0, *blanks)
    dtypes = [example.dtype for example in examples]

    @tf.autograph.experimental.do_not_convert
    def augment_element(key: tf.Tensor, element: object) -> object:
        tensors = tf.nest.flatten(element)
        inputs = [tensors[index] for index in indices]
        outputs = tf.numpy_function(augment_arrays, [key, *inputs], dtypes, stateful=False)
        # A lone output does not come in a list.
        for index, output, example in zip(indices, tf.nest.flatten(outputs), examples, strict=True):
            tensors[index] = _with_static_shape(output, tensors[index], example)
        return tf.nest.pack_sequence_as(element, tensors)

    keys = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    keyed = tf.data.Dataset.zip(keys, dataset)
    return keyed.map(augment_element, tf.data.AUTOTUNE, deterministic=True)


def _indices_to_replace(augmentation: "Augmentation", element_spec: object) -> list[int]:
    """Where the images, and then any labels to mix, lie among an element's flattened tensors."""
    name = type(augmentation).__name__
    specs = tf.nest.flatten(element_spec)
    image_index = find_images(element_spec, None)
    if specs[image_index].shape.rank != 4:
        raise InputError(
            f"{name} takes batches of shape (N, height, width, channels). Batch before apply."
        )
    if not augmentation.mixes_labels:
        return [image_index]
    indices = tf.nest.pack_sequence_as(element_spec, range(len(specs)))
    return [image_index, _find_labels(indices, name)]


def _find_labels(indices: object, name: str) -> int:
    """The labels' index, given an element whose tensors are replaced by their indices."""
    if isinstance(indices, tuple) and len(indices) == 2 and isinstance(indices[1], int):
        return indices[1]
    if isinstance(indices, Mapping):
        for key in _LABEL_KEYS:
            if key in indices:
                return indices[key]
    raise InputError(
        f"{name} mixes labels, so it takes (images, labels), "
        'or a dict with "images" and "labels". Sample weights cannot be mixed; leave them out.'
    )


def _blank_batch(
    image_spec: tf.TensorSpec, label_spec: tf.TensorSpec | None = None
) -> list[np.ndarray]:
    """Small black images, and labels of zeros if there is a spec for them."""
    image_dtype = image_spec.dtype.as_numpy_dtype
    if label_spec is None:
        return [np.zeros((1, 32, 32, 3), image_dtype)]
    label_shape = [length or 2 for length in label_spec.shape]  # An unknown length is None.
    labels = np.zeros(label_shape, label_spec.dtype.as_numpy_dtype)
    images = np.zeros((len(labels), 32, 32, 3), image_dtype)
    return [images, labels]


def _with_static_shape(output: tf.Tensor, original: tf.Tensor, example: np.ndarray) -> tf.Tensor:
    """Images keep their shape. Mixed labels have a column for each class, as `example` has."""
    if example.ndim == 4:
        return tf.ensure_shape(output, original.shape)
    return tf.ensure_shape(output, (original.shape[0], example.shape[1]))

"""The images in the elements of a tf.data.Dataset: finding them, and filtering them."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac.images.framing import is_batch

_USUAL_KEYS = ("image", "images")


def check_dataset(dataset: object) -> None:
    if not isinstance(dataset, tf.data.Dataset):
        raise InputError(
            f"apply takes a tf.data.Dataset, not {type(dataset).__name__}. "
            "For arrays: tf.data.Dataset.from_tensor_slices((x, y)).batch(batch_size)."
        )


def find_images(spec: Any, image_key: str | None) -> int:
    """The place of the images among an element's flattened tensors."""
    specs = tf.nest.flatten(spec)
    places = tf.nest.pack_sequence_as(spec, range(len(specs)))
    inputs = places[0] if isinstance(places, tuple) else places
    keys = list(inputs) if isinstance(inputs, Mapping) else []
    if image_key is not None and image_key not in keys:
        raise InputError(
            f"The elements have no key {image_key!r}. Set image_key to one of {keys}, or leave it out."
        )
    if key := image_key or next((key for key in _USUAL_KEYS if key in keys), None):
        inputs = inputs[key]

    candidates = tf.nest.flatten(inputs)
    if len(candidates) > 1:
        candidates = [place for place in candidates if (specs[place].shape.rank or 0) >= 3]
    if len(candidates) != 1:
        raise InputError(
            "Cannot tell which input holds the images. Give the inputs as a dict and name the key: "
            f"apply(dataset, image_key=...). The elements are {spec}."
        )
    return candidates[0]


def holds_batches(specs: list[tf.TypeSpec], image_index: int) -> bool:
    images = specs[image_index]
    if not isinstance(images, tf.TensorSpec) or not (
        images.dtype.is_floating or images.dtype.is_integer
    ):
        raise InputError(
            f"The images are {images}, not pixels in a dense tensor. Decode and resize them before apply."
        )
    if images.shape.rank is None:
        raise InputError(
            "The images' shape is unknown. Set it before apply, with tf.ensure_shape in your map."
        )
    has_scalar = any(spec.shape.rank == 0 for spec in specs)  # A batch has no scalar label.
    return is_batch(images.shape) and not (has_scalar and images.shape.rank == 3)


def multiplied(images: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Filter each square image by its own matrix, down and across. Each product also moves an axis to the end."""
    _, side, _, channels = images.shape
    matrices = tf.reshape(matrices, (-1, side, side))
    for _ in range(2):
        images = tf.matmul(tf.reshape(images, (-1, side, side * channels)), matrices, True, True)
    return tf.transpose(tf.reshape(images, (-1, channels, side, side)), (0, 2, 3, 1))

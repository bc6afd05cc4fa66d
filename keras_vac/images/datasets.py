"""The images in the elements of a tf.data.Dataset: finding them, and filtering them."""

from collections.abc import Mapping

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


def find_images(spec: object, image_key: str | None) -> int:
    """The index of the images among the flattened tensors of an element, whose spec is `spec`."""
    specs = tf.nest.flatten(spec)
    indices = tf.nest.pack_sequence_as(spec, range(len(specs)))
    inputs = indices[0] if isinstance(indices, tuple) else indices
    key = _key_of_images(inputs, image_key)
    if key:
        inputs = inputs[key]

    candidates = tf.nest.flatten(inputs)
    if len(candidates) > 1:
        candidates = [index for index in candidates if _has_image_rank(specs[index])]
    if len(candidates) != 1:
        raise InputError(
            "Cannot tell which input holds the images. Give the inputs as a dict and name the key: "
            f"apply(dataset, image_key=...). The elements are {spec}."
        )
    return candidates[0]


def _key_of_images(inputs: object, image_key: str | None) -> str | None:
    """The user's key, or else a usual one that the inputs have."""
    keys = list(inputs) if isinstance(inputs, Mapping) else []
    if image_key is not None and image_key not in keys:
        raise InputError(
            f"The elements have no key {image_key!r}. "
            f"Set image_key to one of {keys}, or leave it out."
        )
    if image_key:
        return image_key
    for key in _USUAL_KEYS:
        if key in keys:
            return key
    return None


def _has_image_rank(spec: tf.TypeSpec) -> bool:
    rank = spec.shape.rank
    return rank is not None and rank >= 3


def holds_batches(specs: list[tf.TypeSpec], image_index: int) -> bool:
    """Whether an element with these flattened specs is a batch, and not one example."""
    images = specs[image_index]
    if not _is_dense_and_numeric(images):
        raise InputError(
            f"The images are {images}, not pixels in a dense tensor. "
            "Decode and resize them before apply."
        )
    if images.shape.rank is None:
        raise InputError(
            "The images' shape is unknown. Set it before apply, with tf.ensure_shape in your map."
        )
    has_scalar = any(spec.shape.rank == 0 for spec in specs)
    if has_scalar and images.shape.rank == 3:
        return False  # A batch has no scalar label.
    return is_batch(images.shape)


def _is_dense_and_numeric(spec: tf.TypeSpec) -> bool:
    if not isinstance(spec, tf.TensorSpec):
        return False
    return spec.dtype.is_floating or spec.dtype.is_integer


def multiplied(images: tf.Tensor, matrices: tf.Tensor) -> tf.Tensor:
    """Filter each square image by its own matrix, down and across."""
    _, side, _, channels = images.shape
    matrices = tf.reshape(matrices, (-1, side, side))
    # Each product also moves the axis that it filters to the end: HWC, then WCH, then CHW.
    for _ in range(2):
        lines = tf.reshape(images, (-1, side, side * channels))
        images = tf.matmul(lines, matrices, transpose_a=True, transpose_b=True)
    channels_first = tf.reshape(images, (-1, channels, side, side))
    return tf.transpose(channels_first, (0, 2, 3, 1))

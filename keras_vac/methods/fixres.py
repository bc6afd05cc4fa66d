"""FixRes (Touvron et al., 2019).

Train at a lower resolution, then tune the classifier alone at the test's.
"""

import keras
import numpy as np
from keras import KerasTensor
from PIL import Image

from keras_vac._utils.errors import InputError, first_line
from keras_vac.methods.rewiring import rewired
from keras_vac.models.catalog import ImageSize, height_and_width


def at_resolution(model: keras.Model, size: ImageSize) -> keras.Model:
    """A model that takes the same images, shrinks them to `size`, and trains `model`'s own weights
    on them.
    """
    size = height_and_width(size)
    image_shape = rewired(model, "FixRes").input_shape[1:]
    channels = image_shape[-1]
    try:
        smaller = rewired(model, "FixRes", images=keras.Input((*size, channels)))
    except ValueError as error:
        raise InputError(
            f"{model.name} cannot run at {size}: {first_line(error)}. "
            "FixRes needs one that ends in global pooling."
        ) from error
    images = keras.Input(image_shape)
    outputs = smaller(_resize(images, *size))
    return keras.Model(images, outputs, name=model.name)


def _resize(images: KerasTensor, height: int, width: int) -> KerasTensor:
    if None in images.shape[1:]:  # The matrices below need a size.
        return keras.layers.Resizing(height, width, antialias=True, dtype="float32")(images)
    # As matrix products: TensorFlow's antialiased resize has no kernel for XLA or for a GPU.
    vertical = _resizing_matrix(images.shape[1], height)
    horizontal = _resizing_matrix(images.shape[2], width)
    images = keras.ops.einsum("oh,bhwc->bowc", vertical, images)
    return keras.ops.einsum("ow,bhwc->bhoc", horizontal, images)


def _resizing_matrix(source: int, target: int) -> np.ndarray:
    """(target, source): what Pillow's resize makes of the identity."""
    identity = Image.fromarray(np.eye(source, dtype=np.float32))
    resized = identity.resize((source, target), Image.Resampling.BILINEAR)
    return np.array(resized)


def freeze_features(model: keras.Model) -> None:
    """Leave only the last layer that has weights to train. Compile again afterwards."""
    with_weights = [layer for layer in model.layers if layer.weights]
    *features, _classifier = with_weights
    for layer in features:
        layer.trainable = False

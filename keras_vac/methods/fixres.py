"""FixRes (Touvron et al., 2019): train at a lower resolution, then tune the classifier alone at the test's."""

import keras
import numpy as np
from PIL import Image

from keras_vac._utils.errors import InputError, first_line
from keras_vac.models.catalog import ImageSize, height_and_width
from keras_vac.models.inspection import rewired


def at_resolution(model: keras.Model, size: ImageSize) -> keras.Model:
    """A model that takes the same images, shrinks them to `size`, and trains `model`'s own weights on them."""
    size = height_and_width(size)
    shape = rewired(model, "FixRes").input_shape[1:]
    try:
        smaller = rewired(model, "FixRes", images=keras.Input((*size, shape[-1])))
    except ValueError as error:
        raise InputError(
            f"{model.name} cannot run at {size}: {first_line(error)}. FixRes needs one that ends in global pooling."
        ) from error
    images = keras.Input(shape)
    if None in shape:  # The matrices below need a size.
        shrunk = keras.layers.Resizing(*size, antialias=True, dtype="float32")(images)
        return keras.Model(images, smaller(shrunk), name=model.name)
    # As matrix products: TensorFlow's antialiased resize has no kernel for XLA or for a GPU.
    shrunk = keras.ops.einsum("oh,bhwc->bowc", _resizing_matrix(shape[0], size[0]), images)
    shrunk = keras.ops.einsum("ow,bhwc->bhoc", _resizing_matrix(shape[1], size[1]), shrunk)
    return keras.Model(images, smaller(shrunk), name=model.name)


def _resizing_matrix(source: int, target: int) -> np.ndarray:
    return np.array(
        Image.fromarray(np.eye(source, dtype=np.float32)).resize(
            (source, target), Image.Resampling.BILINEAR
        )
    )


def freeze_features(model: keras.Model) -> None:
    """Leave only the last layer that has weights to train. Compile again afterwards."""
    *features, _ = (layer for layer in model.layers if layer.weights)
    for layer in features:
        layer.trainable = False

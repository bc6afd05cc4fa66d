"""FixRes (Touvron et al., 2019): train at a lower resolution, then tune the classifier alone at the test's."""

import keras

from keras_vac.errors import InputError, first_line
from keras_vac.methods.rewiring import rewired
from keras_vac.models.catalog import ImageSize, height_and_width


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
    shrunk = keras.layers.Resizing(*size, antialias=True, dtype="float32")(images)
    return keras.Model(images, smaller(shrunk), name=model.name)


def freeze_features(model: keras.Model) -> None:
    """Leave only the last layer that has weights to train. Compile again afterwards."""
    *features, _ = (layer for layer in model.layers if layer.weights)
    for layer in features:
        layer.trainable = False

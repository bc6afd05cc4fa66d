"""KerasHub's tasks apply their preprocessor in their own `fit` and `predict`, not in their call."""

import keras


def preprocessor_of(model: keras.Model) -> keras.Layer | None:
    """Whatever calls such a model directly must apply this first."""
    if type(model).predict is keras.Model.predict:
        return None
    return getattr(model, "preprocessor", None)


def image_layer_of(model: keras.Model) -> keras.Layer | None:
    """The part of that preprocessor which can run inside a training step."""
    preprocessor = preprocessor_of(model)
    return getattr(preprocessor, "image_converter", preprocessor)

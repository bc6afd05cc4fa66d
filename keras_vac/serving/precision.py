"""A Keras model in float32, whatever it was trained in."""

from collections.abc import Iterator
from contextlib import contextmanager

import keras

from keras_vac.models.anatomy import all_layers

_HALF = ("float16", "bfloat16")


@contextmanager
def in_float32(model: keras.Model) -> Iterator[keras.Model]:
    """Yield the model, or a copy of it, computing in float32. The user's model ends as it began."""
    if any(weight.dtype in _HALF for weight in model.weights):
        model = _with_float32_weights(model)
    # Under mixed precision the weights are float32 already. Switching policies serves layers that have no config too.
    policies = [(layer, layer.dtype_policy) for layer in all_layers(model) if layer.compute_dtype in _HALF]
    try:
        for layer, _ in policies:
            _set_policy(layer, "float32")
        yield model
    finally:
        for layer, policy in policies:
            _set_policy(layer, policy)


def _set_policy(layer: keras.Layer, policy: keras.DTypePolicy | str) -> None:
    layer.dtype_policy = policy
    if isinstance(layer, keras.layers.Normalization) and layer.built:  # It keeps constants in the type it was built in.
        layer.finalize_state() if layer.weights else layer.build_from_config(layer.get_build_config())


def _with_float32_weights(model: keras.Model) -> keras.Model:
    def clone(layer: keras.Layer) -> keras.Layer:
        return type(layer).from_config({**layer.get_config(), "dtype": "float32"})

    global_policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        copy = keras.models.clone_model(model, clone_function=clone, recursive=True)
    finally:
        keras.config.set_dtype_policy(global_policy)
    copy.set_weights(model.get_weights())
    return copy

"""Automatic differentiation, which Keras leaves to its backend."""

from collections.abc import Callable
from typing import Any

import keras

from keras_vac._utils.errors import InputError

_BACKENDS = {"tensorflow": "TensorFlow", "jax": "JAX"}


def require_gradients(needed_by: str, backends: tuple[str, ...] = tuple(_BACKENDS)) -> None:
    if keras.backend.backend() not in backends:
        names = " or ".join(_BACKENDS[backend] for backend in backends)
        raise InputError(
            f"{needed_by} takes its gradients with {names}. Run it with KERAS_BACKEND unset."
        )


def gradient(function: Callable[[Any], Any], images: Any) -> Any:
    """The gradient of the sum of `function(images)` for the images."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(lambda images: function(images).sum())(images)
    return inner_gradient(lambda images: (function(images), images), images)[1]


def inner_gradient(function: Callable[[Any], tuple[Any, Any]], images: Any) -> tuple[Any, Any]:
    """`function` returns a value and a tensor that led to it. Returns that tensor, and the value's gradient for it."""
    import tensorflow as tf

    images = tf.convert_to_tensor(images)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        value, inner = function(images)
    slope = tape.gradient(value, inner)
    if slope is None:
        raise InputError(
            "No gradient reaches the model's input. Give one whose steps are all differentiable floats."
        )
    return inner, slope


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    forms = [
        tf.function(function, reduce_retracing=True, autograph=False, jit_compile=xla)
        for xla in (None, True)
    ]

    def call(*arguments: Any) -> Any:
        try:
            return forms[0](*arguments)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            forms[0] = forms[1]  # On a CPU, only XLA has the gradient of a grouped convolution.
            return forms[0](*arguments)

    return call

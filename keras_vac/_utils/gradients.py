"""Automatic differentiation, which Keras leaves to its backend."""

from collections.abc import Callable

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor

_BACKENDS = {"tensorflow": "TensorFlow", "jax": "JAX"}


def require_gradients(needed_by: str, backends: tuple[str, ...] = tuple(_BACKENDS)) -> None:
    if keras.backend.backend() not in backends:
        names = " or ".join(_BACKENDS[backend] for backend in backends)
        raise InputError(
            f"{needed_by} takes its gradients with {names}. Run it with KERAS_BACKEND unset."
        )


def gradient(function: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """The gradient of the sum of `function(images)` with respect to the images."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.grad(lambda images: function(images).sum())(images)
    _, gradients = inner_gradient(lambda images: (function(images), images), images)
    return gradients


def inner_gradient(
    function: Callable[[Tensor], tuple[Tensor, Tensor]], images: Tensor
) -> tuple[Tensor, Tensor]:
    """Differentiate with respect to an intermediate tensor, in TensorFlow.

    Args:
        function: Takes the images, and returns a value and a tensor that led to it.
        images: Its input.

    Returns:
        That tensor, and the value's gradient with respect to it.
    """
    import tensorflow as tf

    images = tf.convert_to_tensor(images)
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(images)
        value, inner = function(images)
    gradients = tape.gradient(value, inner)
    if gradients is None:
        raise InputError(
            "No gradient reaches the model's input. "
            "Give one whose steps are all differentiable floats."
        )
    return inner, gradients


def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Compile `function` for the backend. TensorFlow turns to XLA if the plain graph fails."""
    if keras.backend.backend() == "jax":
        import jax

        return jax.jit(function)
    import tensorflow as tf

    current = tf.function(function, reduce_retracing=True, autograph=False)
    with_xla = tf.function(function, reduce_retracing=True, autograph=False, jit_compile=True)

    def call(*arguments: Tensor) -> Tensor:
        nonlocal current
        try:
            return current(*arguments)
        except (tf.errors.InvalidArgumentError, tf.errors.UnimplementedError):
            current = with_xla  # On a CPU, only XLA has the gradient of a grouped convolution.
            return current(*arguments)

    return call

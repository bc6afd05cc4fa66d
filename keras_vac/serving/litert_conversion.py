"""Running TensorFlow's converter to LiteRT."""

from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.startup import silenced
from keras_vac.serving.wiring import Function


def converter_for(function: Function) -> tf.lite.TFLiteConverter:
    concrete = function.get_concrete_function()
    module = tf.Module()
    module.weights = list(concrete.variables)
    module.function = function
    return tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)


@contextmanager
def converting() -> Iterator[None]:
    """Silence the converter, and turn its failure into one line."""
    try:
        with silenced():
            yield
    except Exception as error:  # Its class is not public.
        reason = _reason_for(error)
        raise InputError(
            f"LiteRT's built-in operations cannot run the model ({reason[:200]}). Change it, or "
            "export a SavedModel."
        ) from error


def _reason_for(error: Exception) -> str:
    """The line that names the operations that LiteRT lacks, or else the first."""
    lines = [line.strip() for line in str(error).strip().splitlines()]
    if not lines:
        return type(error).__name__
    for line in lines:
        if line.startswith(("TF Select ops:", "Custom ops:")):
            return line
    return lines[0]

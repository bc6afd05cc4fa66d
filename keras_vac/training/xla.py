"""Finding out, before training, whether XLA can compile a model that we did not make."""

import re
from collections.abc import Callable

import keras

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import console
from keras_vac._utils.startup import silenced
from keras_vac._utils.types import Tensor
from keras_vac.images.framing import Size


def can_use_xla(
    logits: Callable[[Tensor], Tensor], model: keras.Model, size: Size, was_asked_for: bool
) -> bool:
    """Says why not, or refuses if it `was_asked_for`. `logits` runs the model on a batch."""
    if keras.backend.backend() != "tensorflow":  # JAX has no other way to run.
        return True
    obstacle = _obstacle(logits, model, size)
    if obstacle is None:
        return True
    if was_asked_for:
        raise InputError(f"XLA cannot compile the model ({obstacle}). Leave --xla out.")
    console.print(f"Training without XLA, which cannot compile the model ({obstacle}).")
    return False


def _obstacle(logits: Callable[[Tensor], Tensor], model: keras.Model, size: Size) -> str | None:
    """The step is only translated, which is far quicker than compiling it, and is not run."""
    import tensorflow as tf

    def gradients(images: Tensor) -> list[Tensor]:
        with tf.GradientTape() as tape:
            outputs = logits(images)
        found = tape.gradient(outputs, [variable.value for variable in model.trainable_variables])
        return [outputs, *(one for one in found if one is not None)]

    step = tf.function(gradients, jit_compile=True, autograph=False)
    try:
        with silenced():
            step.experimental_get_compiler_ir(tf.zeros((2, *size, 3)))(stage="hlo")
    except (ValueError, tf.errors.OpError) as error:
        operation = re.search(r"No registered '(\w+)' OpKernel", str(error))
        return f"it has no {operation[1]}" if operation else first_line(error)
    return None

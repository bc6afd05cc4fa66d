"""Running a convolutional network's own layers in a changed graph."""

from collections.abc import Callable
from typing import Any

import keras

from keras_vac.errors import InputError
from keras_vac.models.anatomy import family


def rewired(
    model: keras.Model, method: str, *, after: Callable[[Any, Any], Any] | None = None, images: Any = None
) -> keras.Model:
    """A model that shares `model`'s layers. `after(layer, output)` may change each output; `images` is a new input."""
    if not isinstance(model, keras.Model) or family(model) != "cnn":
        name = getattr(model, "name", model)
        raise InputError(
            f"{method} is defined for convolutional networks, and {name} is none. Use a CNN, or leave it out."
        )
    if not getattr(model, "inputs", None):
        raise InputError(f"{method} needs a Functional model, or a Sequential one that starts with keras.Input.")

    def call(layer: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(layer, keras.Model) and family(layer) == "cnn":
            layer = rewired(layer, method, after=after, images=keras.Input(arguments[0].shape[1:]))
        output = layer(*arguments, **options)
        return after(layer, output) if after else output

    graph = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    return keras.models.clone_model(graph, images, clone_function=lambda layer: layer, call_function=call)

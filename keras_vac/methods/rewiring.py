"""A convolutional network's own layers, in another graph."""

from collections.abc import Callable

import keras
from keras import KerasTensor

from keras_vac._utils.errors import InputError
from keras_vac.models.inspection import family


def rewired(
    model: keras.Model,
    method: str,
    *,
    after: Callable[[keras.Layer, KerasTensor], KerasTensor] | None = None,
    images: KerasTensor | None = None,
) -> keras.Model:
    """A model that shares `model`'s layers.

    Args:
        model: A Functional or Sequential CNN. The CNNs nested in it are rewired too.
        method: What needs it, for messages.
        after: Given each layer and its output, returns the output to go on with.
        images: A new input.
    """
    _check_is_cnn_with_a_graph(model, method)

    def call(layer: keras.Operation, *arguments: KerasTensor, **options: object) -> KerasTensor:
        if isinstance(layer, keras.Model) and family(layer) == "cnn":
            inner_images = keras.Input(arguments[0].shape[1:])
            layer = rewired(layer, method, after=after, images=inner_images)
        output = layer(*arguments, **options)
        if after is None:
            return output
        return after(layer, output)

    graph = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    return keras.models.clone_model(
        graph, images, clone_function=lambda layer: layer, call_function=call
    )


def _check_is_cnn_with_a_graph(model: keras.Model, method: str) -> None:
    if not isinstance(model, keras.Model) or family(model) != "cnn":
        name = getattr(model, "name", model)
        raise InputError(
            f"{method} is defined for convolutional networks, and {name} is none. "
            "Use a CNN, or leave it out."
        )
    if not getattr(model, "inputs", None):
        raise InputError(
            f"{method} needs a Functional model, or a Sequential one that starts with keras.Input."
        )

"""What any Keras model is made of."""

from collections.abc import Iterator
from typing import Literal

import keras

from keras_vac.errors import InputError
from keras_vac.layers import EncoderBlock, PatchEmbedding

_ATTENTION = (EncoderBlock, keras.layers.MultiHeadAttention, keras.layers.GroupQueryAttention, keras.layers.Attention)
_CONVOLUTION = (keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D)


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """`model` and every layer inside it, once each. `model.layers` stops at nested models and at custom layers."""
    found: dict[int, keras.Layer] = {}

    def visit(layer: keras.Layer) -> None:
        if id(layer) not in found:
            found[id(layer)] = layer
            for child in _layers_among(list(vars(layer).values())):
                visit(child)

    visit(model)
    return list(found.values())


def _layers_among(value: object) -> Iterator[keras.Layer]:
    if isinstance(value, keras.Layer):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _layers_among(item)


def family(model: keras.Model) -> Literal["transformer", "cnn"] | None:
    """Attention anywhere makes a model a transformer; failing that, a convolution makes it a CNN."""
    layers = all_layers(model)
    if any(isinstance(layer, _ATTENTION) for layer in layers):
        return "transformer"
    return "cnn" if any(isinstance(layer, _CONVOLUTION) for layer in layers) else None


def patch_embedding(model: keras.Model, needed_by: str) -> PatchEmbedding:
    """The one layer that holds the model's position embedding."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"{needed_by} looks inside the model, so it needs a Keras model (a run folder or a .keras file), "
            f"not a {type(model).__name__}."
        )
    found = [layer for layer in all_layers(model) if isinstance(layer, PatchEmbedding)]
    if not found:
        raise InputError(
            f"{needed_by} needs a position embedding, and {model.name} has no keras_vac.layers.PatchEmbedding. "
            "Use a ViT; CNNs and Swin have no position embedding."
        )
    if len(found) > 1:
        raise InputError(f"{needed_by} needs one position embedding, and {model.name} has {len(found)}. Pass one ViT.")
    return found[0]

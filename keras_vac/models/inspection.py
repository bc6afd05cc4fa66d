"""Looking inside any Keras model: its layers, what passes through them, and the same layers in another graph."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.layers import EncoderBlock, PatchEmbedding

_ATTENTION = (
    EncoderBlock,
    keras.layers.MultiHeadAttention,
    keras.layers.GroupQueryAttention,
    keras.layers.Attention,
)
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
        raise InputError(
            f"{needed_by} needs one position embedding, and {model.name} has {len(found)}. Pass one ViT."
        )
    return found[0]


@contextmanager
def watching(
    layers: Sequence[keras.Layer],
    watch: Callable[[keras.Layer, Tensor, Callable[[], Tensor]], Tensor],
) -> Iterator[None]:
    """In eager passes, call `watch(layer, inputs, proceed)` in each layer's place. `proceed()` gives its output.

    `keras.Model(inputs, layer.output)` reaches neither into a nested or subclassed model nor into a layer's own layers.
    """

    def call(layer: keras.Layer, inputs: Tensor, *arguments: Any, **options: Any) -> Tensor:
        return watch(layer, inputs, partial(type(layer).call, layer, inputs, *arguments, **options))

    try:
        for layer in layers:
            vars(layer)["call"] = partial(call, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("call", None)


class _Reached(BaseException):
    """Carries a layer and its input out of a forward pass. Keras would catch and reword an `Exception`."""


def run_until(
    model: keras.Model,
    stops: Sequence[keras.Layer],
    images: np.ndarray,
    after: keras.Layer | None = None,
) -> tuple[keras.Layer | None, Tensor]:
    """The first of `stops` that a forward pass reaches once `after` has run, and its input; else (None, None)."""
    armed = after is None

    def stop(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
        nonlocal armed
        if armed and layer is not after:
            raise _Reached(layer, inputs)
        outputs, armed = proceed(), armed or layer is after
        return outputs

    try:
        with watching([*stops] if after is None else [*stops, after], stop):
            model(images.astype("float32"), training=False)
    except _Reached as reached:
        return reached.args[0], reached.args[1]
    return None, None


def image_batch(model: keras.Model, images: ArrayLike) -> np.ndarray:
    """`images` as a batch that `model` takes. One image gains a batch axis, and grey ones a channel axis."""
    if not model.built:
        raise InputError(
            f"{model.name} has no weights yet. Build it, or call it on a batch, first."
        )
    batch = (
        keras.ops.convert_to_numpy(images) if keras.ops.is_tensor(images) else np.asarray(images)
    )
    if batch.dtype.kind not in "uif":
        raise InputError(
            f"images must be an array of pixels, not a {type(images).__name__} of {batch.dtype}."
        )
    given = batch.shape
    wanted = tuple(
        getattr(model, "input_shape", (None,) * 4)[1:]
    )  # a subclassed model declares no shape
    if wanted[-1] == 1 and batch.ndim in (2, 3) and batch.shape[-2:] == wanted[:2]:
        batch = batch[..., None]
    if batch.ndim == len(wanted):
        batch = batch[None]
    fits = batch.ndim == len(wanted) + 1 and all(
        side in (None, found) for side, found in zip(wanted, batch.shape[1:], strict=True)
    )
    if not fits or not len(batch):
        raise InputError(
            f"{model.name} takes one or more images of shape {wanted}, but got an array of shape {given}."
        )
    return batch


def to_numpy(tensor: Tensor) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(tensor), "float64")


def rewired(
    model: keras.Model,
    method: str,
    *,
    after: Callable[[Any, Any], Any] | None = None,
    images: Any = None,
) -> keras.Model:
    """A model that shares `model`'s layers. `after(layer, output)` may change each output; `images` is a new input."""
    if not isinstance(model, keras.Model) or family(model) != "cnn":
        name = getattr(model, "name", model)
        raise InputError(
            f"{method} is defined for convolutional networks, and {name} is none. Use a CNN, or leave it out."
        )
    if not getattr(model, "inputs", None):
        raise InputError(
            f"{method} needs a Functional model, or a Sequential one that starts with keras.Input."
        )

    def call(layer: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(layer, keras.Model) and family(layer) == "cnn":
            layer = rewired(layer, method, after=after, images=keras.Input(arguments[0].shape[1:]))
        output = layer(*arguments, **options)
        return after(layer, output) if after else output

    graph = keras.Model(model.inputs[0], model.outputs[0], name=model.name)
    return keras.models.clone_model(
        graph, images, clone_function=lambda layer: layer, call_function=call
    )

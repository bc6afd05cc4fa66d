"""Looking inside any Keras model: its layers, and what passes through them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Literal

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Tensor
from keras_vac.layers import EncoderBlock, PatchEmbedding

CONVOLUTIONS = (keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D)
_ATTENTION = (
    EncoderBlock,
    keras.layers.MultiHeadAttention,
    keras.layers.GroupQueryAttention,
    keras.layers.Attention,
)


def all_layers(model: keras.Layer) -> list[keras.Layer]:
    """`model` and every layer inside it, once each.

    `model.layers` stops at nested models and at custom layers.
    """
    found: dict[int, keras.Layer] = {}

    def visit(layer: keras.Layer) -> None:
        if id(layer) in found:
            return
        found[id(layer)] = layer
        attributes = list(vars(layer).values())
        for child in _layers_among(attributes):
            visit(child)

    visit(model)
    return list(found.values())


def _layers_among(value: object) -> Iterator[keras.Layer]:
    if isinstance(value, keras.Layer):
        yield value
    elif isinstance(value, dict):
        for item in value.values():
            yield from _layers_among(item)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _layers_among(item)


def family(model: keras.Model) -> Literal["transformer", "cnn"] | None:
    """Attention anywhere makes a transformer; failing that, a convolution makes a CNN."""
    layers = all_layers(model)
    if any(isinstance(layer, _ATTENTION) for layer in layers):
        return "transformer"
    if any(isinstance(layer, CONVOLUTIONS) for layer in layers):
        return "cnn"
    return None


def patch_embedding(model: keras.Model, needed_by: str) -> PatchEmbedding:
    """The one layer that holds the model's position embedding."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"{needed_by} looks inside the model, so it needs a Keras model "
            f"(a run folder or a .keras file), not a {type(model).__name__}."
        )
    found = [layer for layer in all_layers(model) if isinstance(layer, PatchEmbedding)]
    if not found:
        raise InputError(
            f"{needed_by} needs a position embedding, "
            f"and {model.name} has no keras_vac.layers.PatchEmbedding. "
            "Use a ViT; CNNs and Swin have no position embedding."
        )
    if len(found) > 1:
        raise InputError(
            f"{needed_by} needs one position embedding, and {model.name} has {len(found)}. "
            "Pass one ViT."
        )
    return found[0]


@contextmanager
def watching(
    layers: Sequence[keras.Layer],
    watch: Callable[[keras.Layer, Tensor, Callable[[], Tensor]], Tensor],
) -> Iterator[None]:
    """In eager passes, call `watch(layer, inputs, proceed)` in each layer's place.

    `proceed()` gives the layer's output. This reaches where `keras.Model(inputs, layer.output)`
    does not: into a nested or subclassed model, and into a layer's own layers.
    """

    def call(layer: keras.Layer, inputs: Tensor, *arguments: object, **options: object) -> Tensor:
        proceed = partial(type(layer).call, layer, inputs, *arguments, **options)
        return watch(layer, inputs, proceed)

    try:
        for layer in layers:
            vars(layer)["call"] = partial(call, layer)
        yield
    finally:
        for layer in layers:
            vars(layer).pop("call", None)


class _Reached(BaseException):
    """Carries a layer and its input out of a forward pass.

    Keras would catch and reword an `Exception`.
    """

    def __init__(self, layer: keras.Layer, inputs: Tensor) -> None:
        super().__init__()
        self.layer = layer
        self.inputs = inputs


def run_until(
    model: keras.Model,
    stops: Sequence[keras.Layer],
    images: Images,
    after: keras.Layer | None = None,
) -> tuple[keras.Layer | None, Tensor]:
    """The first of `stops` that a forward pass reaches once `after` has run, and its input.

    If it reaches none, both are None.
    """
    watched = list(stops)
    if after is not None:
        watched.append(after)
    may_stop = after is None

    def stop(layer: keras.Layer, inputs: Tensor, proceed: Callable[[], Tensor]) -> Tensor:
        nonlocal may_stop
        if may_stop and layer is not after:
            raise _Reached(layer, inputs)
        outputs = proceed()
        if layer is after:
            may_stop = True
        return outputs

    try:
        with watching(watched, stop):
            model(images.astype("float32"), training=False)
    except _Reached as reached:
        return reached.layer, reached.inputs
    return None, None


def image_batch(model: keras.Model, images: ArrayLike) -> Images:
    """`images` as a batch that `model` takes.

    One image gains a batch axis, and grey ones a channel axis.
    """
    if not model.built:
        raise InputError(
            f"{model.name} has no weights yet. Build it, or call it on a batch, first."
        )
    given = _pixel_array(images)
    # A subclassed model declares no shape.
    input_shape = getattr(model, "input_shape", (None, None, None, None))
    image_shape = tuple(input_shape[1:])

    batch = given
    is_grey = image_shape[-1] == 1
    if is_grey and batch.ndim in (2, 3) and batch.shape[-2:] == image_shape[:2]:
        batch = batch[..., None]
    if batch.ndim == len(image_shape):
        batch = batch[None]
    if not _is_batch_of(batch, image_shape):
        raise InputError(
            f"{model.name} takes one or more images of shape {image_shape}, "
            f"but got an array of shape {given.shape}."
        )
    return batch


def _pixel_array(images: ArrayLike) -> np.ndarray:
    if keras.ops.is_tensor(images):
        array = keras.ops.convert_to_numpy(images)
    else:
        array = np.asarray(images)
    if array.dtype.kind not in "uif":
        raise InputError(
            f"images must be an array of pixels, not a {type(images).__name__} of {array.dtype}."
        )
    return array


def _is_batch_of(batch: np.ndarray, image_shape: tuple[int | None, ...]) -> bool:
    if batch.ndim != len(image_shape) + 1 or len(batch) == 0:
        return False
    sides = zip(image_shape, batch.shape[1:], strict=True)
    return all(wanted in (None, found) for wanted, found in sides)


def to_numpy(tensor: Tensor) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(tensor), "float64")

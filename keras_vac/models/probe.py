"""Running a model only as far as one of its layers."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac.errors import InputError
from keras_vac.layers.tiles import Tensor


class _Reached(BaseException):
    """Carries a layer and its input out of a forward pass. Keras would catch and reword an `Exception`."""


def run_until(
    model: keras.Model, stops: Sequence[keras.Layer], images: np.ndarray, after: keras.Layer | None = None
) -> tuple[keras.Layer | None, Tensor]:
    """The first of `stops` that a forward pass reaches once `after` has run, and its input; else (None, None).

    The layers' `call` is intercepted for the length of one eager pass, because `keras.Model(inputs, layer.input)`
    reaches neither into a nested or subclassed model nor into a layer's own layers.
    """
    armed = after is None

    def intercept(layer: keras.Layer, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        nonlocal armed
        if armed and layer is not after:
            raise _Reached(layer, inputs)
        outputs = type(layer).call(layer, inputs, *args, **kwargs)
        armed = armed or layer is after
        return outputs

    watched = [*stops] if after is None else [*stops, after]
    try:
        for layer in watched:
            vars(layer)["call"] = partial(intercept, layer)
        model(images.astype("float32"), training=False)
    except _Reached as reached:
        return reached.args[0], reached.args[1]
    finally:
        for layer in watched:
            vars(layer).pop("call", None)
    return None, None


def image_batch(model: keras.Model, images: ArrayLike) -> np.ndarray:
    """`images` as a batch that `model` takes. One image gains a batch axis, and grey ones a channel axis."""
    if not model.built:
        raise InputError(f"{model.name} has no weights yet. Build it, or call it on a batch, first.")
    batch = keras.ops.convert_to_numpy(images) if keras.ops.is_tensor(images) else np.asarray(images)
    if batch.dtype.kind not in "uif":
        raise InputError(f"images must be an array of pixels, not a {type(images).__name__} of {batch.dtype}.")
    given = batch.shape
    wanted = tuple(getattr(model, "input_shape", (None,) * 4)[1:])  # a subclassed model declares no shape
    if wanted[-1] == 1 and batch.ndim in (2, 3) and batch.shape[-2:] == wanted[:2]:
        batch = batch[..., None]
    if batch.ndim == len(wanted):
        batch = batch[None]
    fits = batch.ndim == len(wanted) + 1 and all(
        side in (None, found) for side, found in zip(wanted, batch.shape[1:], strict=True)
    )
    if not fits or not len(batch):
        raise InputError(f"{model.name} takes one or more images of shape {wanted}, but got an array of shape {given}.")
    return batch


def to_numpy(tensor: Tensor) -> np.ndarray:
    return np.asarray(keras.ops.convert_to_numpy(tensor), "float64")

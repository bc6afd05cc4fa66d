"""Training a model of the user's in another precision than its own, and putting its own back."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import keras
import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import console
from keras_vac._utils.types import Tensor
from keras_vac.models.inspection import CONVOLUTIONS, all_layers, to_numpy

_LEAST_PARAMETERS = 1_000_000  # A smaller network has too few products to repay the casts.
_MOST_DRIFT = 0.15  # Of the logits, as a share of their spread.
_PRODUCTS = (*CONVOLUTIONS, keras.layers.Dense, keras.layers.EinsumDense)
# A model passes its types on, and a Normalization keeps constants in the type of its building.
_LEFT_ALONE = (keras.Model, keras.layers.InputLayer, keras.layers.Normalization)


def precision_of(model: keras.Model) -> str:
    policies = {layer.dtype_policy.name for layer in all_layers(model)}
    for precision in ("mixed_float16", "mixed_bfloat16"):
        if precision in policies:
            return precision
    return "float32"


@contextmanager
def computing_in(model: keras.Model, precision: str) -> Iterator[None]:
    """The weights keep their types. The preprocessing and the last product keep their precision."""
    with ExitStack() as stack:
        if precision != precision_of(model):
            for layer in _body_of(model):
                stack.callback(setattr, layer, "dtype_policy", layer.dtype_policy)
                layer.dtype_policy = precision
        yield


def usable_precision(
    model: keras.Model, logits: Callable[[], Tensor], precision: str, was_asked_for: bool
) -> str:
    """That one, or else the model's own. `logits` runs the model on a few real pictures."""
    own = precision_of(model)
    is_too_small = model.count_params() < _LEAST_PARAMETERS and not was_asked_for
    if precision == own or is_too_small:
        return own
    obstacle = _obstacle(model, logits, precision)
    if obstacle is None:
        return precision
    if was_asked_for:
        raise InputError(f"The model does not bear {precision}: {obstacle}. Leave --precision out.")
    console.print(f"Training in {own}, since the model does not bear {precision}: {obstacle}.")
    return own


def _obstacle(model: keras.Model, logits: Callable[[], Tensor], precision: str) -> str | None:
    if any(weight.dtype == "float64" for weight in model.weights):
        return "it has float64 weights"
    expected = to_numpy(logits())
    try:
        with computing_in(model, precision):
            found = to_numpy(logits())
    except Exception as error:  # Each backend, and each layer of the user's, has errors of its own.
        return first_line(error)
    drift = np.sqrt(np.mean(np.square(found - expected)))
    if not drift <= _MOST_DRIFT * expected.std():
        return "its answers change"
    return None


def _body_of(model: keras.Model) -> list[keras.Layer]:
    """From the first layer that has a product up to the last, without that one."""
    layers = [layer for layer in all_layers(model) if not isinstance(layer, _LEFT_ALONE)]
    places = [place for place, layer in enumerate(layers) if _has_a_product(layer)]
    if not places:
        return []
    return layers[places[0] : places[-1]]


def _has_a_product(layer: keras.Layer) -> bool:
    return any(isinstance(inner, _PRODUCTS) for inner in all_layers(layer))

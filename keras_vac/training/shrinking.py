"""`--shrink`: smaller pictures in the early epochs, which then take little over half the work.

A random crop shows its subject enlarged, so a smaller one shows it at about the size that it has in
use (Touvron et al., 2019). The last epochs bring back the finest detail.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import keras

from keras_vac.images.framing import Size
from keras_vac.layers import Equalizer
from keras_vac.models.inspection import all_layers, family
from keras_vac.records.settings import Settings
from keras_vac.training.batches import Batches
from keras_vac.training.plan import Plan
from keras_vac.training.resolving import LARGE_SIDE

_SCALE = 0.75
_GLOBAL_POOLS = (keras.layers.GlobalAveragePooling2D, keras.layers.GlobalMaxPooling2D)
_TIED_TO_A_SIZE = (
    keras.layers.Resizing,
    keras.layers.CenterCrop,
    keras.layers.RandomCrop,
    keras.layers.Cropping2D,
    Equalizer,
)


@dataclass(frozen=True)
class Shrinking:
    """The first `epochs` have pictures of `size`."""

    epochs: int
    size: Size

    def batches_in(self, epoch: int, batches: Batches) -> Batches:
        if epoch >= self.epochs:
            return batches
        return replace(batches, model_framing=replace(batches.framing, size=self.size))


def shrinking_for(plan: Plan) -> Shrinking:
    """With no epochs, unless the settings and the model allow it."""
    settings = plan.settings
    height, width = plan.batches.framing.size
    size = (round(_SCALE * height), round(_SCALE * width))
    epochs = min(math.floor(settings.shrink * settings.epochs), settings.epochs - 1)
    is_large = min(height, width) >= LARGE_SIDE
    if epochs and is_large and _settings_allow_it(settings) and _model_takes(size, plan):
        return Shrinking(epochs, size)
    return Shrinking(0, size)


@contextmanager
def taking_any_size(model: keras.Model) -> Iterator[None]:
    """A Functional model refuses any size but its own, whatever its layers could take."""
    with ExitStack() as stack:
        for layer in all_layers(model):
            if isinstance(layer, keras.Model) and layer.input_spec:
                stack.callback(setattr, layer, "input_spec", layer.input_spec)
                layer.input_spec = None
        yield


def _settings_allow_it(settings: Settings) -> bool:
    """A curriculum's blur is given in pixels, and a method may have sizes of its own."""
    return settings.crop == "resized" and settings.schedule is None and settings.method == "none"


def _model_takes(size: Size, plan: Plan) -> bool:
    layers = all_layers(plan.model)
    pools_globally = any(isinstance(layer, _GLOBAL_POOLS) for layer in layers)
    is_tied = any(isinstance(layer, _TIED_TO_A_SIZE) for layer in layers)
    if family(plan.model) != "cnn" or not pools_globally or is_tied:
        return False
    try:
        with taking_any_size(plan.model):
            logits = plan.source.logits(plan.model, keras.ops.zeros((2, *size, 3)), False)
    except Exception:  # Each backend, and each layer of the user's, has errors of its own.
        return False
    return tuple(logits.shape) == (2, plan.source.class_count)

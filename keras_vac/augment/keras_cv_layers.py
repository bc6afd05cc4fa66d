"""KerasCV's augmentation layers, by name."""

import inspect
from importlib import import_module, metadata
from typing import Any

from keras_vac._utils.errors import InputError, first_line, suggestion
from keras_vac.images.framing import PIXEL_RANGE

PREFIX = "keras_cv."


def keras_cv_layer(name: str, seed: int) -> Any:
    """The layer that `keras_cv.Name` stands for, at its default strength, for pixels in 0-255."""
    try:
        layers = import_module("keras_cv").layers
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{name} needs KerasCV, which needs keras<3.16 (this is {metadata.version('keras')}; {first_line(error)}). "
            'Install keras-vac with its keras-cv extra: pip install ".[keras-cv]".'
        ) from error

    base = layers.BaseImageAugmentationLayer, layers.VectorizedBaseImageAugmentationLayer
    kinds = {
        key: kind
        for key, kind in vars(layers).items()
        if inspect.isclass(kind) and issubclass(kind, base)
    }
    kind = kinds.get(name.removeprefix(PREFIX))
    if kind is None or kind in base:
        nearest = suggestion(name, (f"{PREFIX}{key}" for key in kinds))
        raise InputError(
            f"KerasCV has no augmentation {name}.{nearest} Try keras_cv.FourierMix, AugMix or GridMask."
        )
    parameters = inspect.signature(kind).parameters
    options = {
        key: value
        for key, value in {"value_range": PIXEL_RANGE, "seed": seed}.items()
        if key in parameters
    }
    try:
        return kind(**options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} has no default strength ({first_line(error)}). Use it from Python."
        ) from error

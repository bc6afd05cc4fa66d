"""KerasCV's augmentation layers, by name."""

import inspect
from importlib import import_module, metadata
from types import ModuleType
from typing import TYPE_CHECKING

from keras_vac._utils.errors import InputError, first_line, suggestion
from keras_vac.images.framing import PIXEL_RANGE

if TYPE_CHECKING:
    import keras

PREFIX = "keras_cv."


def keras_cv_layer(name: str, seed: int) -> "keras.Layer":
    """The layer that `keras_cv.Name` stands for, at its default strength, for pixels in 0-255."""
    layer_class = _find_class(name, _import_layers(name))
    parameters = inspect.signature(layer_class).parameters
    options: dict[str, object] = {}
    if "value_range" in parameters:
        options["value_range"] = PIXEL_RANGE
    if "seed" in parameters:
        options["seed"] = seed
    try:
        return layer_class(**options)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} has no default strength ({first_line(error)}). Use it from Python."
        ) from error


def _import_layers(name: str) -> ModuleType:
    try:
        return import_module("keras_cv").layers
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{name} needs KerasCV, which needs keras<3.16 "
            f"(this is {metadata.version('keras')}; {first_line(error)}). "
            'Install keras-vac with its keras-cv extra: pip install ".[keras-cv]".'
        ) from error


def _find_class(name: str, layers: ModuleType) -> type:
    bases = (layers.BaseImageAugmentationLayer, layers.VectorizedBaseImageAugmentationLayer)
    classes = {}
    for class_name, member in vars(layers).items():
        if inspect.isclass(member) and issubclass(member, bases):
            classes[class_name] = member

    layer_class = classes.get(name.removeprefix(PREFIX))
    if layer_class is None or layer_class in bases:
        nearest = suggestion(name, [PREFIX + class_name for class_name in classes])
        raise InputError(
            f"KerasCV has no augmentation {name}.{nearest} "
            "Try keras_cv.FourierMix, AugMix or GridMask."
        )
    return layer_class

"""One Keras 2 layer, as Keras 3 makes it."""

import keras

from keras_vac._utils.types import JsonObject

_KERNEL_OPTIONS = ("kernel_regularizer", "kernel_constraint")
# Keras 2 stored these though they did nothing, or nothing outside training.
_DROPPED_OPTIONS = {
    "BatchNormalization": ("fused", "renorm", "renorm_clipping", "renorm_momentum"),
    "Conv2DTranspose": ("groups",),
    "DepthwiseConv2D": ("groups", *_KERNEL_OPTIONS),
    "MultiHeadAttention": ("query_shape", "key_shape", "value_shape", "softmax_robust_masking"),
    "SeparableConv2D": ("groups", *_KERNEL_OPTIONS),
    "SpatialDropout2D": ("noise_shape",),
}
_RENAMED_CLASSES = {"BatchNormalizationV1": "BatchNormalization"}
_RENAMED_ACTIVATIONS = {"softmax_v2": "softmax"}
# Keras 3 has no such augmentation, and outside training they do nothing.
_IDLE = ("RandomHeight", "RandomWidth")
# These would run code, or read another file.
_UNSAFE = ("Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "Pipeline")
_UNSAFE_OPTIONS = ("vocabulary", "layer", "layers")


class HoldsCode(ValueError):
    """The file names a layer that is its owner's own code."""


def keras3_name(name: str) -> str:
    return name.replace("/", "_")


def upgraded_layers(entry: JsonObject) -> list[keras.Layer]:
    """The layer, followed by any others that it takes to give the same answers."""
    stored_kind: str = entry["class_name"]
    kind = _RENAMED_CLASSES.get(stored_kind, stored_kind)
    name = keras3_name(entry["config"]["name"])
    if kind in _IDLE:
        return [keras.layers.Identity(name=name)]
    layer_class = _stock_class(kind, entry["config"])
    options = _upgraded_options(kind, entry["config"]) | {"name": name}
    if options.get("activation") != "hard_sigmoid":
        return [layer_class.from_config(options)]

    # Keras 3 changed its slope from a fifth to a sixth.
    return [
        layer_class.from_config(options | {"activation": "linear"}),
        keras.layers.Rescaling(0.2, 0.5, name=f"{name}_slope"),
        keras.layers.ReLU(max_value=1.0, name=f"{name}_limits"),
    ]


def _stock_class(kind: str, options: JsonObject) -> type[keras.Layer]:
    found = getattr(keras.layers, kind, None)
    is_layer = isinstance(found, type) and issubclass(found, keras.Layer)
    if not is_layer or kind in _UNSAFE or any(name in options for name in _UNSAFE_OPTIONS):
        raise HoldsCode(f"its layer {options['name']!r} is a {kind}")
    return getattr(keras.layers, kind)


def _upgraded_options(kind: str, stored: JsonObject) -> JsonObject:
    dropped = ("batch_input_shape", "rng_type", *_DROPPED_OPTIONS.get(kind, ()))
    options: JsonObject = {}
    for name, value in stored.items():
        # The weights are stored, so their first values do not matter.
        if name not in dropped and not name.endswith("_initializer"):
            options[name] = _without_origin(value)

    if isinstance(options.get("dtype"), dict):
        options["dtype"] = options["dtype"]["config"]["name"]
    if isinstance(options.get("activation"), str):
        activation = options["activation"]
        options["activation"] = _RENAMED_ACTIVATIONS.get(activation, activation)
    elif options.get("activation"):
        options["activation"] = upgraded_layers(options["activation"])[0]
    if kind == "BatchNormalization" and isinstance(options["axis"], list | tuple):
        (options["axis"],) = options["axis"]
    if kind == "LeakyReLU":
        options["negative_slope"] = options.pop("alpha")
    return options


def _without_origin(value: object) -> object:
    """A regulariser or a constraint is then looked up among Keras's own, and nowhere else."""
    if not isinstance(value, dict) or "class_name" not in value:
        return value
    return {"class_name": value["class_name"], "config": value.get("config", {})}

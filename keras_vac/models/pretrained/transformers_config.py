"""Transformers' checkpoints.

`config.json` gives every size, and `preprocessor_config.json` the normalisation.
"""

from collections.abc import Callable

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import JsonObject
from keras_vac.models.catalog import NETWORKS, ImageSize, Network, Normalisation, height_and_width
from keras_vac.models.pretrained.spec import CheckpointSpec
from keras_vac.models.pretrained.transformers_names import name_rules

# Of one of our builders.
Arguments = dict[str, object]

_DEFAULT_SIDE = 224


def read(config: JsonObject, preprocessor: JsonObject | None) -> CheckpointSpec:
    family = config["model_type"]
    if family not in _ARGUMENT_READERS:
        raise InputError(
            f"its model_type is {family}, "
            f"and from Transformers we read {', '.join(_ARGUMENT_READERS)}"
        )
    if preprocessor is None:
        raise InputError(
            "it has no preprocessor_config.json to say how pixels are normalised; "
            "save its processor too"
        )
    arguments = _ARGUMENT_READERS[family](config)
    has_head = not _is_bare_backbone(config)
    num_classes = 0
    if has_head:
        num_classes = _label_count(config)
    network = Network(family, _normalisation(preprocessor), arguments)
    image_size = _image_size(config.get("image_size") or preprocessor.get("size", _DEFAULT_SIDE))
    usual_size = None
    if family == "dinov2":
        usual_size = _image_size(preprocessor.get("crop_size", _DEFAULT_SIDE))
    return CheckpointSpec(
        name=_our_name(family, arguments),
        network=network,
        image_size=image_size,
        channels=config.get("num_channels", 3),
        num_classes=num_classes,
        name_rules=name_rules(family, has_head),
        usual_size=usual_size,
    )


def _vit(config: JsonObject) -> Arguments:
    _require(config, hidden_act="gelu", qkv_bias=True)
    return {
        "width": config["hidden_size"],
        "depth": config["num_hidden_layers"],
        "heads": config["num_attention_heads"],
        "mlp_width": config["intermediate_size"],
        "patch_size": config["patch_size"],
        "patch_norm": "none",
        "epsilon": config.get("layer_norm_eps", 1e-12),
    }


def _dinov2(config: JsonObject) -> Arguments:
    _require(config, use_swiglu_ffn=False)
    as_vit = dict(config)
    as_vit["intermediate_size"] = int(config["hidden_size"] * config.get("mlp_ratio", 4))
    as_vit.setdefault("layer_norm_eps", 1e-6)
    return _vit(as_vit)


def _swin(config: JsonObject) -> Arguments:
    _require(config, hidden_act="gelu", qkv_bias=True, use_absolute_embeddings=False)
    return {
        "width": config["embed_dim"],
        "depths": tuple(config["depths"]),
        "heads": tuple(config["num_heads"]),
        "patch_size": config["patch_size"],
        "window_size": config["window_size"],
        "mlp_ratio": config.get("mlp_ratio", 4),
        "epsilon": config.get("layer_norm_eps", 1e-5),
    }


def _resnet(config: JsonObject) -> Arguments:
    _require(
        config, hidden_act="relu", downsample_in_first_stage=False, downsample_in_bottleneck=False
    )
    bottleneck = config["layer_type"] == "bottleneck"
    depths = tuple(config["depths"])
    widths = tuple(config["hidden_sizes"])
    if bottleneck:  # Theirs are the widths outside a bottleneck.
        widths = tuple(width // 4 for width in widths)
    return {
        "depths": depths,
        "bottleneck": bottleneck,
        "widths": widths,
        "stem_width": config["embedding_size"],
    }


_ARGUMENT_READERS: dict[str, Callable[[JsonObject], Arguments]] = {
    "vit": _vit,
    "dinov2": _dinov2,
    "swin": _swin,
    "resnet": _resnet,
}


def _require(config: JsonObject, **values: object) -> None:
    for key, value in values.items():
        if config.get(key, value) != value:
            raise InputError(f"its {key} is {config[key]!r}, and ours can only be {value!r}")


def _is_bare_backbone(config: JsonObject) -> bool:
    """Such as ViTModel, which has no head."""
    class_names = config.get("architectures") or []
    return any(name.endswith("Model") for name in class_names)


def _label_count(config: JsonObject) -> int:
    if "id2label" in config:
        return len(config["id2label"])
    return config.get("num_labels", 2)


def _our_name(family: str, arguments: Arguments) -> str:
    """The table's name for a network of these sizes, or the family's if it has none."""
    for name, network in NETWORKS.items():
        same_sizes = all(arguments.get(key) == value for key, value in network.arguments.items())
        if network.builder == family and same_sizes:
            return name
    return family


def _normalisation(preprocessor: JsonObject) -> Normalisation:
    """Theirs applies after their rescaling, and ours on a 0-1 scale."""
    mean = np.zeros(1)
    std = np.ones(1)
    if preprocessor.get("do_normalize", True):
        mean = np.ravel(preprocessor["image_mean"])
        std = np.ravel(preprocessor["image_std"])
    white = 255
    if preprocessor.get("do_rescale", True):
        white *= preprocessor.get("rescale_factor", 1 / 255)
    return Normalisation((mean / white).tolist(), (std / white).tolist())


def _image_size(size: ImageSize | dict[str, int]) -> tuple[int, int]:
    if not isinstance(size, dict):
        return height_and_width(size)
    if size.get("shortest_edge"):
        return height_and_width(size["shortest_edge"])
    return height_and_width((size["height"], size["width"]))

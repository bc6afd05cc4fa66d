"""Transformers' checkpoints: `config.json` gives every size, and `preprocessor_config.json` the normalisation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.models.catalog import NETWORKS, Network, height_and_width
from keras_vac.models.pretrained.weights import Blueprint

Config = dict[str, Any]

_BLOCK = {
    "attention_norm": "layernorm_before",
    "attention_out": "attention.output.dense",
    "mlp_norm": "layernorm_after",
    "mlp_in": "intermediate.dense",
    "mlp_out": "output.dense",
}
_STAGE = r"stage(\d)_block(\d+)"
_MODULES = {
    "vit": {
        "embedding/projection": "embeddings.patch_embeddings.projection",
        "embedding/token": "embeddings.cls_token",
        "embedding/position": "embeddings.position_embeddings",
        r"block(\d+)/qkv": "encoder.layer.{0}.attention.attention.{qkv}",
        **{rf"block(\d+)/{ours}": "encoder.layer.{0}." + theirs for ours, theirs in _BLOCK.items()},
        "final_norm": "layernorm",
    },
    "swin": {
        "stem_conv": "embeddings.patch_embeddings.projection",
        "stem_norm": "embeddings.norm",
        r"stage(\d)_merge/(norm|reduction)": "encoder.layers.{0-2}.downsample.{1}",
        _STAGE + "/qkv": "encoder.layers.{0-1}.blocks.{1}.attention.self.{qkv}",
        _STAGE
        + "/offset_bias": "encoder.layers.{0-1}.blocks.{1}.attention.self.relative_position_bias_table",
        **{
            f"{_STAGE}/{ours}": "encoder.layers.{0-1}.blocks.{1}." + theirs
            for ours, theirs in _BLOCK.items()
        },
        "final_norm": "layernorm",
    },
    "resnet": {
        "stem_conv": "embedder.embedder.convolution",
        "stem_norm": "embedder.embedder.normalization",
        _STAGE + r"_conv(\d)": "encoder.stages.{0-1}.layers.{1}.layer.{2-1}.convolution",
        _STAGE + r"_norm(\d)": "encoder.stages.{0-1}.layers.{1}.layer.{2-1}.normalization",
        _STAGE + "_shortcut_conv": "encoder.stages.{0-1}.layers.{1}.shortcut.convolution",
        _STAGE + "_shortcut_norm": "encoder.stages.{0-1}.layers.{1}.shortcut.normalization",
    },
}
_MODULES["dinov2"] = _MODULES["vit"] | {
    r"block(\d+)/attention_norm": "encoder.layer.{0}.norm1",
    r"block(\d+)/mlp_norm": "encoder.layer.{0}.norm2",
    r"block(\d+)/mlp_in": "encoder.layer.{0}.mlp.fc1",
    r"block(\d+)/mlp_out": "encoder.layer.{0}.mlp.fc2",
    r"block(\d+)/attention_scale": "encoder.layer.{0}.layer_scale1.lambda1",
    r"block(\d+)/mlp_scale": "encoder.layer.{0}.layer_scale2.lambda1",
}


def _vit(config: Config) -> Config:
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


def _dinov2(config: Config) -> Config:
    _require(config, use_swiglu_ffn=False)
    return _vit(
        {
            "layer_norm_eps": 1e-6,
            **config,
            "intermediate_size": int(config["hidden_size"] * config.get("mlp_ratio", 4)),
        }
    )


def _swin(config: Config) -> Config:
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


def _resnet(config: Config) -> Config:
    _require(
        config, hidden_act="relu", downsample_in_first_stage=False, downsample_in_bottleneck=False
    )
    bottleneck = config["layer_type"] == "bottleneck"
    return {
        "depths": tuple(config["depths"]),
        "bottleneck": bottleneck,
        "widths": tuple(width // 4 if bottleneck else width for width in config["hidden_sizes"]),
        "stem_width": config["embedding_size"],
    }


_SHAPES: dict[str, Callable[[Config], Config]] = {
    "vit": _vit,
    "dinov2": _dinov2,
    "swin": _swin,
    "resnet": _resnet,
}


def read(config: Config, preprocessor: Config | None) -> Blueprint:
    family = config["model_type"]
    if family not in _SHAPES:
        raise InputError(
            f"its model_type is {family}, and from Transformers we read {', '.join(_SHAPES)}"
        )
    if preprocessor is None:
        raise InputError(
            "it has no preprocessor_config.json to say how pixels are normalised; save its processor too"
        )
    shape = _SHAPES[family](config)
    # A bare backbone, such as ViTModel, has no head and no prefix on its names.
    has_head = not any(kind.endswith("Model") for kind in config.get("architectures") or [])
    modules = {
        ours: f"{family}.{theirs}" if has_head else theirs
        for ours, theirs in _MODULES[family].items()
    }
    modules["head"] = "classifier.1" if family == "resnet" else "classifier"
    num_classes = len(config["id2label"]) if "id2label" in config else config.get("num_labels", 2)
    return Blueprint(
        _our_name(family, shape),
        Network(family, _pixels(preprocessor), shape),
        _image_size(config, preprocessor),
        config.get("num_channels", 3),
        num_classes if has_head else 0,
        modules,
        _image_size({}, {"size": preprocessor.get("crop_size", 224)})
        if family == "dinov2"
        else None,
    )


def _require(config: Config, **values: object) -> None:
    for key, value in values.items():
        if config.get(key, value) != value:
            raise InputError(f"its {key} is {config[key]!r}, and ours can only be {value!r}")


def _our_name(family: str, shape: Config) -> str:
    """The table's name for a network of these sizes, or the family's if it has none."""
    for name, network in NETWORKS.items():
        if network.builder == family and all(
            shape.get(key) == value for key, value in network.shape.items()
        ):
            return name
    return family


def _pixels(preprocessor: Config) -> Config:
    normalises = preprocessor.get("do_normalize", True)
    mean, std = (preprocessor["image_mean"], preprocessor["image_std"]) if normalises else (0, 1)
    white = 255 * (
        preprocessor.get("rescale_factor", 1 / 255) if preprocessor.get("do_rescale", True) else 1
    )
    return {"mean": (np.ravel(mean) / white).tolist(), "std": (np.ravel(std) / white).tolist()}


def _image_size(config: Config, preprocessor: Config) -> tuple[int, int]:
    size = config.get("image_size") or preprocessor.get("size", 224)
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    return height_and_width(size)

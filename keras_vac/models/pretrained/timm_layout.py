"""timm's checkpoints: `config.json` names an architecture, and holds the normalisation."""

import re
from dataclasses import replace
from typing import Any

from keras_vac._utils.errors import InputError
from keras_vac.models.catalog import NETWORKS, height_and_width
from keras_vac.models.pretrained.weights import Blueprint

_ARCHITECTURES = {
    r"(?P<name>resnet18|resnet50|wide_resnet50_2|resnext50_32x4d)": "{name}",
    r"vit_(?P<size>tiny|small|base|large)_patch(?P<patch_size>\d+)_\d+": "vit_{size}",
    r"deit_base_patch(?P<patch_size>\d+)_\d+": "deit_base",
    r"vit_large_r50_s32_\d+": "hybrid_vit_large",
    r"swin_(?P<size>tiny|base|large)_patch(?P<patch_size>\d+)_window(?P<window_size>\d+)_\d+": "swin_{size}",
    r"mobilenetv3_(?P<size>small|large)_100": "mobilenet_v3_{size}",
    r"efficientnet_b0": "efficientnet_b0",
    r"tf_efficientnetv2_l": "efficientnet_v2_l",
}

# The entries of `model_args` that each family can follow, and our names for them.
_TRANSFORMER_ARGUMENTS = {"embed_dim": "width", "depth": "depth", "num_heads": "heads"}
_ARGUMENTS = {
    "vit": _TRANSFORMER_ARGUMENTS | {"patch_size": "patch_size"},
    "hybrid_vit": _TRANSFORMER_ARGUMENTS,
    "swin": {
        "embed_dim": "width",
        "depths": "depths",
        "num_heads": "heads",
        "window_size": "window_size",
    },
    "resnet": {"layers": "depths", "channels": "widths"},
}
_READ_ELSEWHERE = {"img_size", "in_chans", "num_classes"}
_TRAINING_ONLY = {"drop_rate", "drop_path_rate"}

_BLOCK = {
    "attention_norm": "norm1",
    "qkv": "attn.qkv",
    "attention_out": "attn.proj",
    "offset_bias": "attn.relative_position_bias_table",
    "mlp_norm": "norm2",
    "mlp_in": "mlp.fc1",
    "mlp_out": "mlp.fc2",
}
_VIT = {
    "embedding/projection": "patch_embed.proj",
    "embedding/token": "cls_token",
    "embedding/position": "pos_embed",
    **{rf"block(\d+)/{ours}": "blocks.{0}." + theirs for ours, theirs in _BLOCK.items()},
    "final_norm": "norm",
    "head": "head",
}
_STAGE = r"stage(\d)_block(\d+)"


def _efficientnet_modules() -> dict[str, str]:
    """Keras letters the blocks of a stage, and timm names a convolution by the kind of block that it is in."""
    fused = {
        "expand_conv": "conv_exp",
        "expand_bn": "bn1",
        "project_conv": "conv_pwl",
        "project_bn": "bn2",
    }
    inverted = {"expand_conv": "conv_pw", "expand_bn": "bn1", "dwconv2": "conv_dw", "bn": "bn2"}
    inverted |= {"se_reduce": "se.conv_reduce", "se_expand": "se.conv_expand"}
    inverted |= {"project_conv": "conv_pwl", "project_bn": "bn3"}
    plain = {"project_conv": "conv", "project_bn": "bn1"}
    stages = [
        (4, plain),
        (7, fused),
        (7, fused),
        (10, inverted),
        (19, inverted),
        (25, inverted),
        (7, inverted),
    ]
    return {
        "stem_conv": "conv_stem",
        "stem_bn": "bn1",
        "top_conv": "conv_head",
        "top_bn": "bn2",
    } | {
        f"block{stage + 1}{chr(ord('a') + block)}_{ours}": f"blocks.{stage}.{block}.{theirs}"
        for stage, (depth, parts) in enumerate(stages)
        for block in range(depth)
        for ours, theirs in parts.items()
    }


def _phone_modules() -> dict[str, str]:
    """The first stage has no expansion, so timm numbers its norms from the depthwise one."""
    first = {"depthwise_norm": "bn1", "project_conv": "conv_pw", "project_norm": "bn2"}
    later = {
        "expand_conv": "conv_pw",
        "expand_norm": "bn1",
        "depthwise_conv": "conv_dw",
        "depthwise_norm": "bn2",
    }
    later |= {
        "squeeze": "se.conv_reduce",
        "excite": "se.conv_expand",
        "project_conv": "conv_pwl",
        "project_norm": "bn3",
    }
    blocks = {f"stage1_block0_{ours}": f"blocks.0.0.{theirs}" for ours, theirs in first.items()}
    blocks |= {f"{_STAGE}_{ours}": "blocks.{0-1}.{1}." + theirs for ours, theirs in later.items()}
    return blocks | {"stem_conv": "conv_stem", "stem_norm": "bn1", "head": "classifier"}


_MODULES = {
    "vit": _VIT,
    "hybrid_vit": {
        "stem_(conv|norm)": "patch_embed.backbone.stem.{0}",
        _STAGE + r"_(conv\d|norm\d)": "patch_embed.backbone.stages.{0-1}.blocks.{1}.{2}",
        _STAGE
        + "_shortcut_(conv|norm)": "patch_embed.backbone.stages.{0-1}.blocks.{1}.downsample.{2}",
        **_VIT,
    },
    "swin": {
        "stem_conv": "patch_embed.proj",
        "stem_norm": "patch_embed.norm",
        r"stage(\d)_merge/(norm|reduction)": "layers.{0-1}.downsample.{1}",
        **{
            f"{_STAGE}/{ours}": "layers.{0-1}.blocks.{1}." + theirs
            for ours, theirs in _BLOCK.items()
        },
        "final_norm": "norm",
        "head": "head.fc",
    },
    "resnet": {
        "stem_conv": "conv1",
        "stem_norm": "bn1",
        _STAGE + r"_conv(\d)": "layer{0}.{1}.conv{2}",
        _STAGE + r"_norm(\d)": "layer{0}.{1}.bn{2}",
        _STAGE + "_shortcut_conv": "layer{0}.{1}.downsample.0",
        _STAGE + "_shortcut_norm": "layer{0}.{1}.downsample.1",
        "head": "fc",
    },
    "efficientnet_b0": _phone_modules() | {"final_conv": "conv_head", "final_norm": "bn2"},
    **{
        f"mobilenet_v3_{size}": _phone_modules()
        | {
            "final_conv": f"blocks.{last}.0.conv",
            "final_norm": f"blocks.{last}.0.bn1",
            "features": "conv_head",
        }
        for size, last in (("small", 5), ("large", 6))
    },
    "efficientnet": _efficientnet_modules() | {"head": "classifier"},
}


def read(config: dict[str, Any]) -> Blueprint:
    name, sizes = _identify(config["architecture"])
    network = NETWORKS[name]
    arguments = config.get("model_args", {})
    known = _ARGUMENTS.get(network.builder, {})
    if unknown := sorted(arguments.keys() - known.keys() - _READ_ELSEWHERE - _TRAINING_ONLY):
        raise InputError(f"its model_args set {unknown[0]}, which our {name} cannot follow")
    pooling = "token" if "patch_norm" in network.options else "avg"
    if config.get("global_pool", pooling) != pooling:
        raise InputError(
            f"its global_pool is {config['global_pool']!r}, and our {name} has only {pooling!r}"
        )
    sizes |= {ours: arguments[theirs] for theirs, ours in known.items() if theirs in arguments}
    if "width" in sizes and "mlp_width" in network.shape:
        sizes["mlp_width"] = 4 * sizes["width"]

    preprocessing = config.get("pretrained_cfg", config)  # older files have no such section
    channels, *image_size = preprocessing["input_size"]
    network = replace(
        network,
        pixels={"mean": preprocessing["mean"], "std": preprocessing["std"]},
        shape={**network.shape, **network.options, **sizes},
        options={},
    )
    return Blueprint(
        name,
        network,
        height_and_width(arguments.get("img_size", image_size)),
        arguments.get("in_chans", channels),
        config["num_classes"],
        _MODULES.get(name) or _MODULES[network.builder],
    )


def _identify(architecture: str) -> tuple[str, dict[str, Any]]:
    """Our name for a timm architecture, and the sizes that are spelt out in timm's."""
    for pattern, name in _ARCHITECTURES.items():
        if match := re.fullmatch(pattern, architecture):
            parts = match.groupdict()
            return name.format(**parts), {
                key: int(value) for key, value in parts.items() if value.isdigit()
            }
    raise InputError(
        f"its architecture is {architecture}, and from timm we read resnet18, resnet50, wide_resnet50_2, "
        "resnext50_32x4d, mobilenetv3_{small,large}_100, efficientnet_b0, tf_efficientnetv2_l, "
        "vit_{tiny,small,base,large}_patch*, deit_base_patch*, vit_large_r50_s32_* and swin_{tiny,base,large}_patch*"
    )

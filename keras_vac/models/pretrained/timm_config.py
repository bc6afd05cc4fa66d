"""timm's checkpoints: `config.json` names an architecture, and holds the normalisation."""

import re

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import JsonObject
from keras_vac.models.catalog import NETWORKS, Network, Normalisation, height_and_width
from keras_vac.models.pretrained.spec import CheckpointSpec
from keras_vac.models.pretrained.timm_names import NAME_RULES

_PATCH = r"patch(?P<patch_size>\d+)"
_WINDOW = r"window(?P<window_size>\d+)"
# From a pattern for timm's name to ours. A group of digits is an argument of the builder.
_ARCHITECTURES = {
    r"(?P<name>resnet18|resnet50|wide_resnet50_2|resnext50_32x4d)": "{name}",
    rf"vit_(?P<size>tiny|small|base|large)_{_PATCH}_\d+": "vit_{size}",
    rf"deit_base_{_PATCH}_\d+": "deit_base",
    r"vit_large_r50_s32_\d+": "hybrid_vit_large",
    rf"swin_(?P<size>tiny|base|large)_{_PATCH}_{_WINDOW}_\d+": "swin_{size}",
    r"mobilenetv3_(?P<size>small|large)_100": "mobilenet_v3_{size}",
    r"efficientnet_b0": "efficientnet_b0",
    r"tf_efficientnetv2_l": "efficientnet_v2_l",
}

# The entries of `model_args` that each family can follow, and our names for them.
_MODEL_ARGS = {
    "vit": {
        "embed_dim": "width",
        "depth": "depth",
        "num_heads": "heads",
        "patch_size": "patch_size",
    },
    "hybrid_vit": {"embed_dim": "width", "depth": "depth", "num_heads": "heads"},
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


def read(config: JsonObject) -> CheckpointSpec:
    name, named_sizes = _identify(config["architecture"])
    listed = NETWORKS[name]
    model_args = config.get("model_args", {})
    given_sizes = _translate_model_args(name, model_args)
    _check_pooling(name, config)
    arguments = {**listed.arguments, **listed.options, **named_sizes, **given_sizes}

    preprocessing = config.get("pretrained_cfg", config)  # Older files have no such section.
    channels, *image_size = preprocessing["input_size"]
    normalisation = Normalisation(preprocessing["mean"], preprocessing["std"])
    return CheckpointSpec(
        name=name,
        network=Network(listed.builder, normalisation, arguments),
        image_size=height_and_width(model_args.get("img_size", image_size)),
        channels=model_args.get("in_chans", channels),
        num_classes=config["num_classes"],
        name_rules=_name_rules(name),
    )


def _identify(architecture: str) -> tuple[str, dict[str, int]]:
    """Our name for a timm architecture, and the sizes that are spelt out in timm's."""
    for pattern, template in _ARCHITECTURES.items():
        match = re.fullmatch(pattern, architecture)
        if match:
            groups = match.groupdict()
            sizes = {key: int(value) for key, value in groups.items() if value.isdigit()}
            return template.format(**groups), sizes
    raise InputError(
        f"its architecture is {architecture}, and from timm we read resnet18, resnet50, "
        "wide_resnet50_2, resnext50_32x4d, mobilenetv3_{small,large}_100, efficientnet_b0, "
        "tf_efficientnetv2_l, vit_{tiny,small,base,large}_patch*, deit_base_patch*, "
        "vit_large_r50_s32_* and swin_{tiny,base,large}_patch*"
    )


def _translate_model_args(name: str, model_args: JsonObject) -> JsonObject:
    """The arguments of our builder that `model_args` change."""
    network = NETWORKS[name]
    known = _MODEL_ARGS.get(network.builder, {})
    unknown = sorted(model_args.keys() - known.keys() - _READ_ELSEWHERE - _TRAINING_ONLY)
    if unknown:
        raise InputError(f"its model_args set {unknown[0]}, which our {name} cannot follow")
    sizes = {ours: model_args[theirs] for theirs, ours in known.items() if theirs in model_args}
    if "width" in sizes and "mlp_width" in network.arguments:
        sizes["mlp_width"] = 4 * sizes["width"]
    return sizes


def _check_pooling(name: str, config: JsonObject) -> None:
    is_vit = NETWORKS[name].builder in ("vit", "hybrid_vit")
    ours = "token" if is_vit else "avg"
    theirs = config.get("global_pool", ours)
    if theirs != ours:
        raise InputError(f"its global_pool is {theirs!r}, and our {name} has only {ours!r}")


def _name_rules(name: str) -> dict[str, str]:
    if name in NAME_RULES:
        return NAME_RULES[name]
    return NAME_RULES[NETWORKS[name].builder]

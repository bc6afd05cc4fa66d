"""timm's names for our layers and weights, as `CheckpointSpec.name_rules`."""

from string import ascii_lowercase

from keras_vac.models.pretrained.spec import STAGE_AND_BLOCK, prefixed

_ENCODER_BLOCK = {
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
    **prefixed(r"block(\d+)/", "blocks.{0}.", _ENCODER_BLOCK),
    "final_norm": "norm",
    "head": "head",
}
_HYBRID_BOTTLENECK = {r"(conv\d|norm\d)": "{2}", "shortcut_(conv|norm)": "downsample.{2}"}
_HYBRID_VIT = {
    "stem_(conv|norm)": "patch_embed.backbone.stem.{0}",
    **prefixed(
        STAGE_AND_BLOCK + "_", "patch_embed.backbone.stages.{0-1}.blocks.{1}.", _HYBRID_BOTTLENECK
    ),
    **_VIT,
}
_SWIN = {
    "stem_conv": "patch_embed.proj",
    "stem_norm": "patch_embed.norm",
    r"stage(\d)_merge/(norm|reduction)": "layers.{0-1}.downsample.{1}",
    **prefixed(STAGE_AND_BLOCK + "/", "layers.{0-1}.blocks.{1}.", _ENCODER_BLOCK),
    "final_norm": "norm",
    "head": "head.fc",
}

_RESNET_BLOCK = {
    r"conv(\d)": "conv{2}",
    r"norm(\d)": "bn{2}",
    "shortcut_conv": "downsample.0",
    "shortcut_norm": "downsample.1",
}
_RESNET = {
    "stem_conv": "conv1",
    "stem_norm": "bn1",
    **prefixed(STAGE_AND_BLOCK + "_", "layer{0}.{1}.", _RESNET_BLOCK),
    "head": "fc",
}

# The first stage has no expansion, so timm numbers its norms from the depthwise one.
_PHONE_FIRST_BLOCK = {"depthwise_norm": "bn1", "project_conv": "conv_pw", "project_norm": "bn2"}
_PHONE_BLOCK = {
    "expand_conv": "conv_pw",
    "expand_norm": "bn1",
    "depthwise_conv": "conv_dw",
    "depthwise_norm": "bn2",
    "squeeze": "se.conv_reduce",
    "excite": "se.conv_expand",
    "project_conv": "conv_pwl",
    "project_norm": "bn3",
}
_PHONE = {
    **prefixed("stage1_block0_", "blocks.0.0.", _PHONE_FIRST_BLOCK),
    **prefixed(STAGE_AND_BLOCK + "_", "blocks.{0-1}.{1}.", _PHONE_BLOCK),
    "stem_conv": "conv_stem",
    "stem_norm": "bn1",
    "head": "classifier",
}
_EFFICIENTNET_B0 = {**_PHONE, "final_conv": "conv_head", "final_norm": "bn2"}


def _mobilenet_v3(last_stage: int) -> dict[str, str]:
    return {
        **_PHONE,
        "final_conv": f"blocks.{last_stage}.0.conv",
        "final_norm": f"blocks.{last_stage}.0.bn1",
        "features": "conv_head",
    }


# timm names a convolution of EfficientNetV2 by the kind of block that it is in.
_PLAIN_BLOCK = {"project_conv": "conv", "project_bn": "bn1"}
_FUSED_BLOCK = {
    "expand_conv": "conv_exp",
    "expand_bn": "bn1",
    "project_conv": "conv_pwl",
    "project_bn": "bn2",
}
_INVERTED_BLOCK = {
    "expand_conv": "conv_pw",
    "expand_bn": "bn1",
    "dwconv2": "conv_dw",
    "bn": "bn2",
    "se_reduce": "se.conv_reduce",
    "se_expand": "se.conv_expand",
    "project_conv": "conv_pwl",
    "project_bn": "bn3",
}
_EFFICIENTNET_V2_L_STAGES = [
    (4, _PLAIN_BLOCK),
    (7, _FUSED_BLOCK),
    (7, _FUSED_BLOCK),
    (10, _INVERTED_BLOCK),
    (19, _INVERTED_BLOCK),
    (25, _INVERTED_BLOCK),
    (7, _INVERTED_BLOCK),
]


def _efficientnet_v2_l() -> dict[str, str]:
    rules = {"stem_conv": "conv_stem", "stem_bn": "bn1", "top_conv": "conv_head", "top_bn": "bn2"}
    for stage, (depth, block_rules) in enumerate(_EFFICIENTNET_V2_L_STAGES):
        for block in range(depth):
            letter = ascii_lowercase[block]  # Keras letters the blocks of a stage.
            ours = f"block{stage + 1}{letter}_"
            rules.update(prefixed(ours, f"blocks.{stage}.{block}.", block_rules))
    rules["head"] = "classifier"
    return rules


# By a network's name or, where a whole family shares them, by its builder's.
NAME_RULES = {
    "vit": _VIT,
    "hybrid_vit": _HYBRID_VIT,
    "swin": _SWIN,
    "resnet": _RESNET,
    "efficientnet_b0": _EFFICIENTNET_B0,
    "mobilenet_v3_small": _mobilenet_v3(last_stage=5),
    "mobilenet_v3_large": _mobilenet_v3(last_stage=6),
    "efficientnet": _efficientnet_v2_l(),
}

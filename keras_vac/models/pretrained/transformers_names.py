"""Transformers' names for our layers and weights, as `CheckpointSpec.name_rules`."""

from keras_vac.models.pretrained.spec import STAGE_AND_BLOCK, prefixed

_ENCODER_BLOCK = {
    "attention_norm": "layernorm_before",
    "attention_out": "attention.output.dense",
    "mlp_norm": "layernorm_after",
    "mlp_in": "intermediate.dense",
    "mlp_out": "output.dense",
}

_VIT_BLOCK = {"qkv": "attention.attention.{qkv}", **_ENCODER_BLOCK}
_VIT = {
    "embedding/projection": "embeddings.patch_embeddings.projection",
    "embedding/token": "embeddings.cls_token",
    "embedding/position": "embeddings.position_embeddings",
    **prefixed(r"block(\d+)/", "encoder.layer.{0}.", _VIT_BLOCK),
    "final_norm": "layernorm",
}

_DINOV2_BLOCK_CHANGES = {
    "attention_norm": "norm1",
    "mlp_norm": "norm2",
    "mlp_in": "mlp.fc1",
    "mlp_out": "mlp.fc2",
    "attention_scale": "layer_scale1.lambda1",
    "mlp_scale": "layer_scale2.lambda1",
}
_DINOV2 = {**_VIT, **prefixed(r"block(\d+)/", "encoder.layer.{0}.", _DINOV2_BLOCK_CHANGES)}

_SWIN_BLOCK = {
    "qkv": "attention.self.{qkv}",
    "offset_bias": "attention.self.relative_position_bias_table",
    **_ENCODER_BLOCK,
}
_SWIN = {
    "stem_conv": "embeddings.patch_embeddings.projection",
    "stem_norm": "embeddings.norm",
    r"stage(\d)_merge/(norm|reduction)": "encoder.layers.{0-2}.downsample.{1}",
    **prefixed(STAGE_AND_BLOCK + "/", "encoder.layers.{0-1}.blocks.{1}.", _SWIN_BLOCK),
    "final_norm": "layernorm",
}

_RESNET_BLOCK = {
    r"conv(\d)": "layer.{2-1}.convolution",
    r"norm(\d)": "layer.{2-1}.normalization",
    "shortcut_conv": "shortcut.convolution",
    "shortcut_norm": "shortcut.normalization",
}
_RESNET = {
    "stem_conv": "embedder.embedder.convolution",
    "stem_norm": "embedder.embedder.normalization",
    **prefixed(STAGE_AND_BLOCK + "_", "encoder.stages.{0-1}.layers.{1}.", _RESNET_BLOCK),
}

_BACKBONES = {"vit": _VIT, "dinov2": _DINOV2, "swin": _SWIN, "resnet": _RESNET}


def name_rules(family: str, has_head: bool) -> dict[str, str]:
    """A classifier puts its family before its backbone's names. A bare backbone does not."""
    rules = _BACKBONES[family]
    if has_head:
        rules = prefixed("", f"{family}.", rules)
    head = "classifier.1" if family == "resnet" else "classifier"
    return {**rules, "head": head}

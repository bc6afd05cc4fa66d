"""The Vision Transformer (Dosovitskiy et al., 2021). DeiT is the same network, trained another way."""

from collections.abc import Sequence
from typing import Any

from keras import KerasTensor, layers

from keras_vac.layers import EncoderBlock, PatchEmbedding, StandardisedConv2D


def vit(
    x: KerasTensor,
    width: int,
    depth: int,
    heads: int,
    mlp_width: int,
    patch_size: int,
    patch_norm: str,
    class_token: bool = True,
    epsilon: float = 1e-6,
) -> KerasTensor:
    """The class token's final state or, without one, the mean of all tokens."""
    x = PatchEmbedding(width, patch_size, patch_norm, class_token, name="embedding")(x)
    for block in range(depth):
        x = EncoderBlock(heads, mlp_width, epsilon=epsilon, name=f"block{block}")(x)
    x = layers.LayerNormalization(epsilon=epsilon, name="final_norm")(x)
    if class_token:
        x = layers.Cropping1D((0, x.shape[1] - 1), name="class_token")(x)
    return layers.GlobalAveragePooling1D(name="pool")(x)


def dinov2(
    x: KerasTensor,
    width: int,
    depth: int,
    heads: int,
    mlp_width: int,
    epsilon: float,
    **embedding: Any,
) -> KerasTensor:
    """DINOv2 (Oquab et al., 2024): the class token's final state, beside the mean of the patches'."""
    x = PatchEmbedding(width, name="embedding", **embedding)(x)
    for block in range(depth):
        x = EncoderBlock(heads, mlp_width, epsilon=epsilon, layer_scale=True, name=f"block{block}")(
            x
        )
    x = layers.LayerNormalization(epsilon=epsilon, name="final_norm")(x)
    parts = {"class_token": (0, x.shape[1] - 1), "patch_tokens": (1, 0)}
    means = [
        layers.GlobalAveragePooling1D(name=f"{key}_pool")(layers.Cropping1D(cut, name=key)(x))
        for key, cut in parts.items()
    ]
    return layers.Concatenate(name="pool")(means)


def hybrid_vit(x: KerasTensor, resnet_depths: Sequence[int], **transformer: Any) -> KerasTensor:
    """The Hybrid-ViT (Dosovitskiy et al., 2021): each place in a ResNet's last map is a token."""
    # This ResNet was published in JAX, so padding="same" is what its weights expect.
    x = layers.ReLU(name="stem_relu")(_conv_norm(x, 64, 7, "stem_{}", stride=2))
    x = layers.MaxPooling2D(3, strides=2, padding="same", name="stem_pool")(x)
    for stage, depth in enumerate(resnet_depths, start=1):
        for block in range(depth):
            x = _bottleneck(
                x, 32 * 2**stage, 2 if stage > 1 and block == 0 else 1, f"stage{stage}_block{block}"
            )
    return vit(x, patch_size=1, **transformer)


def _bottleneck(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    shortcut = (
        x
        if x.shape[-1] == 4 * width
        else _conv_norm(x, 4 * width, 1, f"{name}_shortcut_{{}}", stride)
    )
    x = layers.ReLU(name=f"{name}_relu1")(_conv_norm(x, width, 1, f"{name}_{{}}1"))
    x = layers.ReLU(name=f"{name}_relu2")(_conv_norm(x, width, 3, f"{name}_{{}}2", stride))
    x = _conv_norm(x, 4 * width, 1, f"{name}_{{}}3")
    return layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([shortcut, x]))


def _conv_norm(x: KerasTensor, filters: int, size: int, name: str, stride: int = 1) -> KerasTensor:
    """`name` has a `{}` where "conv" or "norm" goes."""
    x = StandardisedConv2D(
        filters, size, strides=stride, padding="same", use_bias=False, name=name.format("conv")
    )(x)
    return layers.GroupNormalization(32, epsilon=1e-5, name=name.format("norm"))(x)

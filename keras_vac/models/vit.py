"""The Vision Transformer (Dosovitskiy et al., 2021).

DeiT is the same network, trained another way.
"""

from collections.abc import Sequence

from keras import KerasTensor, layers

from keras_vac.layers import EncoderBlock, PatchEmbedding, StandardisedConv2D
from keras_vac.models.resnet import block_stride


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
    x = _encoder(x, depth, heads, mlp_width, epsilon, layer_scale=False)
    if class_token:
        x = _class_token(x)
    return layers.GlobalAveragePooling1D(name="pool")(x)


def dinov2(
    x: KerasTensor,
    width: int,
    depth: int,
    heads: int,
    mlp_width: int,
    patch_size: int,
    patch_norm: str,
    epsilon: float,
) -> KerasTensor:
    """DINOv2 (Oquab et al., 2024): the class token's final state, beside the patches' mean."""
    x = PatchEmbedding(width, patch_size, patch_norm, name="embedding")(x)
    x = _encoder(x, depth, heads, mlp_width, epsilon, layer_scale=True)
    class_token = _class_token(x)
    class_token = layers.GlobalAveragePooling1D(name="class_token_pool")(class_token)
    patch_tokens = layers.Cropping1D((1, 0), name="patch_tokens")(x)
    patch_mean = layers.GlobalAveragePooling1D(name="patch_tokens_pool")(patch_tokens)
    return layers.Concatenate(name="pool")([class_token, patch_mean])


def _encoder(
    x: KerasTensor, depth: int, heads: int, mlp_width: int, epsilon: float, layer_scale: bool
) -> KerasTensor:
    for index in range(depth):
        x = EncoderBlock(
            heads, mlp_width, epsilon=epsilon, layer_scale=layer_scale, name=f"block{index}"
        )(x)
    return layers.LayerNormalization(epsilon=epsilon, name="final_norm")(x)


def _class_token(tokens: KerasTensor) -> KerasTensor:
    """The first token, as a sequence of one."""
    patch_count = tokens.shape[1] - 1
    return layers.Cropping1D((0, patch_count), name="class_token")(tokens)


def hybrid_vit(
    x: KerasTensor,
    resnet_depths: Sequence[int],
    width: int,
    depth: int,
    heads: int,
    mlp_width: int,
    patch_norm: str,
) -> KerasTensor:
    """The Hybrid-ViT (Dosovitskiy et al., 2021): each place in a ResNet's last map is a token."""
    feature_map = _resnet(x, resnet_depths)
    return vit(feature_map, width, depth, heads, mlp_width, patch_size=1, patch_norm=patch_norm)


def _resnet(x: KerasTensor, depths: Sequence[int]) -> KerasTensor:
    """This ResNet was published in JAX, so padding="same" is what its weights expect."""
    x = _conv(x, 64, 7, "stem_conv", stride=2)
    x = _group_norm(x, "stem_norm")
    x = layers.ReLU(name="stem_relu")(x)
    x = layers.MaxPooling2D(3, strides=2, padding="same", name="stem_pool")(x)
    for stage, depth in enumerate(depths, start=1):
        width = 64 * 2 ** (stage - 1)
        for block in range(depth):
            x = _bottleneck(x, width, block_stride(stage, block), f"stage{stage}_block{block}")
    return x


def _bottleneck(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    shortcut = x
    if x.shape[-1] != 4 * width:
        shortcut = _conv(x, 4 * width, 1, f"{name}_shortcut_conv", stride)
        shortcut = _group_norm(shortcut, f"{name}_shortcut_norm")
    x = _conv(x, width, 1, f"{name}_conv1")
    x = _group_norm(x, f"{name}_norm1")
    x = layers.ReLU(name=f"{name}_relu1")(x)
    x = _conv(x, width, 3, f"{name}_conv2", stride)
    x = _group_norm(x, f"{name}_norm2")
    x = layers.ReLU(name=f"{name}_relu2")(x)
    x = _conv(x, 4 * width, 1, f"{name}_conv3")
    x = _group_norm(x, f"{name}_norm3")
    x = layers.Add(name=f"{name}_add")([shortcut, x])
    return layers.ReLU(name=f"{name}_relu")(x)


def _conv(x: KerasTensor, filters: int, size: int, name: str, stride: int = 1) -> KerasTensor:
    return StandardisedConv2D(
        filters, size, strides=stride, padding="same", use_bias=False, name=name
    )(x)


def _group_norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.GroupNormalization(32, epsilon=1e-5, name=name)(x)

"""The Vision Transformer (Dosovitskiy et al., 2021). DeiT is the same network, trained another way."""

from keras import KerasTensor, layers

from keras_vac.layers import EncoderBlock, PatchEmbedding


def features(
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

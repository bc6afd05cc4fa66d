"""The Swin Transformer (Liu et al., 2021).

It normalises its patches, and has no position embedding.
"""

from collections.abc import Sequence

from keras import KerasTensor, layers

from keras_vac.layers import PatchMerging, SwinBlock
from keras_vac.layers.patch_embedding import check_patches_fit
from keras_vac.models.parts import fan_in_uniform


def swin(
    x: KerasTensor,
    width: int,
    depths: Sequence[int],
    heads: Sequence[int],
    patch_size: int,
    window_size: int,
    mlp_ratio: float = 4,
    epsilon: float = 1e-5,
) -> KerasTensor:
    check_patches_fit(height=x.shape[1], width=x.shape[2], patch_size=patch_size)
    x = layers.Conv2D(
        width, patch_size, strides=patch_size, kernel_initializer=fan_in_uniform(), name="stem_conv"
    )(x)
    x = layers.LayerNormalization(epsilon=1e-5, name="stem_norm")(x)
    for stage, (depth, stage_heads) in enumerate(zip(depths, heads, strict=True), start=1):
        if stage > 1:
            x = PatchMerging(name=f"stage{stage}_merge")(x)
        for block in range(depth):
            x = SwinBlock(
                heads=stage_heads,
                mlp_width=int(mlp_ratio * x.shape[-1]),
                window_size=window_size,
                shifted=block % 2 == 1,
                epsilon=epsilon,
                name=f"stage{stage}_block{block}",
            )(x)
    x = layers.LayerNormalization(epsilon=epsilon, name="final_norm")(x)
    return layers.GlobalAveragePooling2D(name="pool")(x)

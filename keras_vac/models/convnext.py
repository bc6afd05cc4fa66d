"""ConvNeXt (Liu et al., 2022), without stochastic depth.

`keras.applications` has it too, but with a fixed stem that leaves a 32 px image a single pixel.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError

_SMALL = 64


def convnext(x: KerasTensor, depths: Sequence[int], widths: Sequence[int]) -> KerasTensor:
    side = min(x.shape[1:3])
    if side < 16:
        raise InputError("ConvNeXt needs images of at least 16 px. Raise the image size.")
    x = _norm(_patches(x, widths[0], 2 if side <= _SMALL else 4, "stem_conv"), "stem_norm")
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), start=1):
        if stage > 1:
            x = _patches(_norm(x, f"stage{stage}_norm"), width, 2, f"stage{stage}_conv")
        for block in range(depth):
            x = _block(x, width, f"stage{stage}_block{block}")
    return _norm(layers.GlobalAveragePooling2D(name="pool")(x), "final_norm")


def _block(inputs: KerasTensor, width: int, name: str) -> KerasTensor:
    x = layers.DepthwiseConv2D(
        7, padding="same", depthwise_initializer=_small(), name=f"{name}_conv"
    )(inputs)
    x = layers.Dense(4 * width, "gelu", kernel_initializer=_small(), name=f"{name}_expand")(
        _norm(x, f"{name}_norm")
    )
    x = layers.Dense(width, kernel_initializer=_small(), name=f"{name}_project")(x)
    # A 1×1 depthwise convolution is one factor for each channel, and needs no layer of our own.
    scale = keras.initializers.Constant(1e-6)
    x = layers.DepthwiseConv2D(
        1, use_bias=False, depthwise_initializer=scale, name=f"{name}_layer_scale"
    )(x)
    return layers.Add(name=f"{name}_add")([inputs, x])


def _patches(x: KerasTensor, width: int, size: int, name: str) -> KerasTensor:
    return layers.Conv2D(width, size, strides=size, kernel_initializer=_small(), name=name)(x)


def _norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.LayerNormalization(epsilon=1e-6, name=name)(x)


def _small() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.02)

"""ConvNeXt (Liu et al., 2022), without stochastic depth.

`keras.applications` has it too, but with a fixed stem that leaves a 32 px image a single pixel.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError
from keras_vac.models.parts import shorter_side

# Up to this side, the stem halves an image instead of quartering it.
_SMALL_IMAGE = 64


def convnext(x: KerasTensor, depths: Sequence[int], widths: Sequence[int]) -> KerasTensor:
    side = shorter_side(x)
    if side < 16:
        raise InputError("ConvNeXt needs images of at least 16 px. Raise the image size.")
    stem_stride = 2 if side <= _SMALL_IMAGE else 4
    x = _downsample(x, widths[0], stem_stride, "stem_conv")
    x = _norm(x, "stem_norm")
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), start=1):
        if stage > 1:
            x = _norm(x, f"stage{stage}_norm")
            x = _downsample(x, width, 2, f"stage{stage}_conv")
        for block in range(depth):
            x = _block(x, width, f"stage{stage}_block{block}")
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return _norm(x, "final_norm")


def _block(inputs: KerasTensor, width: int, name: str) -> KerasTensor:
    x = layers.DepthwiseConv2D(
        7, padding="same", depthwise_initializer=_normal(), name=f"{name}_conv"
    )(inputs)
    x = _norm(x, f"{name}_norm")
    x = layers.Dense(4 * width, "gelu", kernel_initializer=_normal(), name=f"{name}_expand")(x)
    x = layers.Dense(width, kernel_initializer=_normal(), name=f"{name}_project")(x)
    x = _layer_scale(x, f"{name}_layer_scale")
    return layers.Add(name=f"{name}_add")([inputs, x])


def _layer_scale(x: KerasTensor, name: str) -> KerasTensor:
    # A 1×1 depthwise convolution is one factor for each channel, and needs no layer of our own.
    initializer = keras.initializers.Constant(1e-6)
    scale = layers.DepthwiseConv2D(1, use_bias=False, depthwise_initializer=initializer, name=name)
    return scale(x)


def _downsample(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    return layers.Conv2D(width, stride, strides=stride, kernel_initializer=_normal(), name=name)(x)


def _norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.LayerNormalization(epsilon=1e-6, name=name)(x)


def _normal() -> keras.Initializer:
    return keras.initializers.RandomNormal(stddev=0.02)

"""For phones: MobileNetV3 (Howard et al., 2019) and EfficientNet-B0 (Tan and Le, 2019).

They are padded as timm's are.
"""

from collections.abc import Sequence
from typing import NamedTuple

from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, conv, he_normal


class _Block(NamedTuple):
    kernel_size: int
    expanded_filters: int
    filters: int
    squeezed_filters: int  # 0 for a block with no squeeze-and-excitation.


class _Stage(NamedTuple):
    stride: int  # Of its first block.
    activation: str
    blocks: Sequence[_Block]


class _Gating(NamedTuple):
    """The two activations of squeeze-and-excitation."""

    squeeze: str
    excite: str


_MOBILENET_V3_SMALL = [
    _Stage(2, "relu", [_Block(3, 16, 16, 8)]),
    _Stage(2, "relu", [_Block(3, 72, 24, 0), _Block(3, 88, 24, 0)]),
    _Stage(2, "hard_silu", [_Block(5, 96, 40, 24)] + 2 * [_Block(5, 240, 40, 64)]),
    _Stage(1, "hard_silu", [_Block(5, 120, 48, 32), _Block(5, 144, 48, 40)]),
    _Stage(2, "hard_silu", [_Block(5, 288, 96, 72)] + 2 * [_Block(5, 576, 96, 144)]),
]
_MOBILENET_V3_LARGE = [
    _Stage(1, "relu", [_Block(3, 16, 16, 0)]),
    _Stage(2, "relu", [_Block(3, 64, 24, 0), _Block(3, 72, 24, 0)]),
    _Stage(2, "relu", [_Block(5, 72, 40, 24)] + 2 * [_Block(5, 120, 40, 32)]),
    _Stage(
        2, "hard_silu", [_Block(3, 240, 80, 0), _Block(3, 200, 80, 0)] + 2 * [_Block(3, 184, 80, 0)]
    ),
    _Stage(1, "hard_silu", [_Block(3, 480, 112, 120), _Block(3, 672, 112, 168)]),
    _Stage(2, "hard_silu", [_Block(5, 672, 160, 168)] + 2 * [_Block(5, 960, 160, 240)]),
]
_MOBILENET_V3 = {"small": _MOBILENET_V3_SMALL, "large": _MOBILENET_V3_LARGE}
_EFFICIENTNET_B0 = [
    _Stage(1, "silu", [_Block(3, 32, 16, 8)]),
    _Stage(2, "silu", [_Block(3, 96, 24, 4), _Block(3, 144, 24, 6)]),
    _Stage(2, "silu", [_Block(5, 144, 40, 6), _Block(5, 240, 40, 10)]),
    _Stage(2, "silu", [_Block(3, 240, 80, 10)] + 2 * [_Block(3, 480, 80, 20)]),
    _Stage(1, "silu", [_Block(5, 480, 112, 20)] + 2 * [_Block(5, 672, 112, 28)]),
    _Stage(2, "silu", [_Block(5, 672, 192, 28)] + 3 * [_Block(5, 1152, 192, 48)]),
    _Stage(1, "silu", [_Block(3, 1152, 320, 48)]),
]


def mobilenet_v3(x: KerasTensor, size: str, features: int) -> KerasTensor:
    x = _conv_norm(x, 16, "stem", size=3, stride=2)
    x = _activation(x, "hard_silu", "stem")
    x = _stages(x, _MOBILENET_V3[size], _Gating(squeeze="relu", excite="hard_sigmoid"))
    x = _conv_norm(x, 6 * x.shape[-1], "final")
    x = _activation(x, "hard_silu", "final")
    x = layers.GlobalAveragePooling2D(keepdims=True, name="pool")(x)
    x = layers.Conv2D(features, 1, activation="hard_silu", name="features")(x)
    return layers.Flatten(name="flatten")(x)


def efficientnet_b0(x: KerasTensor) -> KerasTensor:
    x = _conv_norm(x, 32, "stem", size=3, stride=2)
    x = _activation(x, "silu", "stem")
    x = _stages(x, _EFFICIENTNET_B0, _Gating(squeeze="silu", excite="sigmoid"))
    x = _conv_norm(x, 1280, "final")
    x = _activation(x, "silu", "final")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _stages(x: KerasTensor, stages: Sequence[_Stage], gating: _Gating) -> KerasTensor:
    for number, stage in enumerate(stages, start=1):
        for index, block in enumerate(stage.blocks):
            stride = stage.stride if index == 0 else 1
            name = f"stage{number}_block{index}"
            x = _inverted_residual(x, block, stride, stage.activation, gating, name)
    return x


def _inverted_residual(
    inputs: KerasTensor, block: _Block, stride: int, activation: str, gating: _Gating, name: str
) -> KerasTensor:
    x = inputs
    if block.expanded_filters != inputs.shape[-1]:
        x = _conv_norm(x, block.expanded_filters, f"{name}_expand")
        x = _activation(x, activation, f"{name}_expand")
    x = _depthwise_norm(x, block.kernel_size, stride, f"{name}_depthwise")
    x = _activation(x, activation, f"{name}_depthwise")
    if block.squeezed_filters:
        x = _squeeze_and_excite(x, block.squeezed_filters, gating, name)
    x = _conv_norm(x, block.filters, f"{name}_project")
    if stride == 1 and inputs.shape[-1] == block.filters:
        x = layers.Add(name=f"{name}_add")([inputs, x])
    return x


def _squeeze_and_excite(x: KerasTensor, filters: int, gating: _Gating, name: str) -> KerasTensor:
    means = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_pool")(x)
    squeezed = layers.Conv2D(filters, 1, activation=gating.squeeze, name=f"{name}_squeeze")(means)
    gains = layers.Conv2D(x.shape[-1], 1, activation=gating.excite, name=f"{name}_excite")(squeezed)
    return layers.Multiply(name=f"{name}_gate")([x, gains])


def _conv_norm(
    x: KerasTensor, filters: int, name: str, size: int = 1, stride: int = 1
) -> KerasTensor:
    x = conv(x, filters, size, f"{name}_conv", stride, initializer=he_normal())
    return batch_norm(x, f"{name}_norm")


def _depthwise_norm(x: KerasTensor, size: int, stride: int, name: str) -> KerasTensor:
    padding = "same"
    if stride > 1:
        padding = "valid"
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    x = layers.DepthwiseConv2D(size, stride, padding, use_bias=False, name=f"{name}_conv")(x)
    return batch_norm(x, f"{name}_norm")


def _activation(x: KerasTensor, activation: str, name: str) -> KerasTensor:
    return layers.Activation(activation, name=f"{name}_{activation}")(x)

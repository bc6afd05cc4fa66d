"""For phones: MobileNetV3 (Howard et al., 2019) and EfficientNet-B0 (Tan and Le, 2019), padded as timm's are."""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, conv

_HE_NORMAL = {"scale": 2, "mode": "fan_out", "distribution": "untruncated_normal"}
# A block has a kernel size, inner channels, channels, and the channels of its squeeze (0 for none).
Block = tuple[int, int, int, int]
# A stage has its first block's stride, its activation, and its blocks.
Stage = tuple[int, str, Sequence[Block]]

_MOBILENET_V3: dict[str, Sequence[Stage]] = {
    "small": [
        (2, "relu", [(3, 16, 16, 8)]),
        (2, "relu", [(3, 72, 24, 0), (3, 88, 24, 0)]),
        (2, "hard_silu", [(5, 96, 40, 24), *[(5, 240, 40, 64)] * 2]),
        (1, "hard_silu", [(5, 120, 48, 32), (5, 144, 48, 40)]),
        (2, "hard_silu", [(5, 288, 96, 72), *[(5, 576, 96, 144)] * 2]),
    ],
    "large": [
        (1, "relu", [(3, 16, 16, 0)]),
        (2, "relu", [(3, 64, 24, 0), (3, 72, 24, 0)]),
        (2, "relu", [(5, 72, 40, 24), *[(5, 120, 40, 32)] * 2]),
        (2, "hard_silu", [(3, 240, 80, 0), (3, 200, 80, 0), *[(3, 184, 80, 0)] * 2]),
        (1, "hard_silu", [(3, 480, 112, 120), (3, 672, 112, 168)]),
        (2, "hard_silu", [(5, 672, 160, 168), *[(5, 960, 160, 240)] * 2]),
    ],
}
_EFFICIENTNET_B0: Sequence[Stage] = [
    (1, "silu", [(3, 32, 16, 8)]),
    (2, "silu", [(3, 96, 24, 4), (3, 144, 24, 6)]),
    (2, "silu", [(5, 144, 40, 6), (5, 240, 40, 10)]),
    (2, "silu", [(3, 240, 80, 10), *[(3, 480, 80, 20)] * 2]),
    (1, "silu", [(5, 480, 112, 20), *[(5, 672, 112, 28)] * 2]),
    (2, "silu", [(5, 672, 192, 28), *[(5, 1152, 192, 48)] * 3]),
    (1, "silu", [(3, 1152, 320, 48)]),
]


def mobilenet_v3(x: KerasTensor, size: str, features: int) -> KerasTensor:
    x = _stages(
        _conv_norm(x, 16, "stem", "hard_silu", 3, 2), _MOBILENET_V3[size], "relu", "hard_sigmoid"
    )
    x = _conv_norm(x, 6 * x.shape[-1], "final", "hard_silu")
    x = layers.GlobalAveragePooling2D(keepdims=True, name="pool")(x)
    return layers.Flatten(name="flatten")(
        layers.Conv2D(features, 1, activation="hard_silu", name="features")(x)
    )


def efficientnet_b0(x: KerasTensor) -> KerasTensor:
    x = _stages(_conv_norm(x, 32, "stem", "silu", 3, 2), _EFFICIENTNET_B0, "silu", "sigmoid")
    return layers.GlobalAveragePooling2D(name="pool")(_conv_norm(x, 1280, "final", "silu"))


def _stages(
    x: KerasTensor, stages: Sequence[Stage], squeeze_activation: str, gate: str
) -> KerasTensor:
    for stage, (first_stride, activation, blocks) in enumerate(stages, start=1):
        for block, (size, inner, filters, squeezed) in enumerate(blocks):
            inputs, name, stride = x, f"stage{stage}_block{block}", 1 if block else first_stride
            if stage > 1:
                x = _conv_norm(x, inner, f"{name}_expand", activation)
            x = _depthwise(x, size, stride, f"{name}_depthwise", activation)
            if squeezed:
                means = layers.GlobalAveragePooling2D(keepdims=True, name=f"{name}_pool")(x)
                means = layers.Conv2D(
                    squeezed, 1, activation=squeeze_activation, name=f"{name}_squeeze"
                )(means)
                gains = layers.Conv2D(inner, 1, activation=gate, name=f"{name}_excite")(means)
                x = layers.Multiply(name=f"{name}_gate")([x, gains])
            x = _conv_norm(x, filters, f"{name}_project")
            if stride == 1 and inputs.shape[-1] == filters:
                x = layers.Add(name=f"{name}_add")([inputs, x])
    return x


def _conv_norm(
    x: KerasTensor, filters: int, name: str, activation: str = "", size: int = 1, stride: int = 1
) -> KerasTensor:
    x = conv(
        x,
        filters,
        size,
        f"{name}_conv",
        stride,
        initializer=keras.initializers.VarianceScaling(**_HE_NORMAL),
    )
    x = batch_norm(x, f"{name}_norm")
    return layers.Activation(activation, name=f"{name}_{activation}")(x) if activation else x


def _depthwise(x: KerasTensor, size: int, stride: int, name: str, activation: str) -> KerasTensor:
    if stride > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    x = layers.DepthwiseConv2D(
        size, stride, "valid" if stride > 1 else "same", use_bias=False, name=f"{name}_conv"
    )(x)
    return layers.Activation(activation, name=f"{name}_{activation}")(batch_norm(x, f"{name}_norm"))

"""Networks of inverted residuals: MobileNetV2 (Sandler et al., 2018), and EfficientNetV2."""

from typing import NamedTuple

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, conv, he_normal, shorter_side


class _Stage(NamedTuple):
    expansion: int
    filters: int
    blocks: int
    stride: int  # Of its first block.


_STAGES = (
    _Stage(expansion=1, filters=16, blocks=1, stride=1),
    _Stage(expansion=6, filters=24, blocks=2, stride=2),
    _Stage(expansion=6, filters=32, blocks=3, stride=2),
    _Stage(expansion=6, filters=64, blocks=4, stride=2),
    _Stage(expansion=6, filters=96, blocks=3, stride=1),
    _Stage(expansion=6, filters=160, blocks=3, stride=2),
    _Stage(expansion=6, filters=320, blocks=1, stride=1),
)
# Up to this side, the stem and the second stage do not stride.
_SMALL_IMAGE = 64


def mobilenet(x: KerasTensor) -> KerasTensor:
    stem_stride = 2
    stages = list(_STAGES)
    if shorter_side(x) <= _SMALL_IMAGE:
        stem_stride = 1
        stages[1] = stages[1]._replace(stride=1)

    x = _conv_norm(x, 32, 3, "stem", stem_stride)
    x = _relu6(x, "stem")
    for number, stage in enumerate(stages, start=1):
        for block in range(stage.blocks):
            stride = stage.stride if block == 0 else 1
            name = f"stage{number}_block{block}"
            x = _inverted_residual(x, stage.expansion, stage.filters, stride, name)
    x = _conv_norm(x, 1280, 1, "final")
    x = _relu6(x, "final")
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    return layers.Dropout(0.2, name="dropout")(x)


def _inverted_residual(
    inputs: KerasTensor, expansion: int, filters: int, stride: int, name: str
) -> KerasTensor:
    x = inputs
    if expansion > 1:
        x = _conv_norm(x, expansion * x.shape[-1], 1, f"{name}_expand")
        x = _relu6(x, f"{name}_expand")
    x = _depthwise_norm(x, stride, f"{name}_depthwise")
    x = _relu6(x, f"{name}_depthwise")
    x = _conv_norm(x, filters, 1, f"{name}_project")
    if stride == 1 and inputs.shape[-1] == filters:
        x = layers.Add(name=f"{name}_add")([inputs, x])
    return x


def _depthwise_norm(x: KerasTensor, stride: int, name: str) -> KerasTensor:
    # He's rule by fan out, which for a depthwise kernel PyTorch counts over all channels.
    fan_out = 3 * 3 * x.shape[-1]
    initializer = keras.initializers.RandomNormal(stddev=(2 / fan_out) ** 0.5)
    x = layers.ZeroPadding2D(1, name=f"{name}_pad")(x)
    x = layers.DepthwiseConv2D(
        3, stride, use_bias=False, depthwise_initializer=initializer, name=f"{name}_conv"
    )(x)
    return batch_norm(x, f"{name}_norm")


def _conv_norm(x: KerasTensor, filters: int, size: int, name: str, stride: int = 1) -> KerasTensor:
    x = conv(x, filters, size, f"{name}_conv", stride, initializer=he_normal())
    return batch_norm(x, f"{name}_norm")


def _relu6(x: KerasTensor, name: str) -> KerasTensor:
    return layers.ReLU(6, name=f"{name}_relu")(x)


def efficientnet(x: KerasTensor) -> KerasTensor:
    """EfficientNetV2-L (Tan and Le, 2021), which `keras.applications` has as it was published."""
    backbone = keras.applications.EfficientNetV2L(
        input_tensor=x,
        input_shape=x.shape[1:],
        include_top=False,
        include_preprocessing=False,
        weights=None,
        pooling="avg",
    )
    return backbone.output

"""Networks of inverted residuals: MobileNetV2 (Sandler et al., 2018), and EfficientNetV2."""

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, conv

_SMALL = 64
# Expansion, channels, blocks, and the first block's stride.
_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def mobilenet(x: KerasTensor) -> KerasTensor:
    small = min(x.shape[1:3]) <= _SMALL  # Then the stem and the second stage do not stride.
    x = _relu6(_conv_norm(x, 32, 3, "stem", stride=1 if small else 2), "stem")
    for stage, (expansion, filters, blocks, stride) in enumerate(_STAGES, start=1):
        for block in range(blocks):
            strides = block == 0 and not (small and stage == 2)
            x = _inverted_residual(
                x, expansion, filters, stride if strides else 1, f"stage{stage}_block{block}"
            )
    x = _relu6(_conv_norm(x, 1280, 1, "final"), "final")
    return layers.Dropout(0.2, name="dropout")(layers.GlobalAveragePooling2D(name="pool")(x))


def _inverted_residual(
    inputs: KerasTensor, expansion: int, filters: int, stride: int, name: str
) -> KerasTensor:
    x = inputs
    if expansion > 1:
        x = _relu6(_conv_norm(x, expansion * x.shape[-1], 1, f"{name}_expand"), f"{name}_expand")
    # He's rule by fan out, which for a depthwise kernel PyTorch counts over all channels.
    initializer = keras.initializers.RandomNormal(stddev=(2 / (9 * x.shape[-1])) ** 0.5)
    x = layers.ZeroPadding2D(1, name=f"{name}_depthwise_pad")(x)
    x = layers.DepthwiseConv2D(
        3, stride, use_bias=False, depthwise_initializer=initializer, name=f"{name}_depthwise_conv"
    )(x)
    x = _relu6(batch_norm(x, f"{name}_depthwise_norm"), f"{name}_depthwise")
    x = _conv_norm(x, filters, 1, f"{name}_project")
    return (
        layers.Add(name=f"{name}_add")([inputs, x])
        if stride == 1 and inputs.shape[-1] == filters
        else x
    )


def _conv_norm(x: KerasTensor, filters: int, size: int, name: str, stride: int = 1) -> KerasTensor:
    he_normal = keras.initializers.VarianceScaling(2, "fan_out", "untruncated_normal")
    return batch_norm(
        conv(x, filters, size, f"{name}_conv", stride, initializer=he_normal), f"{name}_norm"
    )


def _relu6(x: KerasTensor, name: str) -> KerasTensor:
    return layers.ReLU(6, name=f"{name}_relu")(x)


def efficientnet(x: KerasTensor) -> KerasTensor:
    """EfficientNetV2-L (Tan and Le, 2021), which `keras.applications` has as it was published."""
    bare = {"include_top": False, "include_preprocessing": False, "weights": None, "pooling": "avg"}
    return keras.applications.EfficientNetV2L(
        input_tensor=x, input_shape=x.shape[1:], **bare
    ).output

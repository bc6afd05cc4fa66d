"""ResNet (He et al., 2016), Wide ResNet and ResNeXt.

A bottleneck strides in its 3×3 convolution, as published weights expect. `keras.applications`
strides in the 1×1.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, batch_norm_relu, conv, he_normal


def resnet(
    x: KerasTensor,
    depths: Sequence[int],
    bottleneck: bool = True,
    widths: Sequence[int] = (64, 128, 256, 512),
    stem_width: int = 64,
    widen: int = 1,
    groups: int = 1,
) -> KerasTensor:
    """A bottleneck of a stage of width w is `widen` × w wide inside, and 4w wide outside."""
    x = _stem(x, stem_width)
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), start=1):
        for block in range(depth):
            name = f"stage{stage}_block{block}"
            stride = block_stride(stage, block)
            if bottleneck:
                residual = _bottleneck_branch(x, widen * width, 4 * width, stride, groups, name)
            else:
                residual = _basic_branch(x, width, stride, name)
            x = _add_shortcut(x, residual, stride, name)
    return layers.GlobalAveragePooling2D(name="pool")(x)


def block_stride(stage: int, block: int) -> int:
    """Every stage but the first starts by halving the map. Stages count from 1, blocks from 0."""
    if stage > 1 and block == 0:
        return 2
    return 1


def _stem(x: KerasTensor, width: int) -> KerasTensor:
    x = conv(x, width, 7, "stem_conv", stride=2, initializer=he_normal())
    x = batch_norm(x, "stem_norm")
    x = layers.ReLU(name="stem_relu")(x)
    # After a ReLU, a zero never wins the maximum wrongly.
    x = layers.ZeroPadding2D(1, name="stem_pool_pad")(x)
    return layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)


def _basic_branch(x: KerasTensor, width: int, stride: int, name: str) -> KerasTensor:
    x = conv(x, width, 3, f"{name}_conv1", stride, initializer=he_normal())
    x = batch_norm(x, f"{name}_norm1")
    x = layers.ReLU(name=f"{name}_relu1")(x)
    x = conv(x, width, 3, f"{name}_conv2", initializer=he_normal())
    return batch_norm(x, f"{name}_norm2")


def _bottleneck_branch(
    x: KerasTensor, inner_width: int, outer_width: int, stride: int, groups: int, name: str
) -> KerasTensor:
    x = conv(x, inner_width, 1, f"{name}_conv1", initializer=he_normal())
    x = batch_norm(x, f"{name}_norm1")
    x = layers.ReLU(name=f"{name}_relu1")(x)
    x = conv(x, inner_width, 3, f"{name}_conv2", stride, groups, initializer=he_normal())
    x = batch_norm(x, f"{name}_norm2")
    x = layers.ReLU(name=f"{name}_relu2")(x)
    x = conv(x, outer_width, 1, f"{name}_conv3", initializer=he_normal())
    return batch_norm(x, f"{name}_norm3")


def _add_shortcut(x: KerasTensor, residual: KerasTensor, stride: int, name: str) -> KerasTensor:
    width = residual.shape[-1]
    if stride > 1 or x.shape[-1] != width:
        x = conv(x, width, 1, f"{name}_shortcut_conv", stride, initializer=he_normal())
        x = batch_norm(x, f"{name}_shortcut_norm")
    x = layers.Add(name=f"{name}_add")([x, residual])
    return layers.ReLU(name=f"{name}_relu")(x)


def preact_resnet(x: KerasTensor, depths: Sequence[int]) -> KerasTensor:
    """The pre-activation ResNet (He et al., 2016), with the 3×3 stem that suits small images."""
    x = conv(x, 64, 3, "stem_conv")
    for stage, depth in enumerate(depths, start=1):
        filters = 64 * 2 ** (stage - 1)
        for block in range(depth):
            x = _preact_block(x, filters, block_stride(stage, block), f"stage{stage}_block{block}")
    x = batch_norm_relu(x, "final_norm")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _preact_block(x: KerasTensor, filters: int, stride: int, name: str) -> KerasTensor:
    shortcut = x
    x = batch_norm_relu(x, f"{name}_norm1")
    if stride > 1:
        shortcut = conv(x, filters, 1, f"{name}_shortcut_conv", stride)
    x = conv(x, filters, 3, f"{name}_conv1", stride)
    x = batch_norm_relu(x, f"{name}_norm2")
    x = conv(x, filters, 3, f"{name}_conv2")
    return layers.Add(name=f"{name}_add")([shortcut, x])


def cifar_resnet(x: KerasTensor, blocks_per_stage: int) -> KerasTensor:
    """The narrow ResNets that He et al. (2016) made for CIFAR-10. Shortcuts have no weights."""
    x = conv(x, 16, 3, "stem_conv", initializer=he_normal("fan_in"))
    x = batch_norm_relu(x, "stem_norm")
    for stage, filters in enumerate((16, 32, 64), start=1):
        for block in range(blocks_per_stage):
            x = _cifar_block(x, filters, block_stride(stage, block), f"stage{stage}_block{block}")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _cifar_block(x: KerasTensor, filters: int, stride: int, name: str) -> KerasTensor:
    shortcut = x
    if stride > 1:
        shortcut = layers.MaxPooling2D(1, strides=stride, name=f"{name}_shortcut_subsample")(x)
        padding = (filters - x.shape[-1]) // 2
        shortcut = keras.ops.pad(shortcut, ((0, 0), (0, 0), (0, 0), (padding, padding)))
    x = conv(x, filters, 3, f"{name}_conv1", stride, initializer=he_normal("fan_in"))
    x = batch_norm_relu(x, f"{name}_norm1")
    x = conv(x, filters, 3, f"{name}_conv2", initializer=he_normal("fan_in"))
    x = batch_norm(x, f"{name}_norm2")
    x = layers.Add(name=f"{name}_add")([shortcut, x])
    return layers.ReLU(name=f"{name}_relu")(x)

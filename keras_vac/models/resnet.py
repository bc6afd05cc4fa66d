"""ResNet (He et al., 2016), Wide ResNet and ResNeXt.

A bottleneck strides in its 3×3 convolution, as published weights expect. `keras.applications` strides in the 1×1.
"""

from collections.abc import Sequence

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, batch_norm_relu, conv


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
    x = layers.ReLU(name="stem_relu")(_conv_norm(x, stem_width, 7, "stem_{}", stride=2))
    x = layers.ZeroPadding2D(1, name="stem_pool_pad")(
        x
    )  # after a ReLU, a zero never wins the maximum wrongly
    x = layers.MaxPooling2D(3, strides=2, name="stem_pool")(x)
    for stage, (depth, width) in enumerate(zip(depths, widths, strict=True), start=1):
        for block in range(depth):
            stride = 2 if stage > 1 and block == 0 else 1
            if bottleneck:
                convs = [
                    (widen * width, 1, 1, 1),
                    (widen * width, 3, stride, groups),
                    (4 * width, 1, 1, 1),
                ]
            else:
                convs = [(width, 3, stride, 1), (width, 3, 1, 1)]
            x = _block(x, convs, stride, f"stage{stage}_block{block}")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _block(
    x: KerasTensor, convs: Sequence[tuple[int, int, int, int]], stride: int, name: str
) -> KerasTensor:
    shortcut = x
    for index, (filters, size, conv_stride, groups) in enumerate(convs, start=1):
        x = _conv_norm(x, filters, size, f"{name}_{{}}{index}", conv_stride, groups)
        if index < len(convs):
            x = layers.ReLU(name=f"{name}_relu{index}")(x)
    if stride > 1 or shortcut.shape[-1] != x.shape[-1]:
        shortcut = _conv_norm(shortcut, x.shape[-1], 1, f"{name}_shortcut_{{}}", stride)
    return layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([shortcut, x]))


def _conv_norm(
    x: KerasTensor, filters: int, size: int, name: str, stride: int, groups: int = 1
) -> KerasTensor:
    """`name` has a `{}` where "conv" or "norm" goes."""
    he_normal = keras.initializers.VarianceScaling(2, "fan_out", "untruncated_normal")
    return batch_norm(
        conv(x, filters, size, name.format("conv"), stride, groups, he_normal), name.format("norm")
    )


def preact_resnet(x: KerasTensor, depths: Sequence[int]) -> KerasTensor:
    """The pre-activation ResNet (He et al., 2016), with the 3×3 stem that suits small images."""
    x = conv(x, 64, 3, "stem_conv")
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = _preact_block(x, 64 * 2**stage, stride, f"stage{stage + 1}_block{block}")
    return layers.GlobalAveragePooling2D(name="pool")(batch_norm_relu(x, "final_norm"))


def _preact_block(x: KerasTensor, filters: int, stride: int, name: str) -> KerasTensor:
    activated = batch_norm_relu(x, f"{name}_norm1")
    shortcut = x if stride == 1 else conv(activated, filters, 1, f"{name}_shortcut_conv", stride)
    x = batch_norm_relu(conv(activated, filters, 3, f"{name}_conv1", stride), f"{name}_norm2")
    return layers.Add(name=f"{name}_add")([shortcut, conv(x, filters, 3, f"{name}_conv2")])


def cifar_resnet(x: KerasTensor, blocks_in_a_stage: int) -> KerasTensor:
    """The narrow ResNets that He et al. (2016) made for CIFAR-10, with shortcuts that have no weights."""
    x = batch_norm_relu(_cifar_conv(x, 16, "stem_conv"), "stem_norm")
    for stage, filters in enumerate((16, 32, 64), start=1):
        for block in range(blocks_in_a_stage):
            name, added = f"stage{stage}_block{block}", filters - x.shape[-1]
            shortcut = x
            if added:
                shortcut = layers.MaxPooling2D(1, strides=2, name=f"{name}_shortcut_subsample")(x)
                shortcut = keras.ops.pad(
                    shortcut, ((0, 0), (0, 0), (0, 0), (added // 2, added // 2))
                )
            x = batch_norm_relu(
                _cifar_conv(x, filters, f"{name}_conv1", stride=2 if added else 1), f"{name}_norm1"
            )
            x = batch_norm(_cifar_conv(x, filters, f"{name}_conv2"), f"{name}_norm2")
            x = layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([shortcut, x]))
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _cifar_conv(x: KerasTensor, filters: int, name: str, stride: int = 1) -> KerasTensor:
    he_normal = keras.initializers.VarianceScaling(2, "fan_in", "untruncated_normal")
    return conv(x, filters, 3, name, stride, initializer=he_normal)

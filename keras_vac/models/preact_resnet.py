"""The pre-activation ResNet (He et al., 2016), with the 3×3 stem that suits small images."""

from collections.abc import Sequence

from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm_relu, conv


def features(x: KerasTensor, depths: Sequence[int]) -> KerasTensor:
    x = conv(x, 64, 3, "stem_conv")
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            x = _block(x, 64 * 2**stage, stride, f"stage{stage + 1}_block{block}")
    return layers.GlobalAveragePooling2D(name="pool")(batch_norm_relu(x, "final_norm"))


def _block(x: KerasTensor, filters: int, stride: int, name: str) -> KerasTensor:
    activated = batch_norm_relu(x, f"{name}_norm1")
    shortcut = x if stride == 1 else conv(activated, filters, 1, f"{name}_shortcut_conv", stride)
    x = batch_norm_relu(conv(activated, filters, 3, f"{name}_conv1", stride), f"{name}_norm2")
    return layers.Add(name=f"{name}_add")([shortcut, conv(x, filters, 3, f"{name}_conv2")])

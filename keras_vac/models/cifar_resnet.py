"""The narrow ResNets that He et al. (2016) made for CIFAR-10, with shortcuts that have no weights."""

import keras
from keras import KerasTensor, layers

from keras_vac.models.parts import batch_norm, batch_norm_relu, conv


def features(x: KerasTensor, blocks_in_a_stage: int) -> KerasTensor:
    x = batch_norm_relu(_conv(x, 16, "stem_conv"), "stem_norm")
    for stage, filters in enumerate((16, 32, 64), start=1):
        for block in range(blocks_in_a_stage):
            name, added = f"stage{stage}_block{block}", filters - x.shape[-1]
            shortcut = x
            if added:
                shortcut = layers.MaxPooling2D(1, strides=2, name=f"{name}_shortcut_subsample")(x)
                shortcut = keras.ops.pad(shortcut, ((0, 0), (0, 0), (0, 0), (added // 2, added // 2)))
            x = batch_norm_relu(_conv(x, filters, f"{name}_conv1", stride=2 if added else 1), f"{name}_norm1")
            x = batch_norm(_conv(x, filters, f"{name}_conv2"), f"{name}_norm2")
            x = layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_add")([shortcut, x]))
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _conv(x: KerasTensor, filters: int, name: str, stride: int = 1) -> KerasTensor:
    he_normal = keras.initializers.VarianceScaling(2, "fan_in", "untruncated_normal")
    return conv(x, filters, 3, name, stride, initializer=he_normal)

"""The all-convolutional network (Springenberg et al., 2015), in the variant that AugMix uses."""

import keras
from keras import KerasTensor, layers

from keras_vac.errors import InputError
from keras_vac.models.parts import batch_norm

_SMALLEST_SIDE = 12


def features(x: KerasTensor) -> KerasTensor:
    if min(x.shape[1:3]) < _SMALLEST_SIDE:
        raise InputError(f"all_conv needs images of at least {_SMALLEST_SIDE} px. Raise the image size.")
    for stage, filters in enumerate((96, 192), start=1):
        for index in range(3):
            x = _conv_norm_gelu(x, filters, 3, "same", f"stage{stage}_{index}")
        x = layers.MaxPooling2D(2, name=f"stage{stage}_pool")(x)
        x = layers.Dropout(0.5, name=f"stage{stage}_dropout")(x)
    for index, size in enumerate((3, 1, 1)):
        x = _conv_norm_gelu(x, 192, size, "valid", f"stage3_{index}")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _conv_norm_gelu(x: KerasTensor, filters: int, size: int, padding: str, name: str) -> KerasTensor:
    he_normal = keras.initializers.VarianceScaling(2, "fan_out", "untruncated_normal")
    x = layers.Conv2D(filters, size, padding=padding, kernel_initializer=he_normal, name=f"{name}_conv")(x)
    return layers.Activation("gelu", name=f"{name}_gelu")(batch_norm(x, f"{name}_norm"))

"""Plain convolutional networks for small images."""

import keras
from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError
from keras_vac.models.parts import batch_norm, batch_norm_relu, conv


def quick_cnn(x: KerasTensor) -> KerasTensor:
    """A network of about 300,000 parameters that trains in minutes on a CPU."""
    # From 64 px up the stem strides, so that photographs cost little more than thumbnails.
    stride = min(max(min(x.shape[1:3]) // 32, 1), 4)
    x = conv(x, 16, max(3, 2 * stride - 1), "stem_conv", stride)
    x = batch_norm_relu(x, "stem_norm")
    for stage, filters in enumerate((32, 64, 128), start=1):
        name = f"stage{stage}"
        x = conv(x, filters, 3, f"{name}_conv1")
        x = layers.MaxPooling2D(2, padding="same", name=f"{name}_pool")(
            x
        )  # before the norm, to quarter its cost
        x = batch_norm_relu(x, f"{name}_norm1")
        residual = batch_norm_relu(conv(x, filters, 3, f"{name}_conv2"), f"{name}_norm2")
        x = layers.Add(name=f"{name}_add")([x, residual])
    return layers.GlobalAveragePooling2D(name="pool")(x)


_SMALLEST_SIDE = 12


def all_conv(x: KerasTensor) -> KerasTensor:
    """The all-convolutional network (Springenberg et al., 2015), in the variant that AugMix uses."""
    if min(x.shape[1:3]) < _SMALLEST_SIDE:
        raise InputError(
            f"all_conv needs images of at least {_SMALLEST_SIDE} px. Raise the image size."
        )
    for stage, filters in enumerate((96, 192), start=1):
        for index in range(3):
            x = _conv_norm_gelu(x, filters, 3, "same", f"stage{stage}_{index}")
        x = layers.MaxPooling2D(2, name=f"stage{stage}_pool")(x)
        x = layers.Dropout(0.5, name=f"stage{stage}_dropout")(x)
    for index, size in enumerate((3, 1, 1)):
        x = _conv_norm_gelu(x, 192, size, "valid", f"stage3_{index}")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _conv_norm_gelu(
    x: KerasTensor, filters: int, size: int, padding: str, name: str
) -> KerasTensor:
    he_normal = keras.initializers.VarianceScaling(2, "fan_out", "untruncated_normal")
    x = layers.Conv2D(
        filters, size, padding=padding, kernel_initializer=he_normal, name=f"{name}_conv"
    )(x)
    return layers.Activation("gelu", name=f"{name}_gelu")(batch_norm(x, f"{name}_norm"))

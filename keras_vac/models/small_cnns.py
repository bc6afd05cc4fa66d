"""Plain convolutional networks for small images."""

from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError
from keras_vac.models.parts import batch_norm, batch_norm_relu, conv, he_normal, shorter_side

_ALL_CONV_MIN_SIDE = 12


def quick_cnn(x: KerasTensor) -> KerasTensor:
    """A network of about 300,000 parameters that trains in minutes on a CPU."""
    # From 64 px up the stem strides, so that photographs cost little more than thumbnails.
    stride = shorter_side(x) // 32
    stride = min(max(stride, 1), 4)
    kernel_size = max(3, 2 * stride - 1)
    x = conv(x, 16, kernel_size, "stem_conv", stride)
    x = batch_norm_relu(x, "stem_norm")
    for stage, filters in enumerate((32, 64, 128), start=1):
        x = _quick_stage(x, filters, f"stage{stage}")
    return layers.GlobalAveragePooling2D(name="pool")(x)


def _quick_stage(x: KerasTensor, filters: int, name: str) -> KerasTensor:
    x = conv(x, filters, 3, f"{name}_conv1")
    # Before the norm, to quarter its cost.
    x = layers.MaxPooling2D(2, padding="same", name=f"{name}_pool")(x)
    x = batch_norm_relu(x, f"{name}_norm1")
    residual = conv(x, filters, 3, f"{name}_conv2")
    residual = batch_norm_relu(residual, f"{name}_norm2")
    return layers.Add(name=f"{name}_add")([x, residual])


def all_conv(x: KerasTensor) -> KerasTensor:
    """The all-convolutional network (Springenberg et al., 2015), in AugMix's variant."""
    if shorter_side(x) < _ALL_CONV_MIN_SIDE:
        raise InputError(
            f"all_conv needs images of at least {_ALL_CONV_MIN_SIDE} px. Raise the image size."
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
    x = layers.Conv2D(
        filters, size, padding=padding, kernel_initializer=he_normal(), name=f"{name}_conv"
    )(x)
    x = batch_norm(x, f"{name}_norm")
    return layers.Activation("gelu", name=f"{name}_gelu")(x)

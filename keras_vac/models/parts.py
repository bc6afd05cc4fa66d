"""Pieces that several families share.

They have PyTorch's defaults, under which the published recipes were tuned.
"""

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError


def normalise(images: KerasTensor, mean: object, std: object) -> KerasTensor:
    """(images / 255 - mean) / std, where each is one number, or one for each channel.

    It is in float32 under any policy: half precision cannot hold a blurred pixel.
    """
    if keras.config.image_data_format() != "channels_last":
        raise InputError(
            "These networks put channels last. "
            'Call keras.config.set_image_data_format("channels_last").'
        )
    channels = images.shape[-1]
    try:
        means = np.broadcast_to(np.asarray(mean, float), channels)
        stds = np.broadcast_to(np.asarray(std, float), channels)
    except (TypeError, ValueError):
        raise InputError(
            f"mean and std must each be one number or {channels} numbers, not {mean!r} and {std!r}."
        ) from None
    if not np.isfinite([means, stds]).all() or (stds <= 0).any():
        raise InputError(f"mean must be finite and std positive, not {mean!r} and {std!r}.")
    scale = 1 / (255 * stds)
    offset = -means / stds
    rescaling = layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="normalise")
    return rescaling(images)


def head(features: KerasTensor, num_classes: int) -> KerasTensor:
    dense = layers.Dense(
        num_classes, kernel_initializer=fan_in_uniform(), dtype="float32", name="head"
    )
    return dense(features)


def fan_in_uniform() -> keras.Initializer:
    """Uniform within ±1/sqrt(fan in), as a PyTorch layer is unless its network says otherwise."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def he_normal(mode: str = "fan_out") -> keras.Initializer:
    """Unlike Keras's `HeNormal`, it is not truncated."""
    return keras.initializers.VarianceScaling(2, mode, "untruncated_normal")


def conv(
    x: KerasTensor,
    filters: int,
    size: int,
    name: str,
    stride: int = 1,
    groups: int = 1,
    initializer: keras.Initializer | None = None,
) -> KerasTensor:
    """A convolution with no bias, padded equally on all sides.

    Keras's padding="same" is not equal when it strides.
    """
    if initializer is None:
        initializer = fan_in_uniform()
    padding = "same"
    if stride > 1:
        padding = "valid"
        if size > 1:
            x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    return layers.Conv2D(
        filters,
        size,
        strides=stride,
        padding=padding,
        groups=groups,
        use_bias=False,
        kernel_initializer=initializer,
        name=name,
    )(x)


def batch_norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)(x)


def batch_norm_relu(x: KerasTensor, name: str) -> KerasTensor:
    x = batch_norm(x, name)
    return layers.ReLU(name=f"{name}_relu")(x)


def shorter_side(x: KerasTensor) -> int:
    _, height, width, _ = x.shape
    return min(height, width)

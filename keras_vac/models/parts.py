"""Pieces that several families share, with PyTorch's defaults, under which the published recipes were tuned."""

from collections.abc import Sequence

import keras
import numpy as np
from keras import KerasTensor, layers

from keras_vac._utils.errors import InputError


def normalise(
    images: KerasTensor, mean: float | Sequence[float], std: float | Sequence[float]
) -> KerasTensor:
    """(images / 255 - mean) / std, in float32 under any policy: half precision cannot hold a blurred pixel."""
    if keras.config.image_data_format() != "channels_last":
        raise InputError(
            'These networks put channels last. Call keras.config.set_image_data_format("channels_last").'
        )
    try:
        means, stds = (
            np.broadcast_to(np.asarray(values, float), images.shape[-1]) for values in (mean, std)
        )
    except (TypeError, ValueError):
        raise InputError(
            f"mean and std must each be one number or {images.shape[-1]} numbers, not {mean!r} and {std!r}."
        ) from None
    if not (np.isfinite([means, stds]).all() and (stds > 0).all()):
        raise InputError(f"mean must be finite and std positive, not {mean!r} and {std!r}.")
    scale, offset = 1 / (255 * stds), -means / stds
    return layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32", name="normalise")(
        images
    )


def head(features: KerasTensor, num_classes: int) -> KerasTensor:
    return layers.Dense(
        num_classes, kernel_initializer=fan_in_uniform(), dtype="float32", name="head"
    )(features)


def fan_in_uniform() -> keras.Initializer:
    """Uniform within ±1/sqrt(fan in): what a PyTorch layer starts from unless its network says otherwise."""
    return keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")


def conv(
    x: KerasTensor,
    filters: int,
    size: int,
    name: str,
    stride: int = 1,
    groups: int = 1,
    initializer: keras.Initializer | None = None,
) -> KerasTensor:
    """A convolution with no bias, padded equally on all sides, which padding="same" is not when it strides."""
    if stride > 1 and size > 1:
        x = layers.ZeroPadding2D(size // 2, name=f"{name}_pad")(x)
    return layers.Conv2D(
        filters,
        size,
        strides=stride,
        padding="same" if stride == 1 else "valid",
        groups=groups,
        use_bias=False,
        kernel_initializer=initializer or fan_in_uniform(),
        name=name,
    )(x)


def batch_norm(x: KerasTensor, name: str) -> KerasTensor:
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)(x)


def batch_norm_relu(x: KerasTensor, name: str) -> KerasTensor:
    return layers.ReLU(name=f"{name}_relu")(batch_norm(x, name))

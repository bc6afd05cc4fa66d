"""Checking the images that a user gives `corrupt`, and viewing them as one kind of batch."""

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images


def as_uint8(images: ArrayLike) -> np.ndarray:
    """Refuse anything but uint8 pixels. Nothing is converted."""
    try:
        array = np.asarray(images)
    except ValueError:
        raise InputError(
            "The images differ in size. Resize them to one size, or corrupt them one by one."
        ) from None
    if array.dtype.kind not in "biuf":
        raise InputError(f"images must be a uint8 array of pixels, not {type(images).__name__}.")
    if array.dtype != np.uint8:
        raise InputError(
            f"images must be uint8, not {array.dtype}. "
            "Scale them to 0-255, then use .round().astype('uint8')."
        )
    return array


def as_batch(images: np.ndarray) -> Images:
    """A view of any accepted layout as (N, H, W, C)."""
    batch = _with_four_axes(images)
    _, height, width, channels = batch.shape
    subject = f"Images of shape {images.shape}"
    if 0 in (height, width, channels):
        raise InputError(f"{subject} have no pixels.")
    if channels in (2, 4):
        message = f"{subject} seem to have an alpha channel. Drop it with images[..., :-1]."
        if images.ndim == 3:
            message += " If this is a batch of narrow grey images, pass images[..., None]."
        raise InputError(message)
    if channels not in (1, 3):
        message = f"{subject} must have 1 or 3 channels, on the last axis."
        if height in (1, 3):
            message += " They seem to be channels first: use images.transpose(0, 2, 3, 1)."
        raise InputError(message)
    return batch


def _with_four_axes(images: np.ndarray) -> np.ndarray:
    if images.ndim == 2:
        return images[None, ..., None]
    if images.ndim == 3:
        # A last axis of 2 or 4 is far more often channels with alpha than a grey batch's width.
        if images.shape[-1] <= 4:
            return images[None]
        return images[..., None]
    if images.ndim == 4:
        return images
    raise InputError(
        "images must have the shape (H, W), (H, W, C), (N, H, W) or (N, H, W, C), "
        f"not {images.shape}."
    )

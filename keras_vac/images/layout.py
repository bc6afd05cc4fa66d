"""What the axes of an image tensor mean."""

from collections.abc import Sequence

from keras_vac.errors import InputError

_MAX_CHANNELS = 4


def is_batch(shape: Sequence[int | None]) -> bool:
    """Tell (N, H, W, C) and grey (N, H, W) from (H, W, C) and grey (H, W). An unknown length is None."""
    shape = tuple(shape)
    if len(shape) not in (2, 3, 4):
        raise InputError(f"Shape {shape} is no image. Give (height, width, channels), or a batch of such images.")
    ends_in_channels = (shape[-1] or 0) <= _MAX_CHANNELS
    if len(shape) == 4 and shape[1] in (1, 3) and not ends_in_channels:
        raise InputError(f"Shape {shape} has its channels first. Put them last: transpose(images, (0, 2, 3, 1)).")
    return len(shape) == 4 or (len(shape) == 3 and not ends_in_channels)

"""What an image's axes and values mean, and bringing a picture to a model's input size."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Picture
from keras_vac.images.sampling import SAMPLING_MODES, sampled

RESIZE_MODES = ("crop", "squash", *SAMPLING_MODES)
PIXEL_RANGE = (0, 255)
_MAX_CHANNELS = 4
_THUMBNAIL_SIZE = (128, 128)

Size = tuple[int, int]  # Height and width.
Box = tuple[float, float, float, float]  # Left, top, right and bottom.


@dataclass(frozen=True)
class Framing:
    """A model's input, and how other pictures get there. One that has the size is left alone.

    "squash" resizes the whole picture. "crop" resizes the largest central window of the input's
    shape, with its sides multiplied by `crop_fraction`: 0.875 is the usual 224 px crop from a short
    side of 256. "bilinear" and "nearest" squash it with no antialiasing.
    """

    size: Size
    channels: int = 3
    resize: str = "crop"
    crop_fraction: float = 1.0

    def __call__(self, image: Picture) -> Picture:
        return with_channels(self._resized(image), self.channels)

    @property
    def antialiases(self) -> bool:
        return self.resize not in SAMPLING_MODES

    def _resized(self, image: Picture) -> Picture:
        height, width = image.shape[:2]
        if (height, width) == self.size:
            return image
        if not self.antialiases:
            return sampled(image, self.size, self.resize)
        window = self._window(height, width) if self.resize == "crop" else None
        return resize(image, self.size, window)

    def _window(self, height: int, width: int) -> Box:
        input_height, input_width = self.size
        scale = min(height / input_height, width / input_width) * self.crop_fraction
        top = max(height - scale * input_height, 0) / 2
        left = max(width - scale * input_width, 0) / 2
        return left, top, width - left, height - top


def resize(image: Picture, size: Size, box: Box | None = None) -> Picture:
    """Resize an (H, W, C) image, or a box in it, bilinearly with antialiasing."""
    height, width = size
    resized = as_pillow(image).resize((width, height), Image.Resampling.BILINEAR, box)
    return np.asarray(resized).reshape(height, width, -1)


def with_channels(image: Picture, channels: int) -> Picture:
    """Convert between grey, with 1 channel, and RGB, with 3."""
    if image.shape[-1] == channels:
        return image
    if channels == 3:
        return np.repeat(image, 3, axis=-1)
    grey = as_pillow(image).convert("L")
    return np.asarray(grey)[..., None]


def as_pillow(image: Picture) -> Image.Image:
    if image.shape[-1] == 1:
        return Image.fromarray(image[..., 0])
    return Image.fromarray(image)


def thumbnail(image: Picture) -> str:
    """As a page and `results.json` hold it: a PNG of up to 128 px, in base64."""
    picture = as_pillow(image).copy()
    picture.thumbnail(_THUMBNAIL_SIZE)
    file = io.BytesIO()
    picture.save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


def is_batch(shape: Sequence[int | None]) -> bool:
    """Tell (N, H, W, C) and grey (N, H, W) from (H, W, C) and grey (H, W).

    An unknown length is None.
    """
    shape = tuple(shape)
    if len(shape) not in (2, 3, 4):
        raise InputError(
            f"Shape {shape} is no image. Give (height, width, channels), or a batch of such images."
        )
    if len(shape) == 2:
        return False
    last = shape[-1]
    ends_in_channels = last is None or last <= _MAX_CHANNELS
    if len(shape) == 3:
        return not ends_in_channels
    if shape[1] in (1, 3) and not ends_in_channels:
        raise InputError(
            f"Shape {shape} has its channels first. Put them last: transpose(images, (0, 2, 3, 1))."
        )
    return True


def checked_value_range(value_range: Sequence[float]) -> tuple[float, float]:
    ends = np.asarray(value_range)
    is_two_numbers = ends.shape == (2,) and ends.dtype.kind in "iuf"
    if not is_two_numbers or not -np.inf < ends[0] < ends[1] < np.inf:
        raise InputError(
            f"value_range must be (black, white), such as (0, 1) or (-1, 1), not {value_range!r}."
        )
    black, white = ends.tolist()
    return black, white

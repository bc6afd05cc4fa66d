"""What an image's axes and values mean, and bringing a picture to a model's input size."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from keras_vac._utils.errors import InputError

RESIZE_MODES = ("crop", "squash")
Size = tuple[int, int]
Box = tuple[float, float, float, float]


@dataclass(frozen=True)
class Framing:
    """A model's input, and how other pictures get there. A picture that already has the size is left alone.

    "squash" resizes the whole picture. "crop" resizes the largest central window of the input's shape, with its sides
    multiplied by `crop_fraction`: 0.875 is the usual 224 px crop from a short side of 256.
    """

    size: Size
    channels: int = 3
    resize: str = "crop"
    crop_fraction: float = 1.0

    def __call__(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        if (height, width) != self.size:
            image = resize(
                image, self.size, self._window(height, width) if self.resize == "crop" else None
            )
        return with_channels(image, self.channels)

    def _window(self, height: int, width: int) -> Box:
        scale = min(height / self.size[0], width / self.size[1]) * self.crop_fraction
        top, left = (
            max(height - scale * self.size[0], 0) / 2,
            max(width - scale * self.size[1], 0) / 2,
        )
        return left, top, width - left, height - top


def resize(image: np.ndarray, size: Size, box: Box | None = None) -> np.ndarray:
    """Resize an (H, W, C) image, or its (left, top, right, bottom) box, bilinearly with antialiasing."""
    resized = as_pillow(image).resize(size[::-1], Image.Resampling.BILINEAR, box)
    return np.asarray(resized).reshape(*size, -1)


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    if image.shape[-1] == channels:
        return image
    return (
        np.repeat(image, 3, axis=-1)
        if channels == 3
        else np.asarray(as_pillow(image).convert("L"))[..., None]
    )


def as_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def thumbnail(image: np.ndarray) -> str:
    """As a page and `results.json` hold it: a PNG of up to 128 px, in base64."""
    picture = as_pillow(image).copy()
    picture.thumbnail((128, 128))
    picture.save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()


PIXEL_RANGE = (0, 255)

_MAX_CHANNELS = 4


def is_batch(shape: Sequence[int | None]) -> bool:
    """Tell (N, H, W, C) and grey (N, H, W) from (H, W, C) and grey (H, W). An unknown length is None."""
    shape = tuple(shape)
    if len(shape) not in (2, 3, 4):
        raise InputError(
            f"Shape {shape} is no image. Give (height, width, channels), or a batch of such images."
        )
    ends_in_channels = (shape[-1] or 0) <= _MAX_CHANNELS
    if len(shape) == 4 and shape[1] in (1, 3) and not ends_in_channels:
        raise InputError(
            f"Shape {shape} has its channels first. Put them last: transpose(images, (0, 2, 3, 1))."
        )
    return len(shape) == 4 or (len(shape) == 3 and not ends_in_channels)


def checked_value_range(value_range: Sequence[float]) -> tuple[float, float]:
    ends = np.asarray(value_range)
    if (
        ends.shape != (2,)
        or ends.dtype.kind not in "iuf"
        or not -np.inf < ends[0] < ends[1] < np.inf
    ):
        raise InputError(
            f"value_range must be (black, white), such as (0, 1) or (-1, 1), not {value_range!r}."
        )
    black, white = ends.tolist()
    return black, white

"""Bringing a picture to a model's input size."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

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
            image = resize(image, self.size, self._window(height, width) if self.resize == "crop" else None)
        return with_channels(image, self.channels)

    def _window(self, height: int, width: int) -> Box:
        scale = min(height / self.size[0], width / self.size[1]) * self.crop_fraction
        top, left = max(height - scale * self.size[0], 0) / 2, max(width - scale * self.size[1], 0) / 2
        return left, top, width - left, height - top


def resize(image: np.ndarray, size: Size, box: Box | None = None) -> np.ndarray:
    """Resize an (H, W, C) image, or its (left, top, right, bottom) box, bilinearly with antialiasing."""
    resized = as_pillow(image).resize(size[::-1], Image.Resampling.BILINEAR, box)
    return np.asarray(resized).reshape(*size, -1)


def with_channels(image: np.ndarray, channels: int) -> np.ndarray:
    if image.shape[-1] == channels:
        return image
    return np.repeat(image, 3, axis=-1) if channels == 3 else np.asarray(as_pillow(image).convert("L"))[..., None]


def as_pillow(image: np.ndarray) -> Image.Image:
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)

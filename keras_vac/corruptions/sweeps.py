"""Eight changes of geometry and colour, for curves of error against strength.

The tests are those of Kim et al. (2023), each over a range of strengths. Every function takes and
returns a uint8 batch, (N, H, W, 1 or 3).
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Picture
from keras_vac.corruptions.filters import (
    for_each_image,
    from_hsv,
    gaussian,
    to_grey,
    to_hsv,
    with_channels_of,
)

# The paper's window of 224 px has a margin of 16 px on every side.
_WINDOW = 224
_MARGIN = 16
_CHUNK_PIXELS = 2**17


def brightness(images: Images, factor: float) -> Images:
    """Pillow's `ImageEnhance.Brightness`: 0 is black and 1 changes nothing."""
    return _blend(np.zeros_like(images), images, factor)


def contrast(images: Images, factor: float) -> Images:
    """Pillow's `ImageEnhance.Contrast`.

    It scales each image's distance from its rounded mean luma, and clips.
    """
    mean_lumas = to_grey(images).mean(axis=(1, 2, 3), keepdims=True)
    pivots = (mean_lumas + 0.5).astype(np.uint8)
    return _blend(np.broadcast_to(pivots, images.shape), images, factor)


def saturation(images: Images, factor: float) -> Images:
    """Pillow's `ImageEnhance.Color`: 0 is grey and 1 changes nothing."""
    grey = with_channels_of(images, to_grey(images))
    return _blend(grey, images, factor)


def _blend(origin: Images, images: Images, factor: float) -> Images:
    """Go `factor` of the way from `origin` to `images`.

    Pillow does it, so the rounding is its own on any processor.
    """
    count, height, width, channels = images.shape
    as_one_picture = (count * height, width * channels)
    start = Image.fromarray(origin.reshape(as_one_picture))
    end = Image.fromarray(images.reshape(as_one_picture))
    blended = Image.blend(start, end, float(factor))
    return np.array(blended).reshape(images.shape)


def hue(images: Images, turn: float) -> Images:
    """Rotate HSV's hue by a share of the full circle: a third turns red into green."""
    if images.shape[-1] == 1:
        return images.copy()
    hsv = to_hsv(images)
    hsv[..., 0] = (hsv[..., 0] + 360 * turn) % 360
    return _rounded(from_hsv(hsv))


def _gamma(images: Images, exponent: float) -> Images:
    table = _rounded(255 * np.linspace(0, 1, 256) ** exponent)
    return table.take(images)


def _blur(images: Images, percent: float) -> Images:
    sigma = percent / 100 * min(images.shape[1:3])
    return _rounded(gaussian(images, sigma, border=cv2.BORDER_REFLECT_101))


def _rotate(images: Images, degrees: float) -> Images:
    _, height, width, _ = images.shape
    centre = ((width - 1) / 2, (height - 1) / 2)
    matrix = cv2.getRotationMatrix2D(centre, degrees, 1)

    def warp(image: Picture, dst: Picture) -> None:
        # Black corners would test a second thing, so the image is mirrored into them.
        cv2.warpAffine(
            image, matrix, (width, height), dst, cv2.INTER_LINEAR, cv2.BORDER_REFLECT_101
        )

    return for_each_image(warp, images)


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.rint(values).clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Sweep:
    """One change, and the strengths at which a model is scored under it.

    Attributes:
        strengths: in ascending order, `neutral` among them.
        neutral: the strength that changes nothing.
        axis: a label for the strengths, with their unit.
        log_scale: whether they are best plotted on a logarithmic axis.
        change: makes the change to a batch at one strength. With None, the strength moves a
            window over the images.
    """

    strengths: tuple[float, ...]
    neutral: float
    axis: str
    log_scale: bool
    change: Callable[[Images, float], Images] | None

    def canvas(self, size: tuple[int, int]) -> tuple[int, int]:
        """The height and width at which `apply` needs its images, to return them at `size`."""
        height, width = size
        if self.change is not None:
            return height, width
        growth = (_WINDOW + 2 * _MARGIN) / _WINDOW
        return round(height * growth), round(width * growth)

    def apply(self, images: Images, strength: float, size: tuple[int, int]) -> Images:
        """Turn a uint8 batch, (N, *canvas(size), 1 or 3), into a new one, (N, *size, 1 or 3)."""
        height, width = self.canvas(size)
        _check_batch(images, height, width)
        if self.change is None:
            return _moved_window(images, strength, size)

        results = np.empty(images.shape, np.uint8)
        chunk_size = max(_CHUNK_PIXELS // (height * width), 1)
        for first in range(0, len(images), chunk_size):
            rows = slice(first, first + chunk_size)
            results[rows] = self.change(images[rows], strength)
        return results


def _check_batch(images: Images, height: int, width: int) -> None:
    allowed_shapes = ((height, width, 1), (height, width, 3))
    if images.dtype != np.uint8 or images.shape[1:] not in allowed_shapes:
        raise InputError(
            f"This sweep needs uint8 images of shape (N, {height}, {width}, 1 or 3), "
            f"not {images.dtype} of shape {images.shape}."
        )


def _moved_window(images: Images, shift: float, size: tuple[int, int]) -> Images:
    """Crop `size`, down and right of the centre."""
    if abs(shift) > _MARGIN:
        raise InputError(f"A shift must lie between -{_MARGIN} and {_MARGIN}, not {shift!r}.")
    height, width = size
    top = _window_start(images.shape[1], height, shift)
    left = _window_start(images.shape[2], width, shift)
    return images[:, top : top + height, left : left + width].copy()


def _window_start(canvas_side: int, window_side: int, shift: float) -> int:
    """In whole pixels, since interpolating would add blur."""
    margin = (canvas_side - window_side) // 2
    return margin + round(margin * shift / _MARGIN)


SWEEPS: dict[str, Sweep] = {
    "contrast": Sweep(
        strengths=(0.1, 0.2, 0.3, 0.5, 1, 2, 3, 4, 8),
        neutral=1,
        axis="Contrast (factor)",
        log_scale=True,
        change=contrast,
    ),
    "brightness": Sweep(
        strengths=(0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 5),
        neutral=1,
        axis="Brightness (factor)",
        log_scale=True,
        change=brightness,
    ),
    "blur": Sweep(
        strengths=(0, 1, 1.5, 2, 3, 4, 6),
        neutral=0,
        axis="Blur σ (% of the shorter side)",
        log_scale=False,
        change=_blur,
    ),
    "gamma": Sweep(
        strengths=(0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5),
        neutral=1,
        axis="Gamma (exponent)",
        log_scale=True,
        change=_gamma,
    ),
    "saturation": Sweep(
        strengths=(0, 0.25, 0.5, 1, 1.5, 2, 3, 5),
        neutral=1,
        axis="Saturation (factor)",
        log_scale=False,
        change=saturation,
    ),
    "hue": Sweep(
        strengths=(-0.375, -0.25, -0.125, 0, 0.125, 0.25, 0.375, 0.5),
        neutral=0,
        axis="Hue shift (turns)",
        log_scale=False,
        change=hue,
    ),
    "rotation": Sweep(
        strengths=(-45, -30, -20, -10, 0, 10, 20, 30, 45),
        neutral=0,
        axis="Rotation (degrees anticlockwise)",
        log_scale=False,
        change=_rotate,
    ),
    "translation": Sweep(
        strengths=(-16, -8, 0, 8, 16),
        neutral=0,
        axis="Shift on both axes (px in 224)",
        log_scale=False,
        change=None,
    ),
}

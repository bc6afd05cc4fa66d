"""Eight changes of geometry and colour, each over a range of strengths, for curves of error against strength.

The tests are those of Kim et al. (2023). Every function takes and returns a uint8 batch, (N, H, W, 1 or 3).
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from keras_vac._utils.errors import InputError
from keras_vac.corruptions.filters import each, from_hsv, gaussian, like, to_grey, to_hsv

# The paper's window of 224 px has 16 px of room on every side.
_WINDOW, _ROOM = 224, 16
_CHUNK_PIXELS = 2**17


def brightness(images: np.ndarray, factor: float) -> np.ndarray:
    """Pillow's `ImageEnhance.Brightness`: 0 is black and 1 changes nothing."""
    return _blend(np.zeros_like(images), images, factor)


def contrast(images: np.ndarray, factor: float) -> np.ndarray:
    """Pillow's `ImageEnhance.Contrast`: scale each image's distance from its rounded mean luma, and clip."""
    pivots = (to_grey(images).mean(axis=(1, 2, 3), keepdims=True) + 0.5).astype(np.uint8)
    return _blend(np.broadcast_to(pivots, images.shape), images, factor)


def saturation(images: np.ndarray, factor: float) -> np.ndarray:
    """Pillow's `ImageEnhance.Color`: 0 is grey and 1 changes nothing."""
    return _blend(like(images, to_grey(images)), images, factor)


def _blend(origin: np.ndarray, images: np.ndarray, factor: float) -> np.ndarray:
    """Go `factor` of the way from `origin` to `images`. Pillow does it, so the rounding is its own on any processor."""
    count, height, width, channels = images.shape
    start, end = (
        Image.fromarray(batch.reshape(count * height, width * channels))
        for batch in (origin, images)
    )
    return np.array(Image.blend(start, end, float(factor))).reshape(images.shape)


def hue(images: np.ndarray, turn: float) -> np.ndarray:
    """Rotate HSV's hue by a share of the full circle: a third turns red into green."""
    if images.shape[-1] == 1:
        return images.copy()
    hsv = to_hsv(images)
    hsv[..., 0] = (hsv[..., 0] + 360 * turn) % 360
    return _rounded(from_hsv(hsv))


def _gamma(images: np.ndarray, exponent: float) -> np.ndarray:
    return _rounded(255 * np.linspace(0, 1, 256) ** exponent).take(images)


def _blur(images: np.ndarray, percent: float) -> np.ndarray:
    sigma = percent / 100 * min(images.shape[1:3])
    return _rounded(gaussian(images, sigma, border=cv2.BORDER_REFLECT_101))


def _rotate(images: np.ndarray, degrees: float) -> np.ndarray:
    _, height, width, _ = images.shape
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), degrees, 1)

    def warp(image: np.ndarray, dst: np.ndarray) -> None:
        # Black corners would test a second thing, so the image is mirrored into them.
        cv2.warpAffine(
            image, matrix, (width, height), dst, cv2.INTER_LINEAR, cv2.BORDER_REFLECT_101
        )

    return each(warp, images)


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
        change: makes the change to a batch at one strength. With None, the strength moves a window over the images.
    """

    strengths: tuple[float, ...]
    neutral: float
    axis: str
    log_scale: bool
    change: Callable[[np.ndarray, float], np.ndarray] | None

    def canvas(self, size: tuple[int, int]) -> tuple[int, int]:
        """The height and width at which `apply` needs its images, to return them at `size`."""
        growth = 1 if self.change else (_WINDOW + 2 * _ROOM) / _WINDOW
        return round(size[0] * growth), round(size[1] * growth)

    def apply(self, images: np.ndarray, strength: float, size: tuple[int, int]) -> np.ndarray:
        """Turn a uint8 batch of shape (N, *canvas(size), 1 or 3) into a new one of shape (N, *size, 1 or 3)."""
        height, width = self.canvas(size)
        if images.dtype != np.uint8 or images.shape[1:] not in (
            (height, width, 1),
            (height, width, 3),
        ):
            raise InputError(
                f"This sweep needs uint8 images of shape (N, {height}, {width}, 1 or 3), "
                f"not {images.dtype} of shape {images.shape}."
            )
        if self.change is None:
            return _moved_window(images, strength, size)
        results = np.empty(images.shape, np.uint8)
        chunk_size = max(_CHUNK_PIXELS // (height * width), 1)
        for first in range(0, len(images), chunk_size):
            results[first : first + chunk_size] = self.change(
                images[first : first + chunk_size], strength
            )
        return results


def _moved_window(images: np.ndarray, shift: float, size: tuple[int, int]) -> np.ndarray:
    """Crop `size`, down and right of the centre. The move is in whole pixels, since interpolating would add blur."""
    if abs(shift) > _ROOM:
        raise InputError(f"A shift must lie between -{_ROOM} and {_ROOM}, not {shift!r}.")
    rooms = ((canvas - side) // 2 for canvas, side in zip(images.shape[1:3], size, strict=True))
    top, left = (room + round(room * shift / _ROOM) for room in rooms)
    return images[:, top : top + size[0], left : left + size[1]].copy()


SWEEPS: dict[str, Sweep] = {
    "contrast": Sweep((0.1, 0.2, 0.3, 0.5, 1, 2, 3, 4, 8), 1, "Contrast (factor)", True, contrast),
    "brightness": Sweep(
        (0.1, 0.2, 0.3, 0.5, 1, 1.5, 2, 3, 5), 1, "Brightness (factor)", True, brightness
    ),
    "blur": Sweep((0, 1, 1.5, 2, 3, 4, 6), 0, "Blur σ (% of the shorter side)", False, _blur),
    "gamma": Sweep((0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5), 1, "Gamma (exponent)", True, _gamma),
    "saturation": Sweep(
        (0, 0.25, 0.5, 1, 1.5, 2, 3, 5), 1, "Saturation (factor)", False, saturation
    ),
    "hue": Sweep(
        (-0.375, -0.25, -0.125, 0, 0.125, 0.25, 0.375, 0.5), 0, "Hue shift (turns)", False, hue
    ),
    "rotation": Sweep(
        (-45, -30, -20, -10, 0, 10, 20, 30, 45),
        0,
        "Rotation (degrees anticlockwise)",
        False,
        _rotate,
    ),
    "translation": Sweep((-16, -8, 0, 8, 16), 0, "Shift on both axes (px in 224)", False, None),
}

"""The operations of `Damage`. They share no code or table with the corruptions that models are scored under.

Each takes an (H, W, C) uint8 image, a strength from 0 to 1, and a generator. Lengths follow its size.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import cv2
import numpy as np

Random = np.random.Generator
_LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None]
_HALVED_FROM = (
    192  # From this side on, what is smooth is made at a smaller size, where it looks the same.
)


def _side(image: np.ndarray) -> int:
    return min(image.shape[:2])


def _grain(image: np.ndarray) -> float:
    """Shrinking a picture averages its noise away, so a small one gets less."""
    return min(math.sqrt(_side(image) / 128), 1)


@cache
def _stock_of_noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal(2**21, np.float32)


def _normal(shape: tuple[int, ...], random: Random) -> np.ndarray:
    """A random stretch of a stock, since drawing each value would cost more than all the rest."""
    stock, size = _stock_of_noise(), math.prod(shape)
    if size > len(stock) // 2:
        return random.standard_normal(shape, np.float32)
    start = random.integers(len(stock) - size)
    return stock[start : start + size].reshape(shape)


def _resized(image: np.ndarray, shape: Any, interpolation: int) -> np.ndarray:
    return cv2.resize(image, (shape[1], shape[0]), interpolation=interpolation).reshape(
        shape[0], shape[1], -1
    )


def _field(image: np.ndarray, cells: float, random: Random, channels: int = 1) -> np.ndarray:
    """Smooth noise of about unit deviation, with this many independent values along the short side."""
    grid = [min(max(round(cells * side / _side(image)), 2), side) for side in image.shape[:2]]
    return _resized(_normal((*grid, channels), random), image.shape, cv2.INTER_CUBIC)


def _joined(operation: Callable[..., Any], image: np.ndarray, field: np.ndarray) -> np.ndarray:
    """OpenCV's arithmetic, which rounds and clips. A field may have one channel for all."""
    field = field if field.shape == image.shape else cv2.cvtColor(field, cv2.COLOR_GRAY2RGB)
    return operation(image, field, dtype=cv2.CV_8U).reshape(image.shape)


def _curved(image: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """`curves` has a row for each grey level, from 0 to 1, and a column for each channel or one for all."""
    return cv2.LUT(image, (255 * curves.clip(0, 1) + 0.5).astype(np.uint8)[None]).reshape(
        image.shape
    )


def _between(low: float, high: float, random: Random) -> float:
    """Evenly on a logarithmic scale."""
    return low * (high / low) ** random.random()


def _filtered(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(image, -1, (kernel / kernel.sum()).astype(np.float32)).reshape(image.shape)


def _blurred(
    image: np.ndarray, width: float, kernel_for: Callable[[float], np.ndarray]
) -> np.ndarray:
    if _side(image) < _HALVED_FROM or width < 8:
        return _filtered(image, kernel_for(width))
    small, halvings = image, 1 + (width >= 20)
    for _ in range(halvings):
        small = _resized(small, [side // 2 for side in small.shape[:2]], cv2.INTER_AREA)
    return _resized(
        _filtered(small, kernel_for(width / 2**halvings)), image.shape, cv2.INTER_LINEAR
    )


def _line(length: float, random: Random) -> np.ndarray:
    """A slightly bent path as a kernel."""
    reach, steps = math.ceil(length / 2) + 1, np.linspace(-0.5, 0.5, 8 * math.ceil(length) + 1)
    angles = random.uniform(0, math.pi) + random.normal(0, 0.5) * steps
    places = [
        reach + length * steps * wave(angles) + random.uniform(-0.5, 0.5, len(steps))
        for wave in (np.sin, np.cos)
    ]
    rows, columns = np.rint(places).astype(int)
    return np.bincount(rows * (side := 2 * reach + 1) + columns, minlength=side**2).reshape(
        side, side
    )


def random_filter(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    kernel = random.normal(0, 0.6 * strength * _grain(image), (3, 3))
    kernel[1, 1] += 1 - kernel.sum()
    return _filtered(image, kernel)


def tone_curve(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """A smooth curve that the channels share, and a weaker one for each."""
    waves = np.arange(1, 5)
    amounts = random.normal(0, 0.16, (4, 1)) + random.normal(0, 0.05, (4, image.shape[2]))
    return _curved(
        image, _LEVELS + strength * np.sin(math.pi * _LEVELS * waves) @ (amounts / waves[:, None])
    )


def contrast(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Mostly lowered, and sometimes raised until it clips."""
    factor = 0.04**strength if random.random() < 0.75 else 6**strength
    pivot = (
        np.array(cv2.mean(image)[: image.shape[2]]) / 255
        if random.random() < 0.7
        else random.uniform(0.2, 0.8)
    )
    return _curved(image, pivot + factor * (_LEVELS - pivot))


def warp(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """From a bend of the whole picture to a shuffle of neighbouring pixels."""
    (height, width), cells = image.shape[:2], _between(3, max(_side(image), 4), random)
    across, down = (_field(image, cells, random)[..., 0] for _ in range(2))
    reach = np.float32(strength * _side(image) * (0.015 + 0.2 / cells))
    across, down = (
        reach * across + np.arange(width, dtype="f4"),
        reach * down + np.arange(height, dtype="f4")[:, None],
    )
    return cv2.remap(
        image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101
    ).reshape(image.shape)


def random_field(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    cells, depth = _between(3, max(_side(image), 4), random), strength * _grain(image)
    field = _field(image, cells, random, image.shape[2] if random.random() < 0.4 else 1)
    if random.random() < 0.6:
        return _joined(cv2.add, image, 255 * 0.22 * depth * field)
    return _joined(cv2.multiply, image, np.exp(0.5 * depth * field))


def veil(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """A blend towards a mottled sheet, with detail at several scales."""
    roughness, cover = random.uniform(0.3, 1), 0.85 * strength**0.6
    canvas = image[::2, ::2] if _side(image) >= _HALVED_FROM else image
    sheet = sum(roughness**octave * _field(canvas, 3 * 3**octave, random) for octave in range(4))
    colour = random.normal(random.uniform(0.35, 0.95), 0.04, image.shape[2])
    veiled = _curved(image, (1 - cover) * _LEVELS + cover * colour)
    return _joined(
        cv2.add,
        veiled,
        _resized(
            np.asarray(255 * cover * random.uniform(0.03, 0.2) * sheet),
            image.shape,
            cv2.INTER_LINEAR,
        ),
    )


def specks(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """The peaks of a fine field, as dots or as streaks, light or dark."""
    cells, threshold = _side(image) / _between(1, 4, random), 2.6 - 1.7 * strength * _grain(image)
    if random.random() < 0.4:
        field = (
            _normal(image.shape, random)
            if random.random() < 0.6
            else _field(image, cells, random, image.shape[2])
        )
        return np.maximum(
            image * (field > -threshold - 0.2), np.uint8(255) * (field > threshold + 0.2)
        )
    marks = np.clip(3 * (_field(image, cells, random) - threshold), 0, 1)
    gaps = np.maximum(
        1
        - 2
        * _blurred(
            marks, random.uniform(1, 1 + _side(image) / 7), lambda length: _line(length, random)
        ),
        0,
    )
    if random.random() < 0.75:
        return ~_joined(cv2.multiply, ~image, (1 - random.uniform(0, 0.5) * strength) * gaps)
    return _joined(cv2.multiply, image, gaps)


def defocus(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Through an aperture whose rim is anything from hard to soft."""

    def aperture(width: float) -> np.ndarray:
        offsets = np.arange(-math.ceil(0.65 * width), math.ceil(0.65 * width) + 1)
        return np.exp(
            -((2 * np.hypot(offsets, offsets[:, None]) / width) ** _between(2, 12, random))
        )

    return _blurred(image, 1 + 2 * strength * _side(image) / 13, aperture)


def shake(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """The camera slides, or it moves along its axis."""
    if random.random() < 0.75:
        return _blurred(
            image, 1 + strength * _side(image) / 4, lambda length: _line(length, random)
        )
    size = image.shape[1::-1]
    centre = (np.array(size) * random.uniform(0.35, 0.65, 2)).tolist()
    for doubling in (1, 2, 4):  # Each round doubles the number of views in the mean.
        closer = cv2.getRotationMatrix2D(centre, 0, (1 + 0.3 * strength) ** (doubling / 7))
        image = cv2.addWeighted(image, 0.5, cv2.warpAffine(image, closer, size), 0.5, 0).reshape(
            image.shape
        )
    return image


def exposure(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Too little light, which leaves noise; or too much, which flares."""
    tinted = _LEVELS * np.exp(random.normal(0, 0.12 * strength, image.shape[2]))
    if random.random() < 0.5:
        return sensor_noise(
            _curved(image, tinted * 0.12**strength), 0.12 * strength * random.random(), random
        )
    return _curved(
        image, tinted * 2.5 ** (strength * random.random()) + 0.45 * strength * random.random()
    )


def sensor_noise(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    shot = random.random()
    deviations = np.sqrt(1 - shot + 2 * shot * _LEVELS) * (
        255 * 0.4 * strength * _grain(image) ** 2
    )
    return _joined(
        cv2.add,
        image,
        cv2.LUT(image, deviations).reshape(image.shape) * _normal(image.shape, random),
    )


def resolution(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    small = [
        max(round(side / (1 + 4 * strength * _grain(image) ** 2)), 1) for side in image.shape[:2]
    ]
    enlarging = cv2.INTER_NEAREST_EXACT if random.random() < 0.5 else cv2.INTER_LINEAR
    return _resized(_resized(image, small, cv2.INTER_AREA), image.shape, enlarging)


def jpeg(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    def swapped(pixels: Any) -> np.ndarray:
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if image.shape[2] == 3 else pixels

    quality = round(70 * (5 / 70) ** (strength * _grain(image)))
    stored = cv2.imencode(".jpg", swapped(image), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return swapped(cv2.imdecode(stored, cv2.IMREAD_UNCHANGED)).reshape(image.shape)


class Operation(NamedTuple):
    """`resembles` names the scored corruptions that a model trained on it has in part seen."""

    change: Callable[[np.ndarray, float, Random], np.ndarray]
    resembles: str = ""


FAMILIES = {
    "generic": [
        Operation(random_filter),
        Operation(tone_curve, "brightness saturate colour_cast gamma"),
        Operation(contrast, "contrast"),
        Operation(warp, "elastic_transform glass_blur"),
        Operation(random_field, "gaussian_noise speckle_noise fog dirty_lens"),
        Operation(veil, "fog frost contrast dirty_lens"),
        Operation(specks, "impulse_noise snow spatter rain"),
    ],
    "camera": [
        Operation(defocus, "defocus_blur gaussian_blur glass_blur blur"),
        Operation(shake, "motion_blur zoom_blur shake"),
        Operation(exposure, "brightness low_light overexposure colour_cast"),
        Operation(sensor_noise, "gaussian_noise shot_noise speckle_noise low_light"),
        Operation(resolution, "pixelate low_resolution"),
        Operation(jpeg, "jpeg_compression"),
    ],
}

"""The operations of `Damage`. They share no code or table with the corruptions that models are scored under.

Each takes an (H, W, C) float32 image and a strength, both from 0 to 1, and a generator. Lengths follow its size.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

Random = np.random.Generator


def _side(image: np.ndarray) -> int:
    return min(image.shape[:2])


def _grain(image: np.ndarray) -> float:
    """Shrinking a picture averages its noise away, so a small one gets less."""
    return min(math.sqrt(_side(image) / 128), 1)


def _field(image: np.ndarray, cells: float, random: Random, channels: int = 1) -> np.ndarray:
    """Smooth noise of about unit deviation, with this many independent values along the short side."""
    height, width = image.shape[:2]
    grid = [min(max(round(cells * side / _side(image)), 2), side) for side in (height, width)]
    noise = random.standard_normal((*grid, channels), np.float32)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC).reshape(height, width, channels)


def _between(low: float, high: float, random: Random) -> float:
    """Evenly on a logarithmic scale."""
    return low * (high / low) ** random.random()


def _filtered(image: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    return cv2.filter2D(image, -1, (kernel / kernel.sum()).astype(np.float32)).reshape(image.shape)


def _line(length: float, random: Random) -> np.ndarray:
    """A slightly bent path as a kernel."""
    reach, steps = math.ceil(length / 2) + 1, np.linspace(-0.5, 0.5, 8 * math.ceil(length) + 1)
    angles = random.uniform(0, math.pi) + random.normal(0, 0.5) * steps
    places = [
        reach + length * steps * wave(angles) + random.uniform(-0.5, 0.5, len(steps)) for wave in (np.sin, np.cos)
    ]
    return np.histogram2d(places[0], places[1], np.arange(2 * reach + 2) - 0.5)[0]


def random_filter(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    kernel = random.normal(0, 0.6 * strength * _grain(image), (3, 3))
    kernel[1, 1] += 1 - kernel.sum()
    return _filtered(image, kernel)


def tone_curve(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """A smooth curve that the channels share, and a weaker one for each."""
    levels, waves = np.linspace(0, 1, 256, dtype=np.float32)[:, None], np.arange(1, 5)
    amounts = random.normal(0, 0.16, (4, 1)) + random.normal(0, 0.05, (4, image.shape[2]))
    curves = levels + strength * np.sin(math.pi * levels * waves) @ (amounts / waves[:, None])
    return cv2.LUT(_as_bytes(image), curves.astype(np.float32)[None]).reshape(image.shape)


def contrast(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Mostly lowered, and sometimes raised until it clips."""
    factor = 0.04**strength if random.random() < 0.75 else 6**strength
    pivot = image.mean(axis=(0, 1)) if random.random() < 0.7 else np.float32(random.uniform(0.2, 0.8))
    return pivot + np.float32(factor) * (image - pivot)


def warp(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """From a bend of the whole picture to a shuffle of neighbouring pixels."""
    (height, width), cells = image.shape[:2], _between(3, max(_side(image), 4), random)
    moves = _field(image, cells, random, 2) * np.float32(strength * _side(image) * (0.015 + 0.2 / cells))
    across, down = moves[..., 0] + np.arange(width, dtype="f4"), moves[..., 1] + np.arange(height, dtype="f4")[:, None]
    return cv2.remap(image, across, down, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT_101).reshape(image.shape)


def random_field(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    cells = _between(3, max(_side(image), 4), random)
    field = _field(image, cells, random, image.shape[2] if random.random() < 0.4 else 1) * strength * _grain(image)
    return image + 0.22 * field if random.random() < 0.6 else image * np.exp(0.5 * field)


def veil(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """A blend towards a mottled sheet, with detail at several scales."""
    roughness = random.uniform(0.3, 1)
    sheet = sum(roughness**octave * _field(image, 3 * 3**octave, random) for octave in range(4))
    colour = random.normal(random.uniform(0.35, 0.95), 0.04, [image.shape[2]]).astype(np.float32)
    cover = np.float32(0.85 * strength**0.6)
    return (1 - cover) * image + cover * (colour + np.float32(random.uniform(0.03, 0.2)) * sheet)


def specks(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """The peaks of a fine field, as dots or as streaks, light or dark."""
    cells, threshold = _side(image) / _between(1, 4, random), 2.6 - 1.7 * strength * _grain(image)
    if random.random() < 0.4:
        field = _field(image, _side(image) if random.random() < 0.6 else cells, random, image.shape[2])
        return np.where(np.abs(field) > threshold + 0.2, field > 0, image).astype(np.float32)
    marks = np.clip(3 * (_field(image, cells, random) - threshold), 0, 1)
    marks = np.minimum(2 * _filtered(marks, _line(random.uniform(1, 1 + _side(image) / 7), random)), 1)
    lifted = image + np.float32(random.uniform(0, 0.5) * strength) * (1 - image)
    return lifted + marks * (1 - lifted) if random.random() < 0.75 else image * (1 - marks)


def defocus(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Through an aperture whose rim is anything from hard to soft."""
    radius = 0.5 + strength * _side(image) / 13
    offsets = np.arange(-math.ceil(1.3 * radius), math.ceil(1.3 * radius) + 1)
    return _filtered(image, np.exp(-((np.hypot(*np.meshgrid(offsets, offsets)) / radius) ** _between(2, 12, random))))


def shake(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """The camera slides, or it moves along its axis."""
    if random.random() < 0.75:
        return _filtered(image, _line(1 + strength * _side(image) / 4, random))
    (height, width), total = image.shape[:2], image.copy()
    centre = (np.array([width, height]) * random.uniform(0.35, 0.65, 2)).tolist()
    for scale in 1 + 0.3 * strength * np.arange(1, 7) / 6:
        total += cv2.warpAffine(image, cv2.getRotationMatrix2D(centre, 0, scale), (width, height)).reshape(image.shape)
    return total / 7


def exposure(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    """Too little light, which leaves noise; or too much, which flares."""
    gains = np.exp(random.normal(0, 0.12 * strength, image.shape[2])).astype(np.float32)
    if random.random() < 0.5:
        return sensor_noise(image * gains * np.float32(0.12**strength), 0.12 * strength * random.random(), random)
    return image * gains * np.float32(2.5 ** (strength * random.random())) + np.float32(
        0.45 * strength * random.random()
    )


def sensor_noise(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    shot = np.float32(random.random())
    deviation = np.sqrt(1 - shot + 2 * shot * np.maximum(image, 0)) * np.float32(0.4 * strength * _grain(image) ** 2)
    return image + deviation * random.standard_normal(image.shape, np.float32)


def resolution(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    size = image.shape[1::-1]
    small = [max(round(side / (1 + 4 * strength * _grain(image) ** 2)), 1) for side in size]
    enlarging = cv2.INTER_NEAREST_EXACT if random.random() < 0.5 else cv2.INTER_LINEAR
    return cv2.resize(cv2.resize(image, small, interpolation=cv2.INTER_AREA), size, interpolation=enlarging).reshape(
        image.shape
    )


def jpeg(image: np.ndarray, strength: float, random: Random) -> np.ndarray:
    quality = round(70 * (5 / 70) ** (strength * _grain(image)))
    stored = cv2.imencode(".jpg", _as_bytes(image[..., ::-1]), (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return np.reshape(np.asarray(cv2.imdecode(stored, cv2.IMREAD_UNCHANGED)), image.shape)[..., ::-1] / np.float32(255)


def _as_bytes(image: np.ndarray) -> np.ndarray:
    return (255 * image + 0.5).astype(np.uint8)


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

"""What goes wrong in real cameras, worked in linear light. Lengths follow the picture's size.

Each function takes one (H, W, 3) float32 picture in linear light, a severity's index from 0 to 4 and a generator.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np

Random = np.random.Generator
_LEVELS = np.arange(256) / 255
_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4).astype(
    np.float32
)


def through_camera(
    fault: Callable[[np.ndarray, int, Random], np.ndarray],
    images: np.ndarray,
    severity: int,
    random: Random,
) -> np.ndarray:
    """From sRGB to light, through the fault, and back."""
    light = np.stack(
        [
            fault(_LINEAR[np.broadcast_to(one, (*one.shape[:2], 3))], severity - 1, random)
            for one in images
        ]
    )
    light = np.clip(light if images.shape[-1] == 3 else light.mean(axis=-1, keepdims=True), 0, 1)
    shown = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return (255 * shown + 0.5).astype(np.uint8)


def _soft(light: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(light, (0, 0), max(sigma, 0.01)).reshape(light.shape)


def _side(light: np.ndarray) -> int:
    return min(light.shape[:2])


def low_light(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """Photons are counted, the sensor adds read noise, and the camera's gain makes up only part of the lost light."""
    electrons, brightness = (400, 150, 60, 25, 11)[level], (0.35, 0.2, 0.11, 0.06, 0.03)[level]
    counted = random.poisson(light * electrons) + random.normal(0, 1.5, light.shape)
    grey = counted.mean(axis=-1, keepdims=True)
    return (
        (grey + _soft(counted - grey, 0.8)) * brightness / electrons
    )  # Demosaicing spreads the noise of colour.


def overexposure(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """What the sensor cannot hold spills into the other colours, and into its neighbours."""
    light = light * 2 ** (1.2, 2, 2.8, 3.6, 4.4)[level]
    spill = np.maximum(light - 1, 0).mean(axis=-1, keepdims=True)
    return light + 0.12 * spill + 0.05 * _soft(spill, _side(light) / 40)


def colour_cast(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """A wrong white balance: warm or cold, with a little green or magenta."""
    warmth = (0.3, 0.55, 0.8, 1.1, 1.5)[level] * random.choice([-1, 1])
    gains = np.exp(warmth * np.array([0.8, random.uniform(-0.35, 0.35), -1.1]))
    return light * gains / (gains @ [0.2126, 0.7152, 0.0722])


def shake(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """A hand's path during the exposure, which drifts and curves."""
    headings = random.uniform(0, 2 * math.pi) + np.cumsum(random.normal(0, 0.16, 128))
    path = np.cumsum([np.sin(headings), np.cos(headings)], axis=1)
    path = (
        (path - path.mean(axis=1, keepdims=True))
        * (0.03, 0.05, 0.08, 0.12, 0.17)[level]
        * _side(light)
        / 128
    )
    reach = math.ceil(np.abs(path).max()) + 1
    offsets = np.arange(-reach, reach + 1)[:, None]
    down, across = (np.maximum(1 - np.abs(offsets - axis), 0) for axis in path)
    return cv2.filter2D(light, -1, down @ across.T / 128)


def low_resolution(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """Digital zoom: few pixels, enlarged and then sharpened."""
    size, factor = (
        light.shape[1::-1],
        1 + (1, 2, 3, 4.5, 6.5)[level] * math.sqrt(_side(light) / 128),
    )
    small = cv2.resize(
        light, [max(round(side / factor), 1) for side in size], interpolation=cv2.INTER_AREA
    ) ** (1 / 2.2)
    large = cv2.resize(small, size, interpolation=cv2.INTER_CUBIC)
    return np.maximum(large + 0.3 * (large - _soft(large, factor / 2)), 0) ** 2.2


def rain(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """Streaks at three distances, over a scene that is duller and hazier."""
    (height, width), side, slant = light.shape[:2], _side(light), random.uniform(-0.3, 0.3)
    haze, fine = (0.03, 0.06, 0.1, 0.15, 0.22)[level], min(max(512 // side, 1), 16)
    light = (1 - haze) * (0.92 - 0.08 * level) * _soft(light, level * side / 700) + haze * np.array(
        [0.3, 0.33, 0.37]
    )
    for share, length, thickness in (1, 0.07, 0.002), (0.25, 0.16, 0.003), (0.03, 0.35, 0.008):
        streaks = np.zeros((fine * height, fine * width), np.uint8)
        for _ in range(round((120, 260, 450, 700, 1000)[level] * share * height * width / side**2)):
            centre = random.random(2) * streaks.shape[::-1]
            half = (
                np.array([slant + random.normal(0, 0.03), 1])
                * length
                * side
                * fine
                * random.uniform(0.3, 0.7)
            )
            ends = (centre - half).astype(int).tolist(), (centre + half).astype(int).tolist()
            cv2.line(
                streaks,
                *ends,
                random.uniform(6, 45),
                max(round(thickness * side * fine), 1),
                cv2.LINE_AA,
            )
        cover = _soft(
            cv2.resize(streaks / np.float32(255), (width, height), interpolation=cv2.INTER_AREA),
            thickness * side,
        )
        light = light + cover[..., None] * (0.8 - light)
    return light


def dirty_lens(light: np.ndarray, level: int, random: Random) -> np.ndarray:
    """Grease scatters the scene's light, and dirt shades it. Both lie far out of focus."""
    side = _side(light)

    def patches(cells: int, cover: float) -> np.ndarray:
        field = cv2.resize(
            random.standard_normal((cells, cells), np.float32),
            light.shape[1::-1],
            interpolation=cv2.INTER_CUBIC,
        )
        return _soft(np.clip(1.2 * (field - np.quantile(field, 1 - cover)) + 0.4, 0, 1), side / 45)[
            ..., None
        ]

    grease, dirt = (
        patches(4, (0.15, 0.3, 0.45, 0.6, 0.8)[level]),
        patches(10, (0.02, 0.05, 0.1, 0.17, 0.26)[level]),
    )
    glow = 0.65 * _soft(light, side / (70 - 10 * level)) + 0.35 * _soft(light, side / 7) + 0.02
    light = light + grease * (glow - light)
    return light + (0.55 + 0.09 * level) * dirt * (np.array([0.05, 0.035, 0.02]) - light)


FAULTS = (low_light, overexposure, colour_cast, shake, low_resolution, rain, dirty_lens)
CAMERA = tuple(fault.__name__ for fault in FAULTS)

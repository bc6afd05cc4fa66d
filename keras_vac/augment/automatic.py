"""RandAugment, AutoAugment and colour jitter, which choose their operations for each image."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac.augment.base import PixelAugmentation
from keras_vac.augment.operations import OPERATIONS, POLICIES
from keras_vac.corruptions.strengths import table_for
from keras_vac.corruptions.sweeps import brightness, contrast, saturation

RANDAUGMENT_OPERATIONS = tuple(name for name in OPERATIONS if name != "invert")
_RANDAUGMENT_TOP, _AUTOAUGMENT_TOP = 30, 9


@dataclass(frozen=True)
class RandAugment(PixelAugmentation):
    """Give each image `operations` of the 14, drawn with replacement, at `magnitude` out of 30."""

    operations: int = 2
    magnitude: float = 9

    def __post_init__(self) -> None:
        check_whole("operations", self.operations)
        if not 0 <= self.magnitude <= _RANDAUGMENT_TOP:
            raise InputError(
                f"magnitude must be from 0 to {_RANDAUGMENT_TOP}, not {self.magnitude!r}."
            )

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        picks = random.integers(len(RANDAUGMENT_OPERATIONS), size=self.operations)
        strength = self.magnitude / _RANDAUGMENT_TOP
        return _run(image, [(RANDAUGMENT_OPERATIONS[pick], strength) for pick in picks], random)


@dataclass(frozen=True)
class AutoAugment(PixelAugmentation):
    """Give each image one of the 25 pairs of operations of `policy`: "cifar10" or "imagenet", by default by size."""

    policy: str | None = None

    def __post_init__(self) -> None:
        if self.policy is not None:
            check_name("policy", self.policy, POLICIES)

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        pairs = POLICIES[
            self.policy or ("cifar10" if table_for(*image.shape[:2]) == "cifar" else "imagenet")
        ]
        pair = pairs[random.integers(len(pairs))]
        steps = [
            (name, magnitude / _AUTOAUGMENT_TOP)
            for name, chance, magnitude in pair
            if random.random() < chance
        ]
        return _run(image, steps, random)


def _run(
    image: np.ndarray, steps: Iterable[tuple[str, float]], random: np.random.Generator
) -> np.ndarray:
    for name, strength in steps:
        image = OPERATIONS[name](image, strength if random.random() < 0.5 else -strength)
    return image


_ADJUSTMENTS = brightness, contrast, saturation


@dataclass(frozen=True)
class ColorJitter(PixelAugmentation):
    """Scale each image's brightness, contrast and saturation by factors within 1 ± `strength`, in a random order."""

    strength: float = 0.4

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        batch = image[None]
        for which in random.permutation(len(_ADJUSTMENTS)):
            batch = _ADJUSTMENTS[which](
                batch, random.uniform(max(1 - self.strength, 0), 1 + self.strength)
            )
        return batch[0]

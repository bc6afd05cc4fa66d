"""`Damage`: cheap random damage for each image, after PRIME (Modas et al., 2022)."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.random import Generator

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.types import Images, Picture, TrainedOn
from keras_vac.augment.base import PixelAugmentation
from keras_vac.augment.damage_operations import FAMILIES, SECOND_OPERATION_PROBABILITY, Operation
from keras_vac.corruptions.generate import Corruption, find_corruptions
from keras_vac.corruptions.strengths import SEVERITIES

_CORRUPTION_PROBABILITY = 0.5


@dataclass(frozen=True)
class Damage(PixelAugmentation):
    """Give a `share` of the images one or two operations, at a random strength.

    It suits any size of image.

    Args:
        against: Corruptions that half of the damaged images get instead: names, groups,
            `Corruption`s, or "my_file.py:function".
        share: How many of the images are damaged.
        families: "generic" has filters, tone curves, contrast, warps, random fields, veils and
            specks. "camera" has defocus, shake, exposure, sensor noise, resolution and JPEG.
    """

    against: Sequence[str | Corruption] = ()
    _: KW_ONLY
    share: float = 0.7
    families: Sequence[str] = tuple(FAMILIES)

    def __post_init__(self) -> None:
        object.__setattr__(self, "against", find_corruptions(self.against))
        object.__setattr__(self, "families", _checked_families(self.families))
        if not 0 <= self.share <= 1:
            raise InputError(f"share must be from 0 to 1, not {self.share!r}.")
        if not (self.families or self.against):
            raise InputError(
                "Damage has nothing to do. Give it families, or corruptions as against."
            )
        for corruption in self._corruptions:
            _try_every_severity(corruption)

    @property
    def _corruptions(self) -> list[Corruption]:
        """`against`, whose names `__post_init__` has already looked up."""
        return [one for one in self.against if isinstance(one, Corruption)]

    @property
    def _operations(self) -> list[Operation]:
        operations = []
        for family in self.families:
            operations += FAMILIES[family]
        return operations

    def record(self) -> TrainedOn:
        """What it trains on, and which scored corruptions that resembles."""
        operation_names = [operation.change.__name__ for operation in self._operations]
        corruption_names = [corruption.name for corruption in self._corruptions]
        overlap = set(corruption_names)
        for operation in self._operations:
            overlap.update(operation.resembles)
        return {"damage": operation_names + corruption_names, "overlap": sorted(overlap)}

    def change(self, image: Picture, random: Generator) -> Picture:
        if random.random() >= self.share:
            return image
        strength = 1 - random.random()  # Never 0, which is no severity.
        return self._damaged(image, strength, random)

    def steered(self, images: Images, levels: np.ndarray, random: Generator) -> Images:
        """For a curriculum, which gives each image a level from 0 to 1.

        An image gets from half to all of its level as its strength.
        """
        strengths = iter(levels * random.uniform(0.5, 1, len(levels)))

        def damage_next(image: Picture) -> Picture:
            strength = next(strengths)
            if strength == 0:
                return image
            return self._damaged(image, strength, random)

        return self.on_pixels(images, damage_next)

    def _damaged(self, image: Picture, strength: float, random: Generator) -> Picture:
        if self._chooses_a_corruption(random):
            return self._apply_corruption(image, strength, random)
        return self._apply_operations(image, strength, random)

    def _chooses_a_corruption(self, random: Generator) -> bool:
        if not self.against:
            return False
        if not self.families:
            return True
        return random.random() < _CORRUPTION_PROBABILITY

    def _apply_corruption(self, image: Picture, strength: float, random: Generator) -> Picture:
        corruptions = self._corruptions
        corruption = corruptions[random.integers(len(corruptions))]
        severity = math.ceil(len(SEVERITIES) * strength)
        return corruption(image[None], severity, random)[0]

    def _apply_operations(self, image: Picture, strength: float, random: Generator) -> Picture:
        # A second operation is milder, or little would be left to see.
        second_strength = strength * random.random()
        strengths = [strength]
        if random.random() < SECOND_OPERATION_PROBABILITY:
            strengths.append(second_strength)

        operations = self._operations
        for operation_strength in strengths:
            operation = operations[random.integers(len(operations))]
            image = operation.change(image, float(operation_strength), random)
        return image


def _checked_families(families: str | Sequence[str]) -> tuple[str, ...]:
    names = (families,) if isinstance(families, str) else tuple(families)
    for name in names:
        check_name("family", name, FAMILIES)
    return names


def _try_every_severity(corruption: Corruption) -> None:
    """A faulty function should fail now, and not inside a graph."""
    grey = np.full((1, 32, 32, 3), 128, np.uint8)
    for severity in SEVERITIES:
        corruption(grey, severity, np.random.default_rng(0))

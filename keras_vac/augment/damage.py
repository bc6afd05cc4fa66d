"""`Damage`: cheap random damage for each image, after PRIME (Modas et al., 2022)."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.types import TrainedOn
from keras_vac.augment.base import PixelAugmentation
from keras_vac.augment.damage_operations import FAMILIES
from keras_vac.corruptions.generate import Corruption, find_corruptions
from keras_vac.corruptions.strengths import SEVERITIES

_SECOND_OPERATION, _AIMED = 0.35, 0.5


@dataclass(frozen=True)
class Damage(PixelAugmentation):
    """Give a `share` of the images one or two operations, at a random strength. It suits any size of image.

    Args:
        against: Corruptions that half of the damaged images get instead: names, groups, `Corruption`s, or
            "my_file.py:function".
        share: How many of the images are damaged.
        families: "generic" has filters, tone curves, contrast, warps, random fields, veils and specks. "camera" has
            defocus, shake, exposure, sensor noise, resolution and JPEG.
    """

    against: Sequence[str | Corruption] = ()
    _: KW_ONLY
    share: float = 0.7
    families: Sequence[str] = tuple(FAMILIES)

    def __post_init__(self) -> None:
        object.__setattr__(self, "against", find_corruptions(self.against))
        object.__setattr__(
            self,
            "families",
            (self.families,) if isinstance(self.families, str) else tuple(self.families),
        )
        for family in self.families:
            check_name("family", family, FAMILIES)
        if not 0 <= self.share <= 1:
            raise InputError(f"share must be from 0 to 1, not {self.share!r}.")
        if not (self.families or self.against):
            raise InputError(
                "Damage has nothing to do. Give it families, or corruptions as against."
            )
        for corruption in self._aims:  # A faulty function should fail now, and not inside a graph.
            for severity in SEVERITIES:
                corruption(
                    np.full((1, 32, 32, 3), 128, np.uint8), severity, np.random.default_rng(0)
                )

    @property
    def _aims(self) -> list[Corruption]:
        return [one for one in self.against if isinstance(one, Corruption)]

    def record(self) -> TrainedOn:
        """What it trains on, and which scored corruptions that resembles."""
        operations, aims = (
            [one for name in self.families for one in FAMILIES[name]],
            [one.name for one in self._aims],
        )
        resembled = {name for one in operations for name in one.resembles.split()}
        return {
            "damage": [one.change.__name__ for one in operations] + aims,
            "overlap": sorted({*resembled, *aims}),
        }

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        return (
            self._at(1 - random.random(), image, random) if random.random() < self.share else image
        )

    def steered(self, images: np.ndarray, levels: Any, random: np.random.Generator) -> np.ndarray:
        """For a curriculum: an image gets from half to all of its level, which is from 0 to 1, as its strength."""
        strengths = iter(levels * random.uniform(0.5, 1, len(levels)))
        return self.on_pixels(
            images, lambda image: self._at(s, image, random) if (s := next(strengths)) else image
        )

    def _at(self, strength: float, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if (aims := self._aims) and (not self.families or random.random() < _AIMED):
            return aims[random.integers(len(aims))](
                image[None], math.ceil(len(SEVERITIES) * strength), random
            )[0]
        operations = [one for name in self.families for one in FAMILIES[name]]
        # A second operation is milder, or little would be left to see.
        for own in [strength, strength * random.random()][
            : 1 + (random.random() < _SECOND_OPERATION)
        ]:
            image = operations[random.integers(len(operations))].change(image, float(own), random)
        return image

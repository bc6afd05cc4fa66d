"""RandAugment, AutoAugment and colour jitter, which choose their operations for each image."""

from collections.abc import Iterable
from dataclasses import dataclass

from numpy.random import Generator

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.types import Picture
from keras_vac.augment.base import PixelAugmentation
from keras_vac.augment.operations import OPERATIONS
from keras_vac.augment.policies import POLICIES
from keras_vac.corruptions.strengths import table_for
from keras_vac.corruptions.sweeps import brightness, contrast, saturation

RANDAUGMENT_OPERATIONS = tuple(name for name in OPERATIONS if name != "invert")
_RANDAUGMENT_MAX_MAGNITUDE = 30
_AUTOAUGMENT_MAX_MAGNITUDE = 9
_COLOUR_ADJUSTMENTS = (brightness, contrast, saturation)


@dataclass(frozen=True)
class RandAugment(PixelAugmentation):
    """Give each image `operations` of the 14, drawn with replacement, at `magnitude` out of 30."""

    operations: int = 2
    magnitude: float = 9

    def __post_init__(self) -> None:
        check_whole("operations", self.operations)
        if not 0 <= self.magnitude <= _RANDAUGMENT_MAX_MAGNITUDE:
            raise InputError(
                f"magnitude must be from 0 to {_RANDAUGMENT_MAX_MAGNITUDE}, not {self.magnitude!r}."
            )

    def change(self, image: Picture, random: Generator) -> Picture:
        picks = random.integers(len(RANDAUGMENT_OPERATIONS), size=self.operations)
        strength = self.magnitude / _RANDAUGMENT_MAX_MAGNITUDE
        steps = [(RANDAUGMENT_OPERATIONS[pick], strength) for pick in picks]
        return _apply_steps(image, steps, random)


@dataclass(frozen=True)
class AutoAugment(PixelAugmentation):
    """Give each image one of the 25 pairs of operations of `policy`.

    It is "cifar10" or "imagenet", by default by size.
    """

    policy: str | None = None

    def __post_init__(self) -> None:
        if self.policy is not None:
            check_name("policy", self.policy, POLICIES)

    def change(self, image: Picture, random: Generator) -> Picture:
        pairs = POLICIES[self._policy_for(image)]
        pair = pairs[random.integers(len(pairs))]
        steps = []
        for name, probability, magnitude in pair:
            if random.random() < probability:
                steps.append((name, magnitude / _AUTOAUGMENT_MAX_MAGNITUDE))
        return _apply_steps(image, steps, random)

    def _policy_for(self, image: Picture) -> str:
        if self.policy is not None:
            return self.policy
        if table_for(*image.shape[:2]) == "cifar":
            return "cifar10"
        return "imagenet"


def _apply_steps(image: Picture, steps: Iterable[tuple[str, float]], random: Generator) -> Picture:
    """Apply each named operation at its strength, in a random direction."""
    for name, strength in steps:
        sign = 1 if random.random() < 0.5 else -1
        image = OPERATIONS[name](image, sign * strength)
    return image


@dataclass(frozen=True)
class ColorJitter(PixelAugmentation):
    """Scale each image's brightness, contrast and saturation, in a random order.

    The factors lie within 1 ± `strength`.
    """

    strength: float = 0.4

    def __post_init__(self) -> None:
        if not 0 <= self.strength < float("inf"):
            raise InputError(f"strength must be 0 or more, not {self.strength!r}.")

    def change(self, image: Picture, random: Generator) -> Picture:
        lowest = max(1 - self.strength, 0)
        highest = 1 + self.strength
        batch = image[None]
        for index in random.permutation(len(_COLOUR_ADJUSTMENTS)):
            adjust = _COLOUR_ADJUSTMENTS[index]
            batch = adjust(batch, random.uniform(lowest, highest))
        return batch[0]

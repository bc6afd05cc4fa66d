"""Colour jitter."""

from dataclasses import dataclass

import numpy as np

from keras_vac.augment.base import PixelAugmentation
from keras_vac.corruptions.sweeps import brightness, contrast, saturation

_ADJUSTMENTS = brightness, contrast, saturation


@dataclass(frozen=True)
class ColorJitter(PixelAugmentation):
    """Scale each image's brightness, contrast and saturation by factors within 1 ± `strength`, in a random order."""

    strength: float = 0.4

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        batch = image[None]
        for which in random.permutation(len(_ADJUSTMENTS)):
            batch = _ADJUSTMENTS[which](batch, random.uniform(max(1 - self.strength, 0), 1 + self.strength))
        return batch[0]

"""Augmentations that choose for each image.

Each has `apply(dataset)`, and they compose with the curriculum.
"""

from keras_vac.augment.automatic import AutoAugment, ColorJitter, RandAugment
from keras_vac.augment.damage import Damage
from keras_vac.augment.mixing import CutMix, DetailSwap, MixUp

__all__ = ["AutoAugment", "ColorJitter", "CutMix", "Damage", "DetailSwap", "MixUp", "RandAugment"]

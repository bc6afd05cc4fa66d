"""Augmentations that choose for each image. Each has `apply(dataset)`, and they compose with the curriculum."""

from keras_vac.augment.automatic import AutoAugment, RandAugment
from keras_vac.augment.colour import ColorJitter
from keras_vac.augment.detail_swap import DetailSwap
from keras_vac.augment.mixing import CutMix, MixUp

__all__ = ["AutoAugment", "ColorJitter", "CutMix", "DetailSwap", "MixUp", "RandAugment"]

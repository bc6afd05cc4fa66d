"""A swap of high frequencies between images, after HybridAugment (Yucel et al., 2023)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_vac.augment.base import Augmentation
from keras_vac.classifier import PIXEL_RANGE, checked_value_range
from keras_vac.errors import InputError
from keras_vac.images.blur import blur_each

_SIGMAS = (0.5, 0.75, 1.0)


@dataclass(frozen=True)
class DetailSwap(Augmentation):
    """Replace part of an image's fine detail with that of another in its batch. The label stays.

    Detail is what a blur with a sigma of 0.5, 0.75 or 1 px removes. Each of a `share` of the images draws its own
    sigma, partner and part, from none to all. The result is clipped to `value_range`, and integers become float32.
    """

    share: float = 0.5
    value_range: tuple[float, float] = field(default=PIXEL_RANGE, kw_only=True)

    def __post_init__(self) -> None:
        checked_value_range(self.value_range)
        if not 0 <= self.share <= 1:
            raise InputError(f"share must be from 0 to 1, not {self.share!r}.")

    def __call__(self, images: np.ndarray, labels: Any, random: np.random.Generator) -> tuple[np.ndarray, Any]:
        pixels = images.astype(np.float32)
        chosen = np.flatnonzero(random.random(len(images)) < self.share)
        if len(chosen):
            own = pixels[chosen]
            difference = pixels[random.permutation(len(images))[chosen]] - own
            detail = difference - blur_each(difference, random.choice(_SIGMAS, len(chosen)))
            parts = random.random((len(chosen), 1, 1, 1), np.float32)
            pixels[chosen] = np.clip(own + parts * detail, *self.value_range)
        return pixels.astype(images.dtype, copy=False) if images.dtype.kind == "f" else pixels, labels

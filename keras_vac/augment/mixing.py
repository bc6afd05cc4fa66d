"""MixUp, CutMix, and a swap of detail after HybridAugment (Yucel et al., 2023). Each image draws its own partner."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.augment.base import Augmentation
from keras_vac.images.blur import blur_each
from keras_vac.images.framing import PIXEL_RANGE, checked_value_range


@dataclass(frozen=True)
class _Mixing(Augmentation):
    mixes_labels = True
    alpha: float = 1.0
    num_classes: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 < self.alpha < np.inf:
            raise InputError(f"alpha must be above 0, not {self.alpha!r}.")

    def __call__(
        self, images: np.ndarray, labels: Any, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        labels = self._one_hot(np.asarray(labels))
        partners = random.permutation(len(images))
        mixed, own = self._mix(
            images, images[partners], random.beta(self.alpha, self.alpha, len(images)), random
        )
        own = own[:, None].astype(np.float32)
        return mixed, own * labels + (1 - own) * labels[partners]

    def _mix(
        self,
        images: np.ndarray,
        partners: np.ndarray,
        shares: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mixed images, and the share of each that really is its own."""
        raise NotImplementedError

    def _one_hot(self, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2 and labels.shape[1] > 1:
            return labels.astype(np.float32)
        name = type(self).__name__
        if self.num_classes is None:
            raise InputError(
                f"Class numbers cannot be mixed. Give {name}(num_classes=), which makes them one-hot, "
                "and compile with CategoricalCrossentropy."
            )
        if labels.min() < 0 or labels.max() >= self.num_classes:
            raise InputError(
                f"A label is outside 0 to {self.num_classes - 1}. Correct {name}'s num_classes."
            )
        return (labels.reshape(-1, 1) == np.arange(self.num_classes)).astype(np.float32)


class MixUp(_Mixing):
    """Blend each image and its label with another of the batch, by a share drawn from Beta(`alpha`, `alpha`).

    Labels are one-hot, or class numbers if `num_classes` is given. Integer images come back as float32.
    """

    def _mix(
        self,
        images: np.ndarray,
        partners: np.ndarray,
        shares: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        own = shares[:, None, None, None].astype(np.float32)
        mixed = own * images + (1 - own) * partners
        return mixed.astype(np.float32 if images.dtype.kind in "iu" else images.dtype), shares


class CutMix(_Mixing):
    """Paste into each image a box from another of the batch, and weigh the labels by the area really pasted.

    The box's share of the area is drawn from Beta(`alpha`, `alpha`), before the border cuts it. Labels are one-hot, or
    class numbers if `num_classes` is given.
    """

    def _mix(
        self,
        images: np.ndarray,
        partners: np.ndarray,
        shares: np.ndarray,
        random: np.random.Generator,
    ) -> tuple[np.ndarray, np.ndarray]:
        def span(side: int) -> np.ndarray:
            offsets = np.arange(side) - random.integers(side, size=(len(images), 1))
            half = (side * np.sqrt(1 - shares[:, None])).astype(int) // 2
            return (offsets >= -half) & (offsets < half)

        boxes = span(images.shape[1])[:, :, None] & span(images.shape[2])[:, None, :]
        return np.where(boxes[..., None], partners, images), 1 - boxes.mean(axis=(1, 2))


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

    def __call__(
        self, images: np.ndarray, labels: Any, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        pixels = images.astype(np.float32)
        chosen = np.flatnonzero(random.random(len(images)) < self.share)
        if len(chosen):
            own = pixels[chosen]
            difference = pixels[random.permutation(len(images))[chosen]] - own
            detail = difference - blur_each(difference, random.choice(_SIGMAS, len(chosen)))
            parts = random.random((len(chosen), 1, 1, 1), np.float32)
            pixels[chosen] = np.clip(own + parts * detail, *self.value_range)
        return pixels.astype(
            images.dtype, copy=False
        ) if images.dtype.kind == "f" else pixels, labels

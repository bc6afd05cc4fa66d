"""MixUp, CutMix, and a swap of detail after HybridAugment (Yucel et al., 2023).

Each image draws its own partner.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Tensor
from keras_vac.augment.base import Augmentation
from keras_vac.images.blur import blur_each
from keras_vac.images.framing import PIXEL_RANGE, checked_value_range

_DETAIL_SIGMAS = (0.5, 0.75, 1.0)


@dataclass(frozen=True)
class _Mixing(Augmentation):
    mixes_labels = True
    alpha: float = 1.0
    num_classes: int | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not 0 < self.alpha < np.inf:
            raise InputError(f"alpha must be above 0, not {self.alpha!r}.")

    def __call__(self, images: Images, labels: Tensor, random: Generator) -> tuple[Images, Tensor]:
        labels = self._one_hot(np.asarray(labels))
        partners = random.permutation(len(images))
        drawn_shares = random.beta(self.alpha, self.alpha, len(images))
        mixed_images, real_shares = self._mix(images, images[partners], drawn_shares, random)
        weights = real_shares[:, None].astype(np.float32)
        mixed_labels = weights * labels + (1 - weights) * labels[partners]
        return mixed_images, mixed_labels

    def _mix(
        self, images: Images, partners: Images, shares: np.ndarray, random: Generator
    ) -> tuple[Images, np.ndarray]:
        """The mixed images, and the share of each that really is its own."""
        raise NotImplementedError

    def _one_hot(self, labels: np.ndarray) -> np.ndarray:
        if labels.ndim == 2 and labels.shape[1] > 1:
            return labels.astype(np.float32)
        name = type(self).__name__
        if self.num_classes is None:
            raise InputError(
                f"Class numbers cannot be mixed. Give {name}(num_classes=), "
                "which makes them one-hot, and compile with CategoricalCrossentropy."
            )
        if np.any(labels % 1):
            raise InputError(
                f"{name} takes class numbers, or a column for each class, and these labels are "
                "fractions in one column. Give two columns: 1 - y and y."
            )
        if labels.min() < 0 or labels.max() >= self.num_classes:
            raise InputError(
                f"A label is outside 0 to {self.num_classes - 1}. Correct {name}'s num_classes."
            )
        is_the_class = labels.reshape(-1, 1) == np.arange(self.num_classes)
        return is_the_class.astype(np.float32)


class MixUp(_Mixing):
    """Blend each image and its label with another of the batch.

    The share is drawn from Beta(`alpha`, `alpha`). Labels are one-hot, or class numbers if
    `num_classes` is given. Integer images come back as float32.
    """

    def _mix(
        self, images: Images, partners: Images, shares: np.ndarray, random: Generator
    ) -> tuple[Images, np.ndarray]:
        weights = shares[:, None, None, None].astype(np.float32)
        mixed = weights * images + (1 - weights) * partners
        if images.dtype.kind in "iu":
            return mixed.astype(np.float32), shares
        return mixed.astype(images.dtype), shares


class CutMix(_Mixing):
    """Paste into each image a box from another of the batch.

    The labels are weighed by the area really pasted. The box's share of the area is drawn from
    Beta(`alpha`, `alpha`), before the border cuts it. Labels are one-hot, or class numbers if
    `num_classes` is given.
    """

    def _mix(
        self, images: Images, partners: Images, shares: np.ndarray, random: Generator
    ) -> tuple[Images, np.ndarray]:
        _, height, width, _ = images.shape
        side_shares = np.sqrt(1 - shares)
        rows = _random_spans(height, side_shares, random)
        columns = _random_spans(width, side_shares, random)
        boxes = rows[:, :, None] & columns[:, None, :]
        mixed = np.where(boxes[..., None], partners, images)
        return mixed, 1 - boxes.mean(axis=(1, 2))


def _random_spans(side: int, side_shares: np.ndarray, random: Generator) -> np.ndarray:
    """An (N, side) mask: for each image, that share of an axis round a random centre."""
    centres = random.integers(side, size=(len(side_shares), 1))
    half_lengths = (side * side_shares[:, None]).astype(int) // 2
    offsets = np.arange(side) - centres
    return (offsets >= -half_lengths) & (offsets < half_lengths)


@dataclass(frozen=True)
class DetailSwap(Augmentation):
    """Replace part of an image's fine detail with that of another in its batch. The label stays.

    Detail is what a blur with a sigma of 0.5, 0.75 or 1 px removes. Each of a `share` of the
    images draws its own sigma, partner and part, from none to all. The result is clipped to
    `value_range`, and integers become float32.
    """

    share: float = 0.5
    value_range: tuple[float, float] = field(default=PIXEL_RANGE, kw_only=True)

    def __post_init__(self) -> None:
        checked_value_range(self.value_range)
        if not 0 <= self.share <= 1:
            raise InputError(f"share must be from 0 to 1, not {self.share!r}.")

    def __call__(self, images: Images, labels: Tensor, random: Generator) -> tuple[Images, Tensor]:
        pixels = images.astype(np.float32)
        chosen = np.flatnonzero(random.random(len(images)) < self.share)
        if len(chosen):
            partners = random.permutation(len(images))[chosen]
            pixels[chosen] = self._swap(pixels[chosen], pixels[partners], random)
        if images.dtype.kind == "f":
            return pixels.astype(images.dtype, copy=False), labels
        return pixels, labels

    def _swap(self, images: Images, partners: Images, random: Generator) -> Images:
        sigmas = random.choice(_DETAIL_SIGMAS, len(images))
        parts = random.random((len(images), 1, 1, 1), np.float32)
        # Blurring is linear, so one blur of the difference serves for both images.
        difference = partners - images
        detail_difference = difference - blur_each(difference, sigmas)
        return np.clip(images + parts * detail_difference, *self.value_range)

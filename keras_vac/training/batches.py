"""The batches of a run. The seed and its number decide each, so a run can resume at any epoch."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import cv2
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Picture
from keras_vac.augment import (
    AutoAugment,
    ColorJitter,
    CutMix,
    Damage,
    DetailSwap,
    MixUp,
    RandAugment,
)
from keras_vac.augment.base import Augmentation
from keras_vac.augment.crops import resized_crop, shifted
from keras_vac.data.split import Split
from keras_vac.data.store import StoredPictures
from keras_vac.images.framing import Framing
from keras_vac.records.settings import Settings
from keras_vac.training.damaging import SteeredDamage

# Each purpose has a stream of random numbers of its own.
_SHUFFLE = 0
_CROP = 1
_AUGMENT = 2
_ON_PIXELS = {
    "randaugment": RandAugment(),
    "autoaugment": AutoAugment(),
    "detail_swap": DetailSwap(),
}
_MIXING = {"cutmix": CutMix(), "mixup": MixUp()}
# Images, and a row of targets for each.
Batch = tuple[Images, np.ndarray]


@dataclass(frozen=True, eq=False)
class FieldRows:
    """Field pictures, with a row of targets for each. They take `share` of the places in a pass."""

    split: Split
    targets: np.ndarray
    share: float


@dataclass(frozen=True, eq=False)
class Batches:
    """One worker's share of every batch. Together the workers see each image once a pass.

    The stages have a fixed order, whatever the flags': `cropped`, the blur, `changed`, KerasCV's
    layers, and `mixed`.

    Attributes:
        model_framing: The model's input, if the settings do not decide it.
        targets: A row for each training image, in place of its one-hot label.
        field: Its pictures are numbered on from the training images.
        damage_on_device: Whether the training batches leave `damage` to the model that is fitted.
    """

    split: Split
    class_count: int
    settings: Settings
    worker: int = 0
    workers: int = 1
    replicas: int = 1
    damage: Damage | None = None
    model_framing: Framing | None = None
    targets: np.ndarray | None = None
    field: FieldRows | None = None
    damage_on_device: bool = False

    def __post_init__(self) -> None:
        if min(self.settings.batch_size, len(self.split)) < self.replicas:
            raise InputError(
                f"{self.replicas} devices need at least one image each. "
                "Raise --batch_size, or give more data."
            )

    @cached_property
    def framing(self) -> Framing:
        return self.model_framing or self.settings.framing

    @property
    def target_width(self) -> int:
        if self.targets is None:
            return self.class_count
        return self.targets.shape[1]

    @cached_property
    def steps_per_epoch(self) -> int:
        if self.settings.steps:
            return math.ceil(self.settings.steps / self.settings.epochs)
        return len(self._slices)

    @cached_property
    def steered_damage(self) -> SteeredDamage | None:
        return SteeredDamage.of(self.settings, self.damage, self.worker, self.steps_per_epoch)

    @cached_property
    def changes(self) -> list[Augmentation]:
        """The augmentations that change each image on its own."""
        changes: list[Augmentation] = []
        if self.settings.color_jitter:
            changes.append(ColorJitter(self.settings.color_jitter))
        changes += [one for name, one in _ON_PIXELS.items() if name in self.settings.augment]
        if self.damage and not self.steered_damage and not self.damage_on_device:
            changes.append(self.damage)
        return changes

    @cached_property
    def mixings(self) -> list[Augmentation]:
        """The augmentations that mix images, and their targets."""
        return [one for name, one in _MIXING.items() if name in self.settings.augment]

    def indices(self, step: int) -> np.ndarray:
        passes, position = divmod(int(step), len(self._slices))
        whole_batch = self._order_of_pass(passes)[self._slices[position]]
        return whole_batch[self.worker :: self.workers]

    def cropped(self, step: int) -> Batch:
        indices = self.indices(step)
        random = self._random(_CROP, step)
        if self.settings.crop == "resized":
            images = self._resized_crops(indices, random)
        else:
            images = shifted(self._framed_for_training(indices), self.settings.crop, random)
        if self.settings.flip:
            _mirror_half_in_place(images, random)
        if self.steered_damage:
            images = self.steered_damage(images, int(step))
        return images, self._targets_of(indices)

    def changed(self, step: int, images: Images, targets: np.ndarray) -> Batch:
        return _augmented(self.changes, images, targets, self._random(_AUGMENT, step))

    def mixed(self, step: int, images: Images, targets: np.ndarray) -> Batch:
        (random,) = self._random(_AUGMENT, step).spawn(1)
        return _augmented(self.mixings, images, targets, random)

    def framed(self, step: int) -> Batch:
        """The batch with no crop or flip, for a device that makes its own."""
        indices = self.indices(step)
        return self._framed_for_training(indices), self._targets_of(indices)

    def count_for(self, validation: Split) -> int:
        """The number of its batches. A lone last image joins the batch before."""
        return max(math.ceil((len(validation) - 1) / self.settings.batch_size), 1)

    def of_validation(self, validation: Split, number: int) -> Batch:
        first = number * self.settings.batch_size
        end = first + self.settings.batch_size
        if number + 1 == self.count_for(validation):
            end = len(validation)
        indices = np.arange(first, end)
        images = self._framed(validation, indices)
        if self.damage:
            # Every other image, alike in each epoch, so that the best epoch is good on both kinds.
            strengths = np.arange(len(images)) % 2
            random = np.random.default_rng([self.settings.split_seed, int(number)])
            images = self.damage.steered(images, strengths, random)
        return images, one_hot(validation.labels[indices], self.class_count)

    @cached_property
    def _slices(self) -> list[slice]:
        """Where each batch lies in a pass."""
        count = len(self.split)
        starts = list(range(0, count, self.settings.batch_size))
        left_over = count % self.settings.batch_size
        if len(starts) > 1 and 0 < left_over < 2 * self.replicas:
            starts.pop()  # Too few for batch normalisation, so they join the batch before.
        ends = [*starts[1:], count]
        return [slice(start, end) for start, end in zip(starts, ends, strict=True)]

    @cached_property
    def _order_of_pass(self) -> Callable[[int], np.ndarray]:
        """Reading ahead spans two passes."""
        return lru_cache(maxsize=2)(self._shuffle)

    def _shuffle(self, pass_number: int) -> np.ndarray:
        random = np.random.default_rng([self.settings.seed, _SHUFFLE, pass_number])
        if self.settings.balance:
            order = self.split.evened(random)
        else:
            order = random.permutation(len(self.split))
        if self.field:
            places = random.permutation(len(order))[: math.ceil(self.field.share * len(order))]
            field_order = np.resize(random.permutation(len(self.field.split)), len(places))
            order[places] = len(self.split) + field_order
        return order

    def _located(self, index: int) -> tuple[Split, int]:
        """The split that has that picture, and its index there."""
        if self.field and index >= len(self.split):
            return self.field.split, index - len(self.split)
        return self.split, index

    def _resized_crops(self, indices: np.ndarray, random: np.random.Generator) -> Images:
        crops = []
        for split, index in map(self._located, indices.tolist()):
            picture = split.picture(index)
            is_reduced = _is_reduced(picture, split)
            least_area = self.settings.min_crop_area
            crops.append(resized_crop(picture, self.framing, least_area, random, is_reduced))
        return np.stack(crops)

    def _framed_for_training(self, indices: np.ndarray) -> Images:
        if self.field is None:
            return self._framed(self.split, indices)
        located = map(self._located, indices.tolist())
        return np.stack([self.framing(split.picture(index)) for split, index in located])

    def _framed(self, split: Split, indices: np.ndarray) -> Images:
        pictures = split.pictures
        shape = (*self.framing.size, self.framing.channels)
        if isinstance(pictures, np.ndarray) and pictures.shape[1:] == shape:
            return pictures[split.rows[indices]]  # A loop would take longer than a GPU's step.
        return np.stack([self.framing(split.picture(index)) for index in indices.tolist()])

    def _targets_of(self, indices: np.ndarray) -> np.ndarray:
        if self.targets is None:
            return one_hot(self.split.labels[indices], self.class_count)
        return self._all_targets[indices]

    @cached_property
    def _all_targets(self) -> np.ndarray:
        assert self.targets is not None
        if self.field is None:
            return self.targets
        return np.vstack([self.targets, self.field.targets], dtype=np.float32)

    def _random(self, purpose: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, purpose, int(step), self.worker])


def one_hot(labels: np.ndarray, class_count: int) -> np.ndarray:
    return (labels[:, None] == np.arange(class_count)).astype(np.float32)


def _is_reduced(picture: Picture, split: Split) -> bool:
    if not isinstance(split.pictures, StoredPictures):
        return False
    return min(picture.shape[:2]) == split.pictures.side


def _mirror_half_in_place(images: Images, random: np.random.Generator) -> None:
    is_mirrored = random.random(len(images)) < 0.5
    for number in np.flatnonzero(is_mirrored).tolist():
        cv2.flip(images[number], 1, images[number])  # NumPy would move three bytes at a time.


def _augmented(
    stages: Sequence[Augmentation], images: Images, targets: np.ndarray, random: np.random.Generator
) -> Batch:
    for augmentation in stages:
        images, targets = augmentation(images, targets, random)
    return images.astype(np.float32, copy=False), targets

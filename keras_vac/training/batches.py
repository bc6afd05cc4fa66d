"""The batches of a run. Each is a function of the seed and its number alone, so a run can resume at any epoch."""

import math
from functools import lru_cache

import cv2
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.augment import AutoAugment, ColorJitter, CutMix, Damage, DetailSwap, MixUp, RandAugment
from keras_vac.augment.base import Augmentation
from keras_vac.augment.crops import resized_crop, shifted
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.data.split import Split
from keras_vac.data.store import StoredPictures
from keras_vac.images.framing import Framing
from keras_vac.training.settings import Settings

_SHUFFLE, _CROP, _AUGMENT = range(3)
_ON_PIXELS = {"randaugment": RandAugment(), "autoaugment": AutoAugment(), "detail_swap": DetailSwap()}
_MIXING = {"cutmix": CutMix(), "mixup": MixUp()}
Batch = tuple[np.ndarray, np.ndarray]


class Batches:
    """One worker's share of every batch, with one-hot labels. Together the workers see each image once a pass.

    If `targets` is set, its rows take the training labels' place.
    The order of the stages is fixed, whatever the flags': `cropped`, the blur, `changed`, KerasCV's layers, `mixed`.
    """

    def __init__(
        self,
        split: Split,
        class_count: int,
        settings: Settings,
        worker: int = 0,
        workers: int = 1,
        replicas: int = 1,
        damage: Damage | None = None,
        framing: Framing | None = None,
        targets: np.ndarray | None = None,
    ) -> None:
        if min(settings.batch_size, len(split)) < replicas:
            raise InputError(f"{replicas} devices need at least one image each. Raise --batch_size, or give more data.")
        self.settings, self.class_count = settings, class_count
        self._split, self._worker, self._workers = split, worker, workers
        self._starts = list(range(0, len(split), settings.batch_size))
        if len(self._starts) > 1 and len(split) % settings.batch_size in range(1, 2 * replicas):
            self._starts.pop()  # Too few for batch normalisation on every device, so they join the batch before.
        self._starts.append(len(split))
        self._steps_in_a_pass = len(self._starts) - 1
        self.steps_per_epoch = math.ceil(settings.steps / settings.epochs) if settings.steps else self._steps_in_a_pass
        self._order = lru_cache(maxsize=2)(self._shuffle)
        self.changes: list[Augmentation] = [ColorJitter(settings.color_jitter)] if settings.color_jitter else []
        self.changes += [change for name, change in _ON_PIXELS.items() if name in settings.augment]
        self.framing = framing or settings.framing
        self.targets = targets
        self._damage = damage
        self._replicas = replicas
        self.steering: SigmaDraws | None = None
        if damage and settings.steer == "damage" and (schedule := settings.schedule):
            self.steering = SigmaDraws(schedule, settings.seed, worker, settings.sigma_per_batch)
        self.changes += [damage] if damage and not self.steering else []
        self.mixings: list[Augmentation] = [mixing for name, mixing in _MIXING.items() if name in settings.augment]

    def with_targets(self, targets: np.ndarray) -> "Batches":
        place = self._worker, self._workers, self._replicas
        return Batches(self._split, self.class_count, self.settings, *place, self._damage, self.framing, targets)

    def indices(self, step: int) -> np.ndarray:
        passes, place = divmod(int(step), self._steps_in_a_pass)
        return self._order(passes)[self._starts[place] : self._starts[place + 1]][self._worker :: self._workers]

    def cropped(self, step: int) -> Batch:
        settings, framing = self.settings, self.framing
        indices, random = self.indices(step), self._random(_CROP, step)
        if settings.crop == "resized":
            side = self._split.pictures.side if isinstance(self._split.pictures, StoredPictures) else None
            images = np.stack(
                [
                    resized_crop(picture, framing, settings.min_crop_area, random, min(picture.shape[:2]) == side)
                    for picture in map(self._split.picture, indices.tolist())
                ]
            )
        else:
            images = shifted(self._framed(self._split, indices)[0], settings.crop, random)
        if settings.flip:
            flipped = random.random(len(images)) < 0.5
            for number in np.flatnonzero(flipped).tolist():  # NumPy would mirror them three bytes at a time.
                cv2.flip(images[number], 1, images[number])
        if self.steering:
            epoch, place = divmod(int(step), self.steps_per_epoch)
            sigmas = self.steering.sigmas(epoch, place, self.steps_per_epoch, len(images))
            images = self.steering.damaged(self._damage, images, sigmas, epoch, place)
        return images, self.one_hot(self._split.labels[indices]) if self.targets is None else self.targets[indices]

    def changed(self, step: int, images: np.ndarray, labels: np.ndarray) -> Batch:
        return _augmented(self.changes, images, labels, self._random(_AUGMENT, step))

    def mixed(self, step: int, images: np.ndarray, labels: np.ndarray) -> Batch:
        return _augmented(self.mixings, images, labels, self._random(_AUGMENT, step).spawn(1)[0])

    def framed(self, step: int) -> Batch:
        """The batch with no crop or flip, for a device that makes its own."""
        return self._framed(self._split, self.indices(step))

    def count_for(self, validation: Split) -> int:
        return max(-(-(len(validation) - 1) // self.settings.batch_size), 1)  # A lone image joins the batch before.

    def of_validation(self, validation: Split, number: int) -> Batch:
        size = self.settings.batch_size
        end = len(validation) if number + 1 == self.count_for(validation) else (number + 1) * size
        images, labels = self._framed(validation, np.arange(number * size, end))
        if self._damage:  # Every other image, and alike in each epoch, so that the best epoch is good on both kinds.
            levels, random = np.arange(len(images)) % 2, np.random.default_rng([self.settings.split_seed, int(number)])
            images = self._damage.steered(images, levels, random)
        return images, labels

    def _framed(self, split: Split, indices: np.ndarray) -> Batch:
        framing, pictures = self.framing, split.pictures
        if isinstance(pictures, np.ndarray) and pictures.shape[1:] == (*framing.size, framing.channels):
            images = pictures[split.rows[indices]]  # A loop over the images would take longer than a GPU's step.
        else:
            images = np.stack([framing(split.picture(index)) for index in indices.tolist()])
        return images, self.one_hot(split.labels[indices])

    def one_hot(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.class_count)).astype(np.float32)

    def _shuffle(self, epoch: int) -> np.ndarray:
        random = np.random.default_rng([self.settings.seed, _SHUFFLE, epoch])
        return self._split.evened(random) if self.settings.balance else random.permutation(len(self._split))

    def _random(self, purpose: int, step: int) -> np.random.Generator:
        return np.random.default_rng([self.settings.seed, purpose, int(step), self._worker])


def _augmented(
    stages: list[Augmentation], images: np.ndarray, labels: np.ndarray, random: np.random.Generator
) -> Batch:
    for augmentation in stages:
        images, labels = augmentation(images, labels, random)
    return images.astype(np.float32, copy=False), labels

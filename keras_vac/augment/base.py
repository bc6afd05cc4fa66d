"""What all augmentations share: a function of a batch and a random generator."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.random import Generator

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Picture, Tensor
from keras_vac.images.framing import PIXEL_RANGE, checked_value_range

if TYPE_CHECKING:
    import tensorflow as tf

_SMALL_SIDE = 64
_ONE_THREAD_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Augmentation:
    mixes_labels: ClassVar[bool] = False

    def __call__(self, images: Images, labels: Tensor, random: Generator) -> tuple[Images, Tensor]:
        """Augment an (N, H, W, C) batch, and return it with its labels."""
        raise NotImplementedError

    def apply(self, dataset: "tf.data.Dataset", seed: int = 0) -> "tf.data.Dataset":
        """Augment batches of images, `(x, y)`, `(x, y, weight)` or dicts.

        Every pass over the result draws anew.
        """
        from keras_vac.augment.datasets import augment_dataset  # This loads TensorFlow.

        return augment_dataset(self, dataset, seed)


@dataclass(frozen=True)
class PixelAugmentation(Augmentation):
    """One that is defined on 8-bit pixels.

    Floats in `value_range` are rounded to those, and scaled back.
    """

    value_range: tuple[float, float] = field(default=PIXEL_RANGE, kw_only=True)

    def __call__(self, images: Images, labels: Tensor, random: Generator) -> tuple[Images, Tensor]:
        changed = self.on_pixels(images, lambda image: self.change(image, random))
        return changed, labels

    def change(self, image: Picture, random: Generator) -> Picture:
        """Augment one (H, W, 1 or 3) uint8 image."""
        raise NotImplementedError

    def on_pixels(self, images: Images, change: Callable[[Picture], Picture]) -> Images:
        """Call `change` on each image in turn, as uint8. The result has the batch's own type."""
        if images.shape[-1] not in (1, 3):
            name = type(self).__name__
            raise InputError(f"{name} takes grey or RGB images, channels last, not {images.shape}.")
        if images.dtype == np.uint8:
            return _change_each(images, change)

        self._check_not_normalised(images)
        black, white = checked_value_range(self.value_range)
        scale = 255 / (white - black)
        pixels = np.rint((images - black) * scale).clip(0, 255).astype(np.uint8)
        changed = _change_each(pixels, change)
        return (changed / scale + black).astype(images.dtype)

    def _check_not_normalised(self, images: Images) -> None:
        """Refuse floats that look like 0-1 or -1 to 1, where 0-255 is expected."""
        if tuple(self.value_range) != PIXEL_RANGE or images.dtype.kind != "f":
            return
        lowest = images.min()
        highest = images.max()
        if lowest < -0.5 or 0 < highest < 1.5:
            raise InputError(
                f"{type(self).__name__} expects pixels in 0-255, "
                f"and these run from {lowest:.3g} to {highest:.3g}. "
                "Give their value_range, or augment before normalising."
            )


def _change_each(images: Images, change: Callable[[Picture], Picture]) -> Images:
    with _lock_for(images):
        return np.stack([change(image) for image in images])


def _lock_for(images: Images) -> AbstractContextManager[object]:
    """Keep other threads out while small images are changed.

    Pillow lets go of Python's lock in every call. On small images, two threads that trade it are
    slower than one.
    """
    if max(images.shape[1:3]) <= _SMALL_SIDE:
        return _ONE_THREAD_AT_A_TIME
    return nullcontext()

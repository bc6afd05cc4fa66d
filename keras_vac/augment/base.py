"""What all augmentations share: a function of a batch and a random generator, and its use in tf.data."""

import threading
import zlib
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from keras_vac._utils.errors import InputError, check_whole
from keras_vac.images.framing import PIXEL_RANGE

if TYPE_CHECKING:
    import tensorflow as tf

# Pillow lets go of Python's lock in every call. On small images, two threads that trade it are slower than one.
_SMALL_SIDE = 64
_ONE_THREAD_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Augmentation:
    mixes_labels: ClassVar[bool] = False

    def __call__(
        self, images: np.ndarray, labels: Any, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        """Augment an (N, H, W, C) batch, and return it with its labels."""
        raise NotImplementedError

    def apply(self, dataset: "tf.data.Dataset", seed: int = 0) -> "tf.data.Dataset":
        """Augment batches of images, `(x, y)`, `(x, y, weight)` or dicts. Every pass over the result draws anew."""
        import tensorflow as tf

        from keras_vac.images.datasets import check_dataset, find_images

        check_dataset(dataset)
        check_whole("seed", seed, minimum=0)
        name, specs = type(self).__name__, tf.nest.flatten(dataset.element_spec)
        places = [find_images(dataset.element_spec, None)]
        if specs[places[0]].shape.rank != 4:
            raise InputError(
                f"{name} takes batches of shape (N, height, width, channels). Batch before apply."
            )
        if self.mixes_labels:
            places.append(
                _find_labels(
                    tf.nest.pack_sequence_as(dataset.element_spec, range(len(specs))), name
                )
            )
        blanks = [
            np.zeros([side or 2 for side in specs[p].shape], specs[p].dtype.as_numpy_dtype)
            for p in places[1:]
        ]

        def augment(key: int, images: np.ndarray, labels: Any = None) -> list[np.ndarray]:
            return list(
                self(images, labels, np.random.default_rng([zlib.crc32(name.encode()), key]))[
                    : len(places)
                ]
            )

        # Trying a blank batch gives the results' types, and refuses bad labels here and not inside a graph.
        trial = augment(
            0,
            np.zeros(
                (len(blanks[0]) if blanks else 1, 32, 32, 3), specs[places[0]].dtype.as_numpy_dtype
            ),
            *blanks,
        )

        @tf.autograph.experimental.do_not_convert
        def augment_op(key: tf.Tensor, element: Any) -> Any:
            tensors = tf.nest.flatten(element)
            inputs = [key, *(tensors[place] for place in places)]
            results = tf.numpy_function(
                augment, inputs, [array.dtype for array in trial], stateful=False
            )
            for place, result, array in zip(
                places, results if isinstance(results, list) else [results], trial, strict=True
            ):
                shape = tensors[place].shape
                tensors[place] = tf.ensure_shape(
                    result, shape if array.ndim == 4 else (shape[0], array.shape[1])
                )
            return tf.nest.pack_sequence_as(element, tensors)

        keys = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
        return tf.data.Dataset.zip(keys, dataset).map(
            augment_op, tf.data.AUTOTUNE, deterministic=True
        )


@dataclass(frozen=True)
class PixelAugmentation(Augmentation):
    """One that is defined on 8-bit pixels. Floats in `value_range` are rounded to those, and scaled back."""

    value_range: tuple[float, float] = field(default=PIXEL_RANGE, kw_only=True)

    def __call__(
        self, images: np.ndarray, labels: Any, random: np.random.Generator
    ) -> tuple[np.ndarray, Any]:
        return self.on_pixels(images, lambda image: self.change(image, random)), labels

    def on_pixels(
        self, images: np.ndarray, change: Callable[[np.ndarray], np.ndarray]
    ) -> np.ndarray:
        if images.shape[-1] not in (1, 3):
            raise InputError(
                f"{type(self).__name__} takes grey or RGB images, channels last, not {images.shape}."
            )
        if images.dtype == np.uint8:
            with _ONE_THREAD_AT_A_TIME if max(images.shape[1:3]) <= _SMALL_SIDE else nullcontext():
                return np.stack([change(image) for image in images])
        black, white = self.value_range
        scale = 255 / (white - black)
        if (
            tuple(self.value_range) == PIXEL_RANGE
            and images.dtype.kind == "f"
            and (images.min() < -0.5 or 0 < images.max() < 1.5)
        ):
            raise InputError(
                f"{type(self).__name__} expects pixels in 0-255, and these run from {images.min():.3g} to "
                f"{images.max():.3g}. Give their value_range, or augment before normalising."
            )
        pixels = self.on_pixels(
            np.rint((images - black) * scale).clip(0, 255).astype(np.uint8), change
        )
        return (pixels / scale + black).astype(images.dtype)

    def change(self, image: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """Augment one (H, W, 1 or 3) uint8 image."""
        raise NotImplementedError


def _find_labels(places: Any, name: str) -> int:
    """The labels' place, given an element whose tensors are replaced by their places."""
    if isinstance(places, tuple) and len(places) == 2 and isinstance(places[1], int):
        return places[1]
    if isinstance(places, Mapping) and (keys := {"label", "labels"} & places.keys()):
        return places[max(keys)]
    raise InputError(
        f'{name} mixes labels, so it takes (images, labels), or a dict with "images" and "labels". '
        "Sample weights cannot be mixed; leave them out."
    )

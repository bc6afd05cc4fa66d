"""The `shift` or `nudge` crop and the flip as a layer, so that they run on the device."""

from typing import Any

import keras
from keras import ops

from keras_vac.augment.crops import border


class ShiftAndFlip(keras.layers.Layer):
    """In training, each image draws its own window from within a border, and whether it is mirrored."""

    def __init__(self, crop: str, flip: bool, seed: int) -> None:
        super().__init__(dtype="float32")
        self.crop, self.flip = crop, flip
        self.seeds = keras.random.SeedGenerator(seed)

    def call(self, images: Any, training: bool = False) -> Any:
        if not training:
            return images
        count, height, width, _ = ops.shape(images)
        margin, mode = border(self.crop, height, width)
        tops, lefts = keras.random.randint((2, count, 1), 0, 2 * margin + 1, seed=self.seeds)
        columns = ops.arange(width)
        if self.flip:
            columns = ops.where(
                keras.random.uniform((count, 1), seed=self.seeds) < 0.5,
                width - 1 - columns,
                columns,
            )
        padded = ops.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode)
        rows = ops.take_along_axis(padded, (tops + ops.arange(height))[:, :, None, None], axis=1)
        return ops.take_along_axis(rows, (lefts + columns)[:, None, :, None], axis=2)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

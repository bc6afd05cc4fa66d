"""The `shift` or `nudge` crop and the flip as a layer, so that they run on the device."""

import keras
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.augment.crops import border


class ShiftAndFlip(keras.layers.Layer):
    """In training, each image draws a window from within a border, and whether it is mirrored."""

    def __init__(self, crop: str, flip: bool, seed: int) -> None:
        super().__init__(dtype="float32")
        self.crop = crop
        self.flip = flip
        self.seeds = keras.random.SeedGenerator(seed)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if not training:
            return images
        count, height, width, _ = ops.shape(images)
        margin, mode = border(self.crop, height, width)
        tops, lefts = keras.random.randint((2, count, 1), 0, 2 * margin + 1, seed=self.seeds)
        rows = tops + ops.arange(height)
        columns = lefts + self._column_order(count, width)

        padded = ops.pad(images, ((0, 0), (margin, margin), (margin, margin), (0, 0)), mode)
        strips = ops.take_along_axis(padded, rows[:, :, None, None], axis=1)
        return ops.take_along_axis(strips, columns[:, None, :, None], axis=2)

    def _column_order(self, count: Tensor, width: int) -> Tensor:
        """From left to right, or from right to left for the images that are mirrored."""
        columns = ops.arange(width)
        if not self.flip:
            return columns
        is_mirrored = keras.random.uniform((count, 1), seed=self.seeds) < 0.5
        return ops.where(is_mirrored, width - 1 - columns, columns)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

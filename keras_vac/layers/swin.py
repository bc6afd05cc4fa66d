"""The two layers of the Swin Transformer (Liu et al., 2021)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import check_whole
from keras_vac._utils.types import JsonObject, Tensor
from keras_vac.layers.encoder_block import EncoderBlock
from keras_vac.layers.patch_embedding import from_tiles, to_tiles

# Added to the attention scores of tokens that must not see each other.
_MASKED = -100.0


@keras.saving.register_keras_serializable(package="keras_vac")
class SwinBlock(EncoderBlock):
    """An `EncoderBlock` on (batch, height, width, channels) that attends inside square windows.

    A map that the window does not divide is padded. On a map that is no larger, the window
    shrinks and is not shifted.

    Args:
        window_size: The side of a window.
        shifted: Whether the windows are moved by half their side, as in every second block.
    """

    def __init__(
        self, heads: int, mlp_width: int, window_size: int = 7, shifted: bool = False, **kwargs: Any
    ) -> None:
        check_whole("window_size", window_size)
        super().__init__(heads, mlp_width, **kwargs)
        self.window_size = int(window_size)
        self.shifted = shifted
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: tuple[int, ...]) -> None:
        super().build(input_shape)
        _, height, width, _ = input_shape
        self.window = min(self.window_size, height, width)
        self.shift = 0
        if self.shifted and min(height, width) > self.window_size:
            self.shift = self.window // 2
        # Sized by window_size even where the window shrinks, so that one set of weights serves
        # every image size.
        self.offset_bias = self.add_weight(
            shape=((2 * self.window_size - 1) ** 2, self.heads),
            initializer=keras.initializers.RandomNormal(stddev=0.02),
            name="offset_bias",
        )

    def mix_tokens(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        height, width, channels = shape
        x = ops.reshape(rows, (-1, *shape))
        x = _pad_to_multiple(x, self.window)
        bias = self._relative_position_bias()
        if self.shift:
            x = _rolled(x, -self.shift)
            mask = self._shift_mask(height=x.shape[1], width=x.shape[2])
            bias = bias + ops.cast(mask, bias.dtype)

        windows = to_tiles(x, self.window)
        rows = ops.reshape(windows, (-1, channels))
        rows = self.attend(rows, tokens=self.window**2, bias=bias)
        windows = ops.reshape(rows, (-1, *windows.shape[1:]))
        x = from_tiles(windows, height=x.shape[1], width=x.shape[2])

        if self.shift:
            x = _rolled(x, self.shift)
        x = x[:, :height, :width]
        return ops.reshape(x, (-1, channels))

    def _relative_position_bias(self) -> Tensor:
        """(1, heads, tokens, tokens): for each pair of tokens, their offset's `offset_bias`."""
        coordinates = np.indices((self.window, self.window)).reshape(2, -1)
        offsets = coordinates[:, :, None] - coordinates[:, None, :]
        down, across = offsets + self.window_size - 1  # Counted from the most negative.
        indices = down * (2 * self.window_size - 1) + across
        bias = ops.take(self.offset_bias, indices.astype("int32"), axis=0)
        return ops.transpose(bias, (2, 0, 1))[None]

    def _shift_mask(self, height: int, width: int) -> np.ndarray:
        """(windows, 1, tokens, tokens). It parts tokens that only the roll has made neighbours."""
        down, across = np.indices((height, width))
        came_from_top = down >= height - self.shift
        came_from_left = across >= width - self.shift
        regions = 2 * came_from_top + came_from_left

        regions = regions.reshape(height // self.window, self.window, -1, self.window)
        regions = regions.swapaxes(1, 2).reshape(-1, 1, self.window**2)
        in_same_region = regions[..., :, None] == regions[..., None, :]
        return np.where(in_same_region, 0, _MASKED).astype("float32")

    def get_config(self) -> JsonObject:
        return super().get_config() | {"window_size": self.window_size, "shifted": self.shifted}


@keras.saving.register_keras_serializable(package="keras_vac")
class PatchMerging(keras.layers.Layer):
    """Join each 2×2 group of tokens into one that is twice as wide. An odd side is padded."""

    def __init__(self, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.epsilon = epsilon
        self.input_spec = keras.InputSpec(ndim=4)

    def build(self, input_shape: tuple[int, ...]) -> None:
        channels = input_shape[-1]
        self.norm = keras.layers.LayerNormalization(
            epsilon=self.epsilon, dtype=self.dtype_policy, name="norm"
        )
        self.reduction = keras.layers.Dense(
            2 * channels, use_bias=False, dtype=self.dtype_policy, name="reduction"
        )
        self.norm.build((None, 4 * channels))
        self.reduction.build((None, 4 * channels))

    def call(self, inputs: Tensor) -> Tensor:
        padded = _pad_to_multiple(inputs, 2)
        groups = to_tiles(padded, 2)
        groups = ops.swapaxes(groups, 1, 2)  # Published weights go column by column.
        x = ops.reshape(groups, (-1, 4 * inputs.shape[-1]))
        x = self.norm(x)
        x = self.reduction(x)
        _, height, width, channels = self.compute_output_shape(inputs.shape)
        return ops.reshape(x, (-1, height, width, channels))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        batch, height, width, channels = input_shape
        return batch, (height + 1) // 2, (width + 1) // 2, 2 * channels

    def get_config(self) -> JsonObject:
        return super().get_config() | {"epsilon": self.epsilon}


def _rolled(x: Tensor, shift: int) -> Tensor:
    """`ops.roll` down and across, in operations that LiteRT has."""
    x = ops.concatenate([x[:, -shift:], x[:, :-shift]], axis=1)
    return ops.concatenate([x[:, :, -shift:], x[:, :, :-shift]], axis=2)


def _pad_to_multiple(x: Tensor, size: int) -> Tensor:
    below = -x.shape[1] % size
    right = -x.shape[2] % size
    if below == 0 and right == 0:
        return x
    return ops.pad(x, ((0, 0), (0, below), (0, right), (0, 0)))

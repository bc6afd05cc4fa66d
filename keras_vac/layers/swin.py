"""The two layers of the Swin Transformer (Liu et al., 2021)."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import check_whole
from keras_vac.layers.encoder_block import EncoderBlock
from keras_vac.layers.patch_embedding import Tensor, from_tiles, to_tiles

_MASKED = -100.0


@keras.saving.register_keras_serializable(package="keras_vac")
class SwinBlock(EncoderBlock):
    """An `EncoderBlock` on (batch, height, width, channels) that attends inside square windows.

    A map that the window does not divide is padded. On a map that is no larger, the window shrinks and is not shifted.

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
        self.shift = (
            self.window // 2 if self.shifted and min(height, width) > self.window_size else 0
        )
        # Sized by window_size even where the window shrinks, so that one set of weights serves every image size.
        self.offset_bias = self.add_weight(
            shape=((2 * self.window_size - 1) ** 2, self.heads),
            initializer=keras.initializers.RandomNormal(stddev=0.02),
            name="offset_bias",
        )

    def mix_tokens(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        height, width, channels = shape
        x = _pad_to_multiple(ops.reshape(rows, (-1, *shape)), self.window)
        bias = ops.transpose(ops.take(self.offset_bias, self._offset_indices(), axis=0), (2, 0, 1))[
            None
        ]
        if self.shift:
            x = ops.roll(x, (-self.shift, -self.shift), axis=(1, 2))
            bias = bias + ops.cast(self._seam_mask(*x.shape[1:3]), bias.dtype)
        windows = to_tiles(x, self.window)
        mixed = self.attend(ops.reshape(windows, (-1, channels)), self.window**2, bias)
        x = from_tiles(ops.reshape(mixed, (-1, *windows.shape[1:])))
        if self.shift:
            x = ops.roll(x, (self.shift, self.shift), axis=(1, 2))
        return ops.reshape(x[:, :height, :width], (-1, channels))

    def _offset_indices(self) -> np.ndarray:
        """For each pair of places in a window, the row of `offset_bias` that holds their offset."""
        places = np.indices((self.window, self.window)).reshape(2, -1)
        down, across = places[:, :, None] - places[:, None, :] + self.window_size - 1
        return (down * (2 * self.window_size - 1) + across).astype("int32")

    def _seam_mask(self, height: int, width: int) -> np.ndarray:
        """(windows, 1, tokens, tokens), keeping apart the tokens that only the roll has made neighbours."""
        down, across = np.indices((height, width))
        piece = 2 * (down >= height - self.shift) + (across >= width - self.shift)
        piece = piece.reshape(height // self.window, self.window, -1, self.window).swapaxes(1, 2)
        piece = piece.reshape(-1, 1, self.window**2)
        return np.where(piece[..., :, None] == piece[..., None, :], 0, _MASKED).astype("float32")

    def get_config(self) -> dict[str, Any]:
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
        groups = ops.swapaxes(
            to_tiles(_pad_to_multiple(inputs, 2), 2), 3, 4
        )  # published weights go column by column
        x = self.reduction(self.norm(ops.reshape(groups, (-1, 4 * inputs.shape[-1]))))
        return ops.reshape(x, (-1, *self.compute_output_shape(inputs.shape)[1:]))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        batch, height, width, channels = input_shape
        return batch, (height + 1) // 2, (width + 1) // 2, 2 * channels

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"epsilon": self.epsilon}


def _pad_to_multiple(x: Tensor, size: int) -> Tensor:
    below, right = -x.shape[1] % size, -x.shape[2] % size
    return ops.pad(x, ((0, 0), (0, below), (0, right), (0, 0))) if below or right else x

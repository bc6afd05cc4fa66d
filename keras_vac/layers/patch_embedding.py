"""A vision transformer's first layer, with a slot for PreLayerNorm, and the tiling of images."""

from typing import Any

import keras
from keras import ops

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.types import JsonObject, Tensor

# From the fewest norms to the most.
PATCH_NORMS = ("none", "pre", "dual")


def check_patches_fit(height: int, width: int, patch_size: int) -> None:
    check_whole("patch_size", patch_size)
    if height % patch_size or width % patch_size:
        nearest_height = _nearest_multiple(height, patch_size)
        nearest_width = _nearest_multiple(width, patch_size)
        raise InputError(
            f"The patch size {patch_size} does not divide the image size {height}×{width}. "
            f"Use an image size that it divides, such as {nearest_height}×{nearest_width}."
        )


def _nearest_multiple(side: int, patch_size: int) -> int:
    patches = max(round(side / patch_size), 1)
    return patches * patch_size


def to_tiles(x: Tensor, size: int) -> Tensor:
    """(batch, height, width, channels) to (tiles, size, size, channels), in reading order.

    No step has more than four axes, where a phone's GPU stops.
    """
    _, _, width, channels = x.shape
    x = ops.reshape(x, (-1, size, width // size, size * channels))
    x = ops.transpose(x, (0, 2, 1, 3))
    return ops.reshape(x, (-1, size, size, channels))


def from_tiles(tiles: Tensor, height: int, width: int) -> Tensor:
    """The inverse of `to_tiles`."""
    _, size, _, channels = tiles.shape
    x = ops.reshape(tiles, (-1, width // size, size, size * channels))
    x = ops.transpose(x, (0, 2, 1, 3))
    return ops.reshape(x, (-1, height, width, channels))


@keras.saving.register_keras_serializable(package="keras_vac")
class PatchEmbedding(keras.layers.Layer):
    """Turn (batch, height, width, channels) images into (batch, tokens, width) tokens that know
    their position.

    Args:
        width: The length of a token.
        patch_size: The side of a patch. It must divide the height and the width of the images.
        patch_norm: "none"; "pre", which normalises the projected patches (PreLayerNorm); or "dual",
            which normalises their pixels too.
        class_token: Whether a learned token goes first. It joins after the norms, and has its own
            position.
        epsilon: Of the norms. "dual" ignores a change of contrast only while a patch's variance is
            well above it.
    """

    def __init__(
        self,
        width: int,
        patch_size: int,
        patch_norm: str = "none",
        class_token: bool = True,
        epsilon: float = 1e-6,
        **kwargs: Any,
    ) -> None:
        check_whole("width", width)
        check_whole("patch_size", patch_size)
        check_name("patch_norm", patch_norm, PATCH_NORMS)
        super().__init__(**kwargs)
        # A faint patch must reach the first norm before half precision rounds it flat.
        self.autocast = False
        self.width = int(width)
        self.patch_size = int(patch_size)
        self.patch_norm = patch_norm
        self.class_token = class_token
        self.epsilon = epsilon

        self.pixel_norm = self._make_norm("pixel_norm") if patch_norm == "dual" else None
        self.projection = keras.layers.Dense(
            self.width,
            kernel_initializer=keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform"),
            dtype=self.dtype_policy,
            name="projection",
        )
        self.token_norm = self._make_norm("token_norm") if patch_norm != "none" else None

    def _make_norm(self, name: str) -> keras.layers.LayerNormalization:
        return keras.layers.LayerNormalization(
            epsilon=self.epsilon, dtype=self.dtype_policy, name=name
        )

    def build(self, input_shape: tuple[int, ...]) -> None:
        if len(input_shape) != 4 or None in input_shape[1:]:
            raise InputError(
                f"PatchEmbedding needs images of one known size, but got the shape {input_shape}."
            )
        _, height, width, channels = input_shape
        check_patches_fit(height, width, self.patch_size)
        self.input_spec = keras.InputSpec(shape=(None, height, width, channels))
        self.grid = (height // self.patch_size, width // self.patch_size)
        self.patch_length = self.patch_size**2 * channels
        if self.pixel_norm is not None:
            if self.patch_length == 1:
                raise InputError(
                    'patch_norm="dual" would erase patches of one grey pixel. '
                    "Use a larger patch_size."
                )
            self.pixel_norm.build((None, self.patch_length))
        self.projection.build((None, self.patch_length))
        if self.token_norm is not None:
            self.token_norm.build((None, self.width))
        if self.class_token:
            self.token = self.add_weight(shape=(1, self.width), initializer="zeros", name="token")
        self.position = self.add_weight(
            shape=self.compute_output_shape(input_shape)[1:],
            initializer=keras.initializers.RandomNormal(stddev=0.02),
            name="position",
        )

    def patches(self, images: Tensor) -> Tensor:
        """One row for each patch of each image, in reading order.

        The channels of a pixel lie side by side.
        """
        images = ops.cast(images, self.variable_dtype)
        tiles = to_tiles(images, self.patch_size)
        return ops.reshape(tiles, (-1, self.patch_length))

    def embed(self, patches: Tensor) -> Tensor:
        """The tokens of `patches`, before the position embedding is added."""
        x = patches
        if self.pixel_norm is not None:
            x = self.pixel_norm(x)
        x = self.projection(x)
        if self.token_norm is not None:
            x = self.token_norm(x)
        return x

    def call(self, images: Tensor) -> Tensor:
        rows, columns = self.grid
        tokens = self.embed(self.patches(images))
        tokens = ops.reshape(tokens, (-1, rows * columns, self.width))
        if self.class_token:
            # Adding to zeros repeats it for each image.
            class_tokens = ops.zeros_like(tokens[:, :1]) + ops.cast(self.token, tokens.dtype)
            tokens = ops.concatenate([class_tokens, tokens], axis=1)
        return tokens + ops.cast(self.position, tokens.dtype)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        batch, height, width, _ = input_shape
        tokens = (height // self.patch_size) * (width // self.patch_size)
        if self.class_token:
            tokens += 1
        return batch, tokens, self.width

    def get_config(self) -> JsonObject:
        return super().get_config() | {
            "width": self.width,
            "patch_size": self.patch_size,
            "patch_norm": self.patch_norm,
            "class_token": self.class_token,
            "epsilon": self.epsilon,
        }

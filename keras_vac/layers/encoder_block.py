"""The transformer's repeated block."""

from typing import Any

import keras
from keras import ops

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.types import Tensor


@keras.saving.register_keras_serializable(package="keras_vac")
class EncoderBlock(keras.layers.Layer):
    """x + attention(LN(x)), then x + MLP(LN(x)), on (batch, tokens, width).

    Args:
        heads: The number of attention heads. It must divide the width.
        mlp_width: The width of the MLP's hidden layer.
        dropout: The share of each branch's output that is dropped in training.
        epsilon: Of the two norms.
        layer_scale: Whether each branch ends in a learned factor for each channel, as in DINOv2.
    """

    def __init__(
        self,
        heads: int,
        mlp_width: int,
        dropout: float = 0.0,
        epsilon: float = 1e-6,
        *,
        layer_scale: bool = False,
        **kwargs: Any,
    ) -> None:
        check_whole("heads", heads)
        check_whole("mlp_width", mlp_width)
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {dropout!r}.")
        super().__init__(**kwargs)
        self.heads = int(heads)
        self.mlp_width = int(mlp_width)
        self.dropout = dropout
        self.epsilon = epsilon
        self.layer_scale = layer_scale
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        if None in input_shape[1:]:
            raise InputError(
                f"{type(self).__name__} needs inputs of one known size, but got the shape {input_shape}."
            )
        if width % self.heads:
            raise InputError(
                f"{self.heads} heads do not divide tokens of width {width}. Choose a number that does."
            )

        def built(layer_type: type, inputs: int, **arguments: Any) -> keras.Layer:
            layer = layer_type(dtype=self.dtype_policy, **arguments)
            layer.build((None, inputs))
            return layer

        self.attention_norm = built(
            keras.layers.LayerNormalization, width, epsilon=self.epsilon, name="attention_norm"
        )
        self.qkv = built(keras.layers.Dense, width, units=3 * width, name="qkv")
        self.attention_out = built(keras.layers.Dense, width, units=width, name="attention_out")
        self.mlp_norm = built(
            keras.layers.LayerNormalization, width, epsilon=self.epsilon, name="mlp_norm"
        )
        self.mlp_in = built(
            keras.layers.Dense, width, units=self.mlp_width, activation="gelu", name="mlp_in"
        )
        self.mlp_out = built(keras.layers.Dense, self.mlp_width, units=width, name="mlp_out")
        self.drop = built(keras.layers.Dropout, width, rate=self.dropout, name="drop")
        if self.layer_scale:
            self.attention_scale = self.add_weight(
                shape=(width,), initializer="ones", name="attention_scale"
            )
            self.mlp_scale = self.add_weight(shape=(width,), initializer="ones", name="mlp_scale")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        # One row for each token: on a batch of matrices, TensorFlow would form a kernel gradient for every image.
        shape = tuple(inputs.shape[1:])
        x = ops.reshape(inputs, (-1, shape[-1]))
        mixed = self.mix_tokens(self.attention_norm(x), shape)
        x = x + self.drop(
            mixed * self.attention_scale if self.layer_scale else mixed, training=training
        )
        hidden = self.mlp_out(self.mlp_in(self.mlp_norm(x)))
        x = x + self.drop(
            hidden * self.mlp_scale if self.layer_scale else hidden, training=training
        )
        return ops.reshape(x, (-1, *shape))

    def mix_tokens(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        """The attention branch, on the rows of inputs that each had `shape`."""
        return self.attend(rows, shape[0])

    def attend(self, rows: Tensor, tokens: int, bias: Tensor | None = None) -> Tensor:
        """Self-attention inside each run of `tokens` rows. `bias`, (n, heads, tokens, tokens), repeats every n runs."""
        width = rows.shape[-1]
        head_width = width // self.heads
        qkv = ops.reshape(self.qkv(rows), (-1, tokens, 3, self.heads, head_width))
        query, key, value = ops.unstack(ops.transpose(qkv, (2, 0, 3, 1, 4)))
        scores = ops.matmul(query * head_width**-0.5, ops.swapaxes(key, -1, -2))
        if bias is not None:
            scores = ops.reshape(
                ops.reshape(scores, (-1, *bias.shape)) + bias, (-1, self.heads, tokens, tokens)
            )
        mixed = ops.matmul(ops.softmax(scores), value)
        return self.attention_out(ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, width)))

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        arguments = (
            "heads",
            "mlp_width",
            "dropout",
            "epsilon",
            *["layer_scale"] * self.layer_scale,
        )
        return super().get_config() | {name: getattr(self, name) for name in arguments}

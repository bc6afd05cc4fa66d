"""The transformer's repeated block."""

from typing import Any

import keras
from keras import ops

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.types import JsonObject, Tensor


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
                f"{type(self).__name__} needs inputs of one known size, "
                f"but got the shape {input_shape}."
            )
        if width % self.heads:
            raise InputError(
                f"{self.heads} heads do not divide tokens of width {width}. "
                "Choose a number that does."
            )
        self.attention_norm = self._make_norm("attention_norm", width)
        self.qkv = self._make_dense("qkv", width, 3 * width)
        self.attention_out = self._make_dense("attention_out", width, width)
        self.mlp_norm = self._make_norm("mlp_norm", width)
        self.mlp_in = self._make_dense("mlp_in", width, self.mlp_width, activation="gelu")
        self.mlp_out = self._make_dense("mlp_out", self.mlp_width, width)
        self.drop = keras.layers.Dropout(self.dropout, dtype=self.dtype_policy, name="drop")
        self.drop.build((None, width))
        if self.layer_scale:
            self.attention_scale = self.add_weight(
                shape=(width,), initializer="ones", name="attention_scale"
            )
            self.mlp_scale = self.add_weight(shape=(width,), initializer="ones", name="mlp_scale")

    def _make_norm(self, name: str, width: int) -> keras.layers.LayerNormalization:
        norm = keras.layers.LayerNormalization(
            epsilon=self.epsilon, dtype=self.dtype_policy, name=name
        )
        norm.build((None, width))
        return norm

    def _make_dense(
        self, name: str, input_width: int, units: int, activation: str | None = None
    ) -> keras.layers.Dense:
        dense = keras.layers.Dense(units, activation, dtype=self.dtype_policy, name=name)
        dense.build((None, input_width))
        return dense

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        # One row for each token. On a batch of matrices, TensorFlow would form a kernel gradient
        # for every image.
        shape = tuple(inputs.shape[1:])
        x = ops.reshape(inputs, (-1, shape[-1]))

        branch = self.attention_norm(x)
        branch = self.mix_tokens(branch, shape)
        if self.layer_scale:
            branch = branch * self.attention_scale
        x = x + self.drop(branch, training=training)

        branch = self.mlp_norm(x)
        branch = self.mlp_in(branch)
        branch = self.mlp_out(branch)
        if self.layer_scale:
            branch = branch * self.mlp_scale
        x = x + self.drop(branch, training=training)
        return ops.reshape(x, (-1, *shape))

    def mix_tokens(self, rows: Tensor, shape: tuple[int, ...]) -> Tensor:
        """The attention branch, on the rows of inputs that each had `shape`."""
        return self.attend(rows, tokens=shape[0])

    def attend(self, rows: Tensor, tokens: int, bias: Tensor | None = None) -> Tensor:
        """Self-attention inside each run of `tokens` rows.

        `bias` is (n, heads, tokens, tokens), and repeats every n runs.
        """
        width = rows.shape[-1]
        head_width = width // self.heads
        qkv = self.qkv(rows)
        qkv = ops.reshape(qkv, (-1, tokens, 3 * self.heads, head_width))
        qkv = ops.transpose(qkv, (0, 2, 1, 3))
        query, key, value = ops.split(qkv, 3, axis=1)  # Each is (runs, heads, tokens, head_width).

        query = query * head_width**-0.5
        scores = ops.matmul(query, ops.swapaxes(key, -1, -2))
        if bias is not None:
            planes = (bias.shape[0] * self.heads, tokens, tokens)
            scores = ops.reshape(scores, (-1, *planes)) + ops.reshape(bias, (1, *planes))
            scores = ops.reshape(scores, (-1, self.heads, tokens, tokens))

        attended = ops.matmul(ops.softmax(scores), value)
        attended = ops.transpose(attended, (0, 2, 1, 3))
        attended = ops.reshape(attended, (-1, width))
        return self.attention_out(attended)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def get_config(self) -> JsonObject:
        config = super().get_config() | {
            "heads": self.heads,
            "mlp_width": self.mlp_width,
            "dropout": self.dropout,
            "epsilon": self.epsilon,
        }
        if self.layer_scale:
            config["layer_scale"] = self.layer_scale
        return config

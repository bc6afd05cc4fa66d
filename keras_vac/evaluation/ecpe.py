"""ECPE, the effective contribution of the position embedding (Kim et al., 2023)."""

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac.errors import InputError, check_whole
from keras_vac.layers import PatchEmbedding
from keras_vac.models.anatomy import all_layers, patch_embedding
from keras_vac.models.probe import image_batch, run_until, to_numpy


def ecpe(model: keras.Model, images: ArrayLike, batch_size: int = 64) -> np.ndarray:
    """How much a ViT's first block can see of position: one value for each image. The paper reports their sum.

    With z = LN(tokens + E) the first block's normalised input, it is the sum of ReLU(∂ sum(z) / ∂E). It is exactly 0
    while that norm's scale is the same in every channel, as it is before training.

    Args:
        model: Any Keras model in which a `PatchEmbedding` feeds an `EncoderBlock` or a `LayerNormalization`.
        images: A batch as the model takes it, which for ours is 0-255; or one image.
        batch_size: How many images are embedded at once. The result does not depend on it.
    """
    embedding = patch_embedding(model, "ECPE")
    check_whole("batch_size", batch_size)
    images = image_batch(model, images)
    values = []
    for start in range(0, len(images), batch_size):
        norm, tokens = _first_norm_and_tokens(model, embedding, images[start : start + batch_size])
        # E is added to the tokens, so the gradient for E is the gradient for one image's tokens.
        values.append(np.maximum(_gradient_of_sum(norm, tokens), 0).sum(axis=(1, 2)))
    return np.concatenate(values)


def _first_norm_and_tokens(
    model: keras.Model, embedding: PatchEmbedding, images: np.ndarray
) -> tuple[keras.layers.LayerNormalization, np.ndarray]:
    _, pixels = run_until(model, [embedding], images)
    tokens = to_numpy(embedding(pixels))
    norms = [layer for layer in all_layers(model) if isinstance(layer, keras.layers.LayerNormalization)]
    norm, norm_input = run_until(model, norms, images, after=embedding)
    if (
        norm is None
        or [axis % len(norm_input.shape) for axis in np.ravel(norm.axis)] != [len(norm_input.shape) - 1]
        or not np.array_equal(to_numpy(norm_input).ravel(), tokens.ravel(), equal_nan=True)
    ):
        raise InputError(
            f"ECPE is defined on the norm that follows the position embedding, and {model.name} has none there. "
            "Let the PatchEmbedding feed an EncoderBlock or a LayerNormalization, with at most Dropout between them."
        )
    return norm, tokens


def _gradient_of_sum(norm: keras.layers.LayerNormalization, tokens: np.ndarray) -> np.ndarray:
    """∂ sum(norm(tokens)) / ∂ tokens, in closed form, so that no backend's autodiff is needed."""
    scale = to_numpy(norm.gamma) if norm.scale else np.ones(tokens.shape[-1])
    scale = scale - scale.mean()
    deviation = np.sqrt(tokens.var(axis=-1, keepdims=True) + norm.epsilon)
    unit = (tokens - tokens.mean(axis=-1, keepdims=True)) / deviation
    return (scale - unit * (scale * unit).mean(axis=-1, keepdims=True)) / deviation

"""ECPE, the effective contribution of the position embedding (Kim et al., 2023), and its curve against contrast."""

from dataclasses import replace

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.progress import progress
from keras_vac.corruptions.sweeps import SWEEPS, contrast
from keras_vac.evaluation.scoring import Trial
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.layers import PatchEmbedding
from keras_vac.models.inspection import (
    all_layers,
    image_batch,
    patch_embedding,
    run_until,
    to_numpy,
)
from keras_vac.results.schema import Ecpe
from keras_vac.results.statistics import Z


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
    norms = [
        layer for layer in all_layers(model) if isinstance(layer, keras.layers.LayerNormalization)
    ]
    norm, norm_input = run_until(model, norms, images, after=embedding)
    if (
        norm is None
        or [axis % len(norm_input.shape) for axis in np.ravel(norm.axis)]
        != [len(norm_input.shape) - 1]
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


_MOST_IMAGES = 256


class EcpeSuite(Suite):
    key = "ecpe"

    def check(self, trials: Trials) -> None:
        self._inside, reasons = {}, []
        for name, trial in trials.items():
            opened = trial.opened
            if opened.run and not opened.model.keras_model:
                opened = open_model(
                    replace(opened.classifier, model=opened.source), prefer_keras=True
                )
            try:
                _measure(opened, trial.framed([0, 0]))
                self._inside[name] = opened
            except InputError as error:
                trial.hints.append(str(error))
                reasons.append(error)
        if not self._inside:
            raise reasons[0]

    def block(self, trial: Trial) -> Ecpe | None:
        if trial.name not in self._inside:
            return None
        sample, factors, rows = (
            trial.images.limited(_MOST_IMAGES, trial.seed),
            SWEEPS["contrast"].strengths,
            [],
        )
        images = np.stack([trial.framing(sample.picture(index)) for index in range(len(sample))])
        with progress("ECPE", len(factors)) as advance:
            for factor in factors:
                rows.append(_measure(self._inside[trial.name], contrast(images, factor)))
                advance(1)
        means = np.array(rows, np.float64).mean(axis=1)
        margins = Z * np.std(rows, axis=1) / np.sqrt(max(len(images) - 1, 1))
        intervals = np.stack([means - margins, means + margins], axis=1).tolist()
        return {
            "factors": list(factors),
            "values": means.tolist(),
            "intervals": intervals,
            "images": len(images),
        }


def _measure(opened: OpenModel, images: np.ndarray) -> np.ndarray:
    return ecpe(opened.model.keras_model or opened.model, opened.prepare(images.astype(np.float32)))

"""ECPE, the effective contribution of the position embedding (Kim et al., 2023).

The suite gives its curve against contrast.
"""

from dataclasses import replace

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images, Tensor
from keras_vac.corruptions.sweeps import SWEEPS, contrast
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial, Trials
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

_MOST_IMAGES = 256


def ecpe(model: keras.Model, images: ArrayLike, batch_size: int = 64) -> np.ndarray:
    """How much a ViT's first block can see of position: one value for each image. The paper reports
    their sum.

    With z = LN(tokens + E) the first block's normalised input, it is the sum of
    ReLU(∂ sum(z) / ∂E). It is exactly 0 while that norm's scale is the same in every channel, as it
    is before training.

    Args:
        model: Any Keras model in which a `PatchEmbedding` feeds an `EncoderBlock` or a
            `LayerNormalization`.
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
        gradients = _gradient_of_sum(norm, tokens)
        values.append(np.maximum(gradients, 0).sum(axis=(1, 2)))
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
    if norm is None or not _normalises_each_token(norm, norm_input, tokens):
        raise InputError(
            "ECPE is defined on the norm that follows the position embedding, and "
            f"{model.name} has none there. Let the PatchEmbedding feed an EncoderBlock or a "
            "LayerNormalization, with at most Dropout between them."
        )
    return norm, tokens


def _normalises_each_token(
    norm: keras.layers.LayerNormalization, norm_input: Tensor, tokens: np.ndarray
) -> bool:
    """Whether the norm gets the tokens unchanged, and acts on their last axis alone."""
    rank = len(norm_input.shape)
    axes = [axis % rank for axis in np.ravel(norm.axis)]
    if axes != [rank - 1]:
        return False
    return np.array_equal(to_numpy(norm_input).ravel(), tokens.ravel(), equal_nan=True)


def _gradient_of_sum(norm: keras.layers.LayerNormalization, tokens: np.ndarray) -> np.ndarray:
    """∂ sum(norm(tokens)) / ∂ tokens, in closed form, so that no backend's autodiff is needed."""
    scale = to_numpy(norm.gamma) if norm.scale else np.ones(tokens.shape[-1])
    centred_scale = scale - scale.mean()
    deviation = np.sqrt(tokens.var(axis=-1, keepdims=True) + norm.epsilon)
    normalised = (tokens - tokens.mean(axis=-1, keepdims=True)) / deviation
    projection = (centred_scale * normalised).mean(axis=-1, keepdims=True)
    return (centred_scale - normalised * projection) / deviation


class EcpeSuite(Suite):
    """A model that has no ECPE gets a hint instead. If none has, the suite is refused."""

    key = "ecpe"

    def __init__(self) -> None:
        self._measurable: dict[str, OpenModel] = {}

    def check(self, trials: Trials) -> None:
        refusals = []
        for name, trial in trials.items():
            opened = _with_keras_model(trial.opened)
            try:
                _measure(opened, trial.framed([0, 0]))
            except InputError as error:
                trial.hints.append(str(error))
                refusals.append(error)
            else:
                self._measurable[name] = opened
        if not self._measurable:
            raise refusals[0]

    def block(self, trial: Trial) -> Ecpe | None:
        if trial.name not in self._measurable:
            return None
        opened = self._measurable[trial.name]
        sample = trial.images.limited(_MOST_IMAGES, trial.seed)
        images = np.stack([trial.framing(sample.picture(index)) for index in range(len(sample))])
        factors = SWEEPS["contrast"].strengths

        values = []
        with progress("ECPE", len(factors)) as advance:
            for factor in factors:
                values.append(_measure(opened, contrast(images, factor)))
                advance(1)

        means = np.array(values, np.float64).mean(axis=1)
        degrees_of_freedom = max(len(images) - 1, 1)
        margins = Z * np.std(values, axis=1) / np.sqrt(degrees_of_freedom)
        intervals = np.stack([means - margins, means + margins], axis=1)
        return {
            "factors": list(factors),
            "values": means.tolist(),
            "intervals": intervals.tolist(),
            "images": len(images),
        }


def _with_keras_model(opened: OpenModel) -> OpenModel:
    """A run is scored by its SavedModel, and only its Keras model can be looked into."""
    if opened.run and not opened.model.keras_model:
        classifier = replace(opened.classifier, model=opened.source)
        return open_model(classifier, prefer_keras=True)
    return opened


def _measure(opened: OpenModel, images: Images) -> np.ndarray:
    # Any other format is passed as it is, so that `ecpe` can name it in its refusal.
    model = opened.model.keras_model or opened.model
    return ecpe(model, opened.prepare(images.astype(np.float32)))

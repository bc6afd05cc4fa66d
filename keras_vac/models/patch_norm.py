"""Adding PreLayerNorm to a ViT that was trained without it."""

import warnings
from functools import partial

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_name
from keras_vac.layers.patch_embedding import PATCH_NORMS, PatchEmbedding
from keras_vac.models.inspection import image_batch, patch_embedding, run_until, to_numpy

_PATCHES_TO_FIT = 16_384  # ample for two numbers a channel, and it bounds the memory


def insert_patch_norm(
    model: keras.Model, patch_norm: str = "pre", images: ArrayLike | None = None
) -> keras.Model:
    """An uncompiled copy of a trained ViT with the norms of `patch_norm` added to its `PatchEmbedding`.

    Each new norm's scale and offset are fitted so that the blocks see nearly the tokens they were trained on.
    That makes a start for fine-tuning and no more: until it is fine-tuned, the copy can be worse under contrast.

    Args:
        model: A Functional or Sequential model. It is left as it is.
        patch_norm: "pre" or "dual".
        images: Some dozens of training images, as the model takes them. Without them the fit needs only the weights:
            it uses generated textures, in 0-255.
    """
    check_name("patch_norm", patch_norm, PATCH_NORMS)
    old = patch_embedding(model, "patch_norm")
    if PATCH_NORMS.index(patch_norm) <= PATCH_NORMS.index(old.patch_norm):
        raise InputError(
            f"{model.name} has patch_norm={old.patch_norm!r}, so {patch_norm!r} adds no norm. "
            'A norm can only be added: from "none" to "pre" or "dual", or from "pre" to "dual".'
        )
    samples = None if images is None else image_batch(model, images)
    copy, new = _copy_with_norms(model, old, patch_norm)
    patches = _sample_patches(
        model, old, _textures(*model.input_shape[1:]) if samples is None else samples
    )

    if new.pixel_norm is not None:
        _fit(new.pixel_norm, patches, patches)
    projected = new.projection(patches if new.pixel_norm is None else new.pixel_norm(patches))
    _fit(new.token_norm, to_numpy(projected), to_numpy(old.embed(patches)))
    warnings.warn(
        f"patch_norm={patch_norm!r} was inserted into a trained model. It does not help until the model is fine-tuned: "
        "before that, raised contrast can cost more accuracy than it did without the norm.",
        stacklevel=2,
    )
    return copy


def _copy_with_norms(
    model: keras.Model, old: PatchEmbedding, patch_norm: str
) -> tuple[keras.Model, PatchEmbedding]:
    copies: dict[keras.Operation, keras.Operation] = {}

    def clone(layer: keras.Operation) -> keras.Operation:
        changes = {"patch_norm": patch_norm} if layer is old else {}
        copies[layer] = type(layer).from_config(layer.get_config() | changes)
        return copies[layer]

    if isinstance(model, keras.Sequential | keras.Function) and model.built:
        copy = keras.models.clone_model(model, clone_function=clone, recursive=True)
    if old not in copies:
        raise InputError(
            f"The PatchEmbedding of {model.name} cannot be swapped: it must be a layer of a built Functional or "
            "Sequential model, not part of a subclassed model or of another layer."
        )
    new = copies.pop(old)
    for layer, twin in copies.items():
        if isinstance(layer, keras.Layer):
            twin.set_weights(layer.get_weights())
    new.projection.set_weights(old.projection.get_weights())
    new.position.assign(old.position)
    if old.class_token:
        new.token.assign(old.token)
    return copy, new


def _sample_patches(
    model: keras.Model, embedding: PatchEmbedding, images: np.ndarray
) -> np.ndarray:
    needed = -(-_PATCHES_TO_FIT // (embedding.grid[0] * embedding.grid[1]))
    images = images[
        np.random.default_rng(0).permutation(len(images))[:needed]
    ]  # they may be sorted by class
    if not np.isfinite(images).all() or np.ptp(images, axis=(1, 2)).max() == 0:
        raise InputError(
            "images must be finite and not all flat. Pass some training images, or leave them out."
        )
    inputs = (
        run_until(model, [embedding], images[start : start + 16])[1]
        for start in range(0, len(images), 16)
    )
    return np.concatenate(
        [keras.ops.convert_to_numpy(embedding.patches(batch)) for batch in inputs]
    )


def _fit(norm: keras.layers.LayerNormalization, inputs: np.ndarray, targets: np.ndarray) -> None:
    """Set each channel's scale and offset by least squares, so that norm(inputs) comes nearest to `targets`.

    A patch counts by its variance. Most patches are nearly flat, and would pull the scale down for the few
    that show the object.
    """
    unit = (inputs - inputs.mean(axis=1, keepdims=True)) / np.sqrt(
        inputs.var(axis=1, keepdims=True) + norm.epsilon
    )
    mean = partial(np.average, axis=0, weights=targets.var(axis=1) + 1e-12)
    centred = unit - mean(unit)
    scale = mean(centred * targets) / (mean(centred**2) + 1e-8)
    norm.gamma.assign(scale)
    norm.beta.assign(mean(targets) - scale * mean(unit))


def _textures(height: int, width: int, channels: int, count: int = 32) -> np.ndarray:
    """Noise like photographs: mostly grey, weaker at higher frequencies, and of very uneven contrast."""
    random = np.random.default_rng(0)
    noise = random.normal(size=(count, 1, height, width)) + 0.3 * random.normal(
        size=(count, channels, height, width)
    )
    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = 1 / max(height, width)
    textures = np.fft.irfft2(np.fft.rfft2(noise) / frequency**1.3, s=(height, width))
    deviations = np.geomspace(15, 180, count).reshape(-1, 1, 1, 1)
    return np.clip(115 + deviations * textures / textures.std(), 0, 255).transpose(0, 2, 3, 1)

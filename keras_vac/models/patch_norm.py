"""Adding PreLayerNorm to a ViT that was trained without it."""

import math
import warnings

import keras
import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.types import Images
from keras_vac.layers.patch_embedding import PATCH_NORMS, PatchEmbedding
from keras_vac.models.inspection import image_batch, patch_embedding, run_until, to_numpy

_PATCHES_TO_FIT = 16_384  # Ample for two numbers a channel, and it bounds the memory.
_BATCH_SIZE = 16


def insert_patch_norm(
    model: keras.Model, patch_norm: str = "pre", images: ArrayLike | None = None
) -> keras.Model:
    """An uncompiled copy of a trained ViT with the norms of `patch_norm` added to its
    `PatchEmbedding`.

    Each new norm's scale and offset are fitted so that the blocks see nearly the tokens they were
    trained on. That makes a start for fine-tuning and no more: until it is fine-tuned, the copy can
    be worse under contrast.

    Args:
        model: A Functional or Sequential model. It is left as it is.
        patch_norm: "pre" or "dual".
        images: Some dozens of training images, as the model takes them. Without them the fit needs
            only the weights: it uses generated textures, in 0-255.
    """
    check_name("patch_norm", patch_norm, PATCH_NORMS)
    old = patch_embedding(model, "patch_norm")
    if PATCH_NORMS.index(patch_norm) <= PATCH_NORMS.index(old.patch_norm):
        raise InputError(
            f"{model.name} has patch_norm={old.patch_norm!r}, so {patch_norm!r} adds no norm. "
            'A norm can only be added: from "none" to "pre" or "dual", or from "pre" to "dual".'
        )
    samples = None
    if images is not None:
        samples = image_batch(model, images)
    copy, new = _copy_with_norms(model, old, patch_norm)
    if samples is None:
        samples = _textures(*model.input_shape[1:])
    patches = _sample_patches(model, old, samples)
    _fit_norms(new, old, patches)
    warnings.warn(
        f"patch_norm={patch_norm!r} was inserted into a trained model. "
        "It does not help until the model is fine-tuned: "
        "before that, raised contrast can cost more accuracy than it did without the norm.",
        stacklevel=2,
    )
    return copy


def _copy_with_norms(
    model: keras.Model, old: PatchEmbedding, patch_norm: str
) -> tuple[keras.Model, PatchEmbedding]:
    """The copy, and its embedding. It has all of the model's weights but those of `old`'s norms."""
    clones: dict[keras.Operation, keras.Operation] = {}

    def clone(layer: keras.Operation) -> keras.Operation:
        config = layer.get_config()
        if layer is old:
            config = config | {"patch_norm": patch_norm}
        clones[layer] = type(layer).from_config(config)
        return clones[layer]

    if isinstance(model, keras.Sequential | keras.Function) and model.built:
        copy = keras.models.clone_model(model, clone_function=clone, recursive=True)
    if old not in clones:
        raise InputError(
            f"The PatchEmbedding of {model.name} cannot be swapped: it must be a layer of a built "
            "Functional or Sequential model, not part of a subclassed model or of another layer."
        )
    new = clones.pop(old)
    for layer, cloned in clones.items():
        if isinstance(layer, keras.Layer):
            cloned.set_weights(layer.get_weights())
    new.projection.set_weights(old.projection.get_weights())
    new.position.assign(old.position)
    if old.class_token:
        new.token.assign(old.token)
    return copy, new


def _sample_patches(model: keras.Model, embedding: PatchEmbedding, images: Images) -> np.ndarray:
    """The patches that `embedding` is given for some of the images, one in each row."""
    rows, columns = embedding.grid
    image_count = math.ceil(_PATCHES_TO_FIT / (rows * columns))
    order = np.random.default_rng(0).permutation(len(images))  # They may be sorted by class.
    images = images[order[:image_count]]
    if not np.isfinite(images).all() or np.ptp(images, axis=(1, 2)).max() == 0:
        raise InputError(
            "images must be finite and not all flat. Pass some training images, or leave them out."
        )
    patches = []
    for start in range(0, len(images), _BATCH_SIZE):
        _, inputs = run_until(model, [embedding], images[start : start + _BATCH_SIZE])
        patches.append(keras.ops.convert_to_numpy(embedding.patches(inputs)))
    return np.concatenate(patches)


def _fit_norms(new: PatchEmbedding, old: PatchEmbedding, patches: np.ndarray) -> None:
    """Make `new` give nearly the tokens that `old` gives for these patches."""
    x = patches
    if new.pixel_norm is not None:
        _fit_norm(new.pixel_norm, inputs=patches, targets=patches)
        x = new.pixel_norm(patches)
    projected = to_numpy(new.projection(x))
    old_tokens = to_numpy(old.embed(patches))
    _fit_norm(new.token_norm, inputs=projected, targets=old_tokens)


def _fit_norm(
    norm: keras.layers.LayerNormalization, inputs: np.ndarray, targets: np.ndarray
) -> None:
    """Set each channel's scale and offset by least squares, so that norm(inputs) nears `targets`.

    A patch counts by its variance. Most patches are nearly flat, and would pull the scale down for
    the few that show the object.
    """
    patch_weights = targets.var(axis=1) + 1e-12

    def weighted_mean(values: np.ndarray) -> np.ndarray:
        return np.average(values, axis=0, weights=patch_weights)

    mean = inputs.mean(axis=1, keepdims=True)
    variance = inputs.var(axis=1, keepdims=True)
    standardised = (inputs - mean) / np.sqrt(variance + norm.epsilon)
    centred = standardised - weighted_mean(standardised)
    scale = weighted_mean(centred * targets) / (weighted_mean(centred**2) + 1e-8)
    offset = weighted_mean(targets) - scale * weighted_mean(standardised)
    norm.gamma.assign(scale)
    norm.beta.assign(offset)


def _textures(height: int, width: int, channels: int, count: int = 32) -> Images:
    """Noise like photographs: mostly grey, weaker at high frequencies, of very uneven contrast."""
    random = np.random.default_rng(0)
    grey = random.normal(size=(count, 1, height, width))
    colour = random.normal(size=(count, channels, height, width))
    noise = grey + 0.3 * colour

    frequency = np.hypot(np.fft.fftfreq(height)[:, None], np.fft.rfftfreq(width))
    frequency[0, 0] = 1 / max(height, width)
    spectrum = np.fft.rfft2(noise) / frequency**1.3
    textures = np.fft.irfft2(spectrum, s=(height, width))

    contrasts = np.geomspace(15, 180, count).reshape(-1, 1, 1, 1)
    pixels = np.clip(115 + contrasts * textures / textures.std(), 0, 255)
    return pixels.transpose(0, 2, 3, 1)

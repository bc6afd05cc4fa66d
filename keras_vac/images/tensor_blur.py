"""The blur as two matrix products in Keras operations, for tensors on any device."""

import keras
import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.images.sigmas import RADIUS_IN_SIGMAS


def blur_tensor(images: Tensor, sigma: Tensor) -> Tensor:
    """Blur (N, H, W, C) or (N, H, W) images by one sigma, or by one each."""
    sigmas = ops.cast(ops.convert_to_tensor(sigma), "float32")
    sigmas = ops.reshape(sigmas, (-1,))
    levels = ops.arange(ops.shape(sigmas)[0])
    levels = ops.broadcast_to(levels, (ops.shape(images)[0],))
    if isinstance(sigma, np.ndarray):
        # A constant radius lets compilers that need static shapes take the blur.
        reach = int(np.ceil(RADIUS_IN_SIGMAS * sigma.max()))
    else:
        reach = ops.cast(ops.ceil(RADIUS_IN_SIGMAS * ops.max(sigmas)), "int32")
    return blur_by_level(images, sigmas, levels, reach)


def blur_by_level(images: Tensor, sigmas: Tensor, levels: Tensor, reach: Tensor) -> Tensor:
    """Blur image i by `sigmas[levels[i]]`. No kernel's radius may exceed `reach`."""
    if len(images.shape) == 3:
        return blur_by_level(images[..., None], sigmas, levels, reach)[..., 0]
    dtype = keras.backend.standardize_dtype(images.dtype)
    _, height, width, _ = ops.shape(images)
    offsets = ops.arange(-reach, reach + 1, dtype="int32")
    taps = _taps(sigmas, ops.cast(offsets, "float32"))
    down = ops.take(_mirrored_filter(taps, offsets, height), levels, axis=0)
    across = ops.take(_mirrored_filter(taps, offsets, width), levels, axis=0)

    pixels = ops.einsum("bij,bjwc->biwc", down, ops.cast(images, "float32"))
    pixels = ops.einsum("bij,bhjc->bhic", across, pixels)
    if "int" in dtype:
        pixels = ops.round(pixels)
    blurred = ops.cast(pixels, dtype)
    is_blurred = ops.take(sigmas, levels)[:, None, None, None] > 0
    return ops.where(is_blurred, blurred, images)


def _taps(sigmas: Tensor, offsets: Tensor) -> Tensor:
    """One row of weights for each sigma, zero past its own radius."""
    sigmas = sigmas[:, None]
    weights = ops.exp(-0.5 * ops.square(offsets / ops.maximum(sigmas, 1e-6)))
    is_within_radius = ops.abs(offsets) <= ops.ceil(RADIUS_IN_SIGMAS * sigmas)
    weights = ops.where(is_within_radius, weights, 0.0)
    return weights / ops.sum(weights, axis=1, keepdims=True)


def _mirrored_filter(taps: Tensor, offsets: Tensor, size: Tensor) -> Tensor:
    """For each row of taps, the (size, size) matrix that filters a line of pixels."""
    period = _mirror_period(size)
    phases = ops.equal(ops.mod(offsets, period)[:, None], ops.arange(period, dtype="int32"))
    folded_taps = ops.matmul(taps, ops.cast(phases, "float32"))

    # Within a period, each inner pixel j stands at j and at -j. The two ends stand once.
    source = ops.arange(size, dtype="int32")
    target = source[:, None]
    direct = ops.take(folded_taps, ops.mod(source - target, period), axis=1)
    reflected = ops.take(folded_taps, ops.mod(-source - target, period), axis=1)
    is_inner = ops.logical_and(source > 0, source < size - 1)
    return direct + ops.where(is_inner, reflected, 0.0)


def _mirror_period(size: Tensor) -> Tensor:
    """The period with which a mirrored line of `size` pixels repeats."""
    if isinstance(size, int):
        return max(2 * size - 2, 1)  # XLA needs a constant, where there can be one.
    return ops.maximum(2 * size - 2, 1)

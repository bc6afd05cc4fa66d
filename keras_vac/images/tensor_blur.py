"""The blur as two matrix products in Keras operations, for tensors on any device."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac.images.blur import RADIUS_IN_SIGMAS


def blur_tensor(images: Any, sigma: Any) -> Any:
    """Blur (N, H, W, C) or (N, H, W) images by one sigma, or by one each."""
    sigmas = ops.reshape(ops.cast(ops.convert_to_tensor(sigma), "float32"), (-1,))
    levels = ops.broadcast_to(ops.arange(ops.shape(sigmas)[0]), (ops.shape(images)[0],))
    if isinstance(
        sigma, np.ndarray
    ):  # A constant radius lets compilers that need static shapes take the blur.
        reach = int(np.ceil(RADIUS_IN_SIGMAS * sigma.max()))
    else:
        reach = ops.cast(ops.ceil(RADIUS_IN_SIGMAS * ops.max(sigmas)), "int32")
    return blur_by_level(images, sigmas, levels, reach)


def blur_by_level(images: Any, sigmas: Any, levels: Any, reach: Any) -> Any:
    """Blur image i by `sigmas[levels[i]]`. No kernel's radius may exceed `reach`."""
    if len(images.shape) == 3:
        return blur_by_level(images[..., None], sigmas, levels, reach)[..., 0]
    dtype = keras.backend.standardize_dtype(images.dtype)
    _, height, width, _ = ops.shape(images)
    offsets = ops.arange(-reach, reach + 1, dtype="int32")
    taps = _taps(sigmas, ops.cast(offsets, "float32"))
    down, across = (
        ops.take(_mirrored_filter(taps, offsets, side), levels, axis=0) for side in (height, width)
    )

    pixels = ops.einsum("bij,bjwc->biwc", down, ops.cast(images, "float32"))
    pixels = ops.einsum("bij,bhjc->bhic", across, pixels)
    blurred = ops.cast(ops.round(pixels) if "int" in dtype else pixels, dtype)
    return ops.where(ops.take(sigmas, levels)[:, None, None, None] > 0, blurred, images)


def _taps(sigmas: Any, offsets: Any) -> Any:
    """One row of weights for each sigma, zero past its own radius."""
    sigmas = sigmas[:, None]
    weights = ops.exp(-0.5 * ops.square(offsets / ops.maximum(sigmas, 1e-6)))
    weights = ops.where(ops.abs(offsets) <= ops.ceil(RADIUS_IN_SIGMAS * sigmas), weights, 0.0)
    return weights / ops.sum(weights, axis=1, keepdims=True)


def _mirrored_filter(taps: Any, offsets: Any, size: Any) -> Any:
    """For each row of taps, the (size, size) matrix that filters a line of pixels."""
    # A mirrored line repeats with this period. Each inner pixel j stands at j and at -j within it.
    period = (max if isinstance(size, int) else ops.maximum)(
        2 * size - 2, 1
    )  # XLA needs a constant where it can.
    phases = ops.equal(ops.mod(offsets, period)[:, None], ops.arange(period, dtype="int32"))
    folded = ops.matmul(taps, ops.cast(phases, "float32"))
    source = ops.arange(size, dtype="int32")
    target = source[:, None]
    direct = ops.take(folded, ops.mod(source - target, period), axis=1)
    reflected = ops.take(folded, ops.mod(-source - target, period), axis=1)
    return direct + ops.where(ops.logical_and(source > 0, source < size - 1), reflected, 0.0)

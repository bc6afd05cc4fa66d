"""The blur as two matrix products in Keras operations, for tensors on any device."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac.images.blur import RADIUS_IN_SIGMAS


def blur_tensor(images: Any, sigma: Any) -> Any:
    """Blur (N, H, W, C) or (N, H, W) images by one sigma, or by one each."""
    if len(images.shape) == 3:
        return blur_tensor(images[..., None], sigma)[..., 0]
    dtype = keras.backend.standardize_dtype(images.dtype)
    count, height, width, _ = ops.shape(images)
    sigmas = ops.broadcast_to(ops.cast(ops.convert_to_tensor(sigma), "float32"), (count,))
    if isinstance(sigma, np.ndarray):  # A constant radius lets compilers that need static shapes take the blur.
        reach = int(np.ceil(RADIUS_IN_SIGMAS * sigma.max()))
    else:
        reach = ops.cast(ops.ceil(RADIUS_IN_SIGMAS * ops.max(sigmas)), "int32")
    offsets = ops.arange(-reach, reach + 1, dtype="int32")
    taps = _taps(sigmas, ops.cast(offsets, "float32"))

    pixels = ops.cast(images, "float32")
    pixels = ops.einsum("bij,bjwc->biwc", _mirrored_filter(taps, offsets, height), pixels)
    pixels = ops.einsum("bij,bhjc->bhic", _mirrored_filter(taps, offsets, width), pixels)
    blurred = ops.cast(ops.round(pixels) if "int" in dtype else pixels, dtype)
    return ops.where(sigmas[:, None, None, None] > 0, blurred, images)


def _taps(sigmas: Any, offsets: Any) -> Any:
    """One row of weights for each sigma, zero past its own radius."""
    sigmas = sigmas[:, None]
    weights = ops.exp(-0.5 * ops.square(offsets / ops.maximum(sigmas, 1e-6)))
    weights = ops.where(ops.abs(offsets) <= ops.ceil(RADIUS_IN_SIGMAS * sigmas), weights, 0.0)
    return weights / ops.sum(weights, axis=1, keepdims=True)


def _mirrored_filter(taps: Any, offsets: Any, size: Any) -> Any:
    """For each row of taps, the (size, size) matrix that filters a line of pixels."""
    # A mirrored line repeats with this period. Each inner pixel j stands at j and at -j within it.
    period = ops.maximum(2 * size - 2, 1)
    phases = ops.equal(ops.mod(offsets, period)[:, None], ops.arange(period, dtype="int32"))
    folded = ops.matmul(taps, ops.cast(phases, "float32"))
    source = ops.arange(size, dtype="int32")
    target = source[:, None]
    direct = ops.take(folded, ops.mod(source - target, period), axis=1)
    reflected = ops.take(folded, ops.mod(-source - target, period), axis=1)
    return direct + ops.where(ops.logical_and(source > 0, source < size - 1), reflected, 0.0)

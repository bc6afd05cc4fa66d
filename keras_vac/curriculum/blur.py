"""`gaussian_blur`, for NumPy arrays and for backend tensors."""

from typing import Any

import numpy as np

from keras_vac.errors import InputError
from keras_vac.images.blur import blur_each, check_sigmas
from keras_vac.images.layout import is_batch


def gaussian_blur(images: Any, sigma: Any) -> Any:
    """Blur with a normalised Gaussian of radius ceil(3 sigma), mirroring the border without repeating its pixel.

    Args:
        images: One image or a batch, channels last; grey images may leave that axis out. An array or a tensor.
        sigma: In pixels: one number, or one for each image. At 0 the image comes back bit for bit.

    Returns:
        The same shape and dtype, an array for an array and a tensor for a tensor. Integers are rounded.
    """
    if not hasattr(images, "shape"):
        images = np.asarray(images)
    batched = is_batch(images.shape)
    batch = images if batched else images[None]
    if isinstance(batch, np.ndarray) or isinstance(sigma, int | float | str | list | tuple | np.ndarray | np.generic):
        sigma = np.asarray(sigma)
        check_sigmas(sigma)
        if sigma.ndim > 1 or (sigma.ndim == 1 and batch.shape[0] not in (None, len(sigma))):
            raise InputError(f"Got {sigma.size} sigmas for {batch.shape[0]} images. Give one, or one for each image.")

    if isinstance(batch, np.ndarray):
        blurred = blur_each(batch, np.broadcast_to(sigma, len(batch)))
    else:
        from keras_vac.curriculum.tensor_blur import blur_tensor  # Arrays need no Keras.

        blurred = blur_tensor(batch, sigma)
    return blurred if batched else blurred[0]

"""A convolution with a kernel for each image, as a product of spectra.

The Fourier transforms are matrix products, which any device has. XLA's own hung on a CPU.
"""

from dataclasses import dataclass

import numpy as np
from keras import ops

from keras_vac._utils.types import Tensor

# Real and imaginary parts, each as (N, C, rows, columns).
Complex = tuple[Tensor, Tensor]

_DOWN = "ih,nchw->nciw"
_ACROSS = "jw,nchw->nchj"


@dataclass(frozen=True)
class _Transforms:
    """Complex matrices for one axis. An image's adds a mirrored border, and `back` drops it."""

    of_image: np.ndarray
    of_kernel: np.ndarray
    back: np.ndarray


def blurred(images: Tensor, kernels: Tensor) -> Tensor:
    """`kernels` are (N, side, side), with an odd side and any sum."""
    _, height, width, _ = images.shape
    rows = _transforms(height, kernels.shape[-1], is_halved=False)
    columns = _transforms(width, kernels.shape[-1], is_halved=True)
    kernels = kernels / ops.sum(kernels, axis=(1, 2), keepdims=True)

    planes = ops.transpose(images, (0, 3, 1, 2))
    real, imaginary = _spectrum(planes, rows.of_image, columns.of_image)
    gain_real, gain_imaginary = _spectrum(kernels[:, None], rows.of_kernel, columns.of_kernel)
    product = (
        real * gain_real - imaginary * gain_imaginary,
        real * gain_imaginary + imaginary * gain_real,
    )
    result, _ = _times(_ACROSS, columns.back, _times(_DOWN, rows.back, product))
    return ops.transpose(result, (0, 2, 3, 1))


def _transforms(length: int, kernel_side: int, is_halved: bool) -> _Transforms:
    """Half of a real image's spectrum mirrors the other half, so one axis may leave it out."""
    sources = np.pad(np.arange(length), kernel_side // 2, "reflect")
    period = len(sources)
    frequencies = np.arange(period // 2 + 1 if is_halved else period)
    waves = np.exp(-2j * np.pi * np.outer(frequencies, np.arange(period)) / period)
    weights = np.ones(len(frequencies))
    if is_halved:
        weights[2 * frequencies % period != 0] = 2
    back = weights * waves[:, kernel_side - 1 :].conj().T / period
    return _Transforms(waves @ np.eye(length)[sources], waves[:, :kernel_side], back)


def _spectrum(planes: Tensor, rows: np.ndarray, columns: np.ndarray) -> Complex:
    real = _product(_ACROSS, columns.real, planes)
    imaginary = _product(_ACROSS, columns.imag, planes)
    return _times(_DOWN, rows, (real, imaginary))


def _times(axis: str, matrix: np.ndarray, values: Complex) -> Complex:
    real, imaginary = values
    return (
        _product(axis, matrix.real, real) - _product(axis, matrix.imag, imaginary),
        _product(axis, matrix.real, imaginary) + _product(axis, matrix.imag, real),
    )


def _product(axis: str, matrix: np.ndarray, values: Tensor) -> Tensor:
    return ops.einsum(axis, matrix.astype(np.float32), values)

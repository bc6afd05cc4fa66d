"""What JPEG loses, for a batch in which each image has a quality of its own."""

import io
from functools import cache

import numpy as np
from keras import ops
from PIL import Image
from scipy import fft

from keras_vac._utils.types import Tensor

_BLOCK = 8
_LUMA = np.array([0.299, 0.587, 0.114])
_RED, _, _BLUE = np.eye(3)
_TO_YCBCR = np.stack([_LUMA, (_BLUE - _LUMA) / 1.772, (_RED - _LUMA) / 1.402], 1).astype(np.float32)
_DCT = fft.dct(np.eye(_BLOCK, dtype=np.float32), axis=0, norm="ortho")
_BLOCK_DCT = np.kron(_DCT, _DCT)


def saved_as_jpeg(images: Tensor, quality: Tensor) -> Tensor:
    """With half the resolution in colour, as libjpeg's default is."""
    _, height, width, channels = images.shape
    luma_table, chroma_table = _standard_tables()
    levels = 255 * _in_whole_blocks(images) - 128
    if channels == 1:
        levels = _quantised(levels, luma_table, quality)
    else:
        planes = ops.matmul(levels, _TO_YCBCR)
        luma = _quantised(planes[..., :1], luma_table, quality)
        chroma = _quantised(ops.average_pool(planes[..., 1:], 2, 2), chroma_table, quality)
        chroma = ops.image.resize(chroma, luma.shape[1:3], "bilinear")
        levels = ops.matmul(ops.concatenate([luma, chroma], axis=-1), np.linalg.inv(_TO_YCBCR))
    return (levels[:, :height, :width] + 128) / 255


def _in_whole_blocks(images: Tensor) -> Tensor:
    """The last row and column are repeated."""
    for axis in (1, 2):
        side = images.shape[axis]
        order = np.pad(np.arange(side, dtype=np.int32), (0, -side % (2 * _BLOCK)), "edge")
        images = ops.take(images, order, axis=axis)
    return images


def _quantised(planes: Tensor, table: np.ndarray, quality: Tensor) -> Tensor:
    _, height, width, channels = planes.shape
    rows = height // _BLOCK
    columns = width // _BLOCK
    blocks = ops.reshape(planes, (-1, rows, _BLOCK, columns, _BLOCK, channels))
    blocks = ops.transpose(blocks, (0, 1, 3, 5, 2, 4))
    blocks = ops.reshape(blocks, (-1, rows * columns, channels, _BLOCK**2))

    percent = ops.where(quality < 50, ops.floor(5000 / quality), 200 - 2 * quality)
    steps = ops.clip(ops.floor((percent * table + 50) / 100), 1, 255)
    coefficients = steps * ops.round(ops.matmul(blocks, _BLOCK_DCT.T) / steps)
    blocks = ops.clip(ops.matmul(coefficients, _BLOCK_DCT), -128, 127)

    blocks = ops.reshape(blocks, (-1, rows, columns, channels, _BLOCK, _BLOCK))
    return ops.reshape(ops.transpose(blocks, (0, 1, 4, 2, 5, 3)), (-1, height, width, channels))


@cache
def _standard_tables() -> np.ndarray:
    """For luma and for chroma. A quality of 50 stores them unscaled."""
    file = io.BytesIO()
    Image.new("RGB", (_BLOCK, _BLOCK)).save(file, "JPEG", quality=50)
    tables = Image.open(file).quantization  # type: ignore[attr-defined]
    return np.array([tables[0], tables[1]], np.float32)

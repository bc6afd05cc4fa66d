"""Seeded stand-ins for photographs, and a place to put them."""

import atexit
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image


def pictures(count: int, side: int) -> np.ndarray:
    """Smooth blotches of colour.

    Pure noise would make JPEG coding far slower than it is on photographs.
    """
    random = np.random.default_rng(0)
    coarse = random.integers(256, size=(count, side // 4, side // 4, 3), dtype=np.uint8)
    images = np.empty((count, side, side, 3), np.uint8)
    for image, blotches in zip(images, coarse, strict=True):
        image[...] = np.asarray(Image.fromarray(blotches).resize((side, side)))
    return images


def labels(count: int) -> np.ndarray:
    return np.arange(count) % 10


def temporary_folder() -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    return folder

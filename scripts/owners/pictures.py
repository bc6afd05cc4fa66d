"""An owner's pictures, read by Keras's own loader or from arrays."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import keras
import numpy as np


@dataclass(frozen=True)
class Pictures:
    """RGB in uint8, at the model's size."""

    images: np.ndarray
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Pictures":
        return Pictures(self.images[rows], self.labels[rows])


def read_folder(folder: Path, side: int) -> Pictures:
    """Squashed, with no antialiasing, as in Keras's tutorials."""
    dataset = keras.utils.image_dataset_from_directory(
        folder, image_size=(side, side), shuffle=False, verbose=False
    )
    images, labels = zip(*dataset.as_numpy_iterator(), strict=True)
    pixels = np.concatenate(images).round().astype(np.uint8)
    return Pictures(pixels, np.concatenate(labels))


def read_folders(root: Path, side: int) -> Pictures:
    """All of several folders that have the same classes."""
    parts = [read_folder(folder, side) for folder in sorted(root.iterdir())]
    return Pictures(
        np.concatenate([part.images for part in parts]),
        np.concatenate([part.labels for part in parts]),
    )


def read_arrays(file: Path, split: str) -> Pictures:
    with np.load(file) as archive:
        return Pictures(archive[f"x_{split}"], archive[f"y_{split}"].ravel().astype(int))


def draw(pictures: Pictures, count: int, seed: int) -> Pictures:
    rows = np.random.default_rng(seed).choice(len(pictures.labels), count, replace=False)
    return pictures.take(np.sort(rows))


def copy_some(source: Path, target: Path, per_class: int, seed: int) -> None:
    """Make a flat folder with a few pictures of each class."""
    random = np.random.default_rng(seed)
    for folder in sorted(source.iterdir()):
        files = sorted(folder.iterdir())
        (target / folder.name).mkdir(parents=True, exist_ok=True)
        for number in random.choice(len(files), per_class, replace=False):
            shutil.copy(files[number], target / folder.name)


def write_folder(pictures: Pictures, target: Path) -> None:
    """Make a flat folder of PNG files, whose classes are numbered."""
    for number, (image, label) in enumerate(zip(pictures.images, pictures.labels, strict=True)):
        folder = target / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        keras.utils.save_img(folder / f"{number}.png", image, scale=False)

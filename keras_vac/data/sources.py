"""From the text of `--data` to train, validation and test splits."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.files import read_class_names
from keras_vac.data.arrays import from_arrays, read_npz
from keras_vac.data.folder import (
    ImageFiles,
    class_folders,
    files_of,
    image_files,
    read_folder,
    readable,
)
from keras_vac.data.split import Split, Ties, checked_class_names
from keras_vac.data.spreadsheet import is_spreadsheet, listed_files, read_spreadsheet
from keras_vac.data.streams import from_dataset

# Every tenth of ImageNet's 1,000 classes, in the order of their WordNet ids, starting with the first.
_IMAGENET_100 = Path(__file__).with_name("imagenet100.txt")


def class_list(classes: str | None) -> tuple[str, ...] | None:
    """From "all", "imagenet100", or a text file with one name a line."""
    if classes in (None, "all"):
        return None
    return checked_class_names(
        read_class_names(
            _IMAGENET_100 if classes == "imagenet100" else Path(str(classes)).expanduser()
        )
    )


def only_classes(split: Split, kept: Sequence[str]) -> Split:
    """The pictures of those classes, numbered in that order."""
    names = split.class_names or tuple(map(str, range(split.labels.max() + 1)))
    places = {name: place for place, name in enumerate(kept)}
    if missing := [name for name in kept if name not in names]:
        raise InputError(
            f"The data lack {len(missing)} of the {len(kept)} classes to keep, such as {missing[0]!r}. "
            "Give data that have them, or --classes=all."
        )
    labels = np.array([places.get(name, -1) for name in names])[split.labels]
    if labels.max() < 0:
        raise InputError(
            "A split has no image of the classes to keep. Give data that have them, or --classes=all."
        )
    return replace(split, labels=labels, class_names=tuple(kept)).take(np.flatnonzero(labels >= 0))


SPLITS = ("train", "validation", "test")
TEST_SHARE = 0.2
# Validation and test shares of the PreLayerNorm paper, which pools a data set's own splits.
RESPLIT_SHARES = (0.15, 0.15)
_SAMPLE = Path(__file__).parent / "sample" / "fashion_mnist.npz"
_TFDS_NAME = re.compile(r"\w+(/[\w.-]+)?(:[\d*]+\.[\d*]+\.[\d*]+)?")


def read_source(
    data: str,
    wanted: Collection[str],
    data_dir: str | None = None,
    classes: Sequence[str] | None = None,
    columns: Sequence[str] = (),
) -> dict[str, Split]:
    """The wanted splits that the source has of its own, or "all" if it has no held-out images."""
    if is_spreadsheet(path := Path(data).expanduser()):
        splits = read_spreadsheet(path, wanted, columns)
    else:
        splits = _read(data, wanted, data_dir, classes)
    return (
        {name: only_classes(split, classes) for name, split in splits.items()}
        if classes
        else splits
    )


def _read(
    data: str, wanted: Collection[str], data_dir: str | None, classes: Sequence[str] | None
) -> dict[str, Split]:
    path = Path(data).expanduser()
    if data == "sample":
        return {name: _padded(split) for name, split in read_npz(_SAMPLE, wanted).items()}
    if data and path.is_dir():
        return read_folder(path, wanted)
    if path.is_file():
        return read_npz(path, wanted)
    if _TFDS_NAME.fullmatch(data) and not (
        path.suffix == ".npz" or ("/" in data and path.parent.is_dir())
    ):
        from keras_vac.data.tfds_source import read_tfds  # Slow to import, and needs TensorFlow.

        return read_tfds(data, wanted, data_dir, classes)
    neighbours = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    raise InputError(
        f"There is no file or folder {data!r}.{suggestion(path.name, neighbours)} "
        "Give sample, a TFDS name, an .npz file, a CSV file of labels or a folder of images."
    )


def in_memory(data: Any) -> Split:
    """From `(images, labels)` or a `tf.data.Dataset`."""
    if hasattr(data, "element_spec"):
        return from_dataset(data)
    if isinstance(data, tuple | list) and len(data) == 2:
        return from_arrays(*data)
    raise InputError(
        f"Cannot take data of type {type(data).__name__}. Give (images, labels), a tf.data.Dataset, "
        "a folder of images, a CSV file, an .npz file or a TFDS name."
    )


def is_unlabelled(data: Path) -> bool:
    return data.is_dir() and not class_folders(data)


def gather_files(
    paths: Sequence[Path], skip_bad_files: bool, columns: Sequence[str] = ()
) -> list[Path]:
    """Those of `unlabelled` that are readable."""
    files = files_of(unlabelled(paths, columns)) or []
    good = readable(files, skip_bad_files)
    return [file for file in files if file in good]


def unlabelled(paths: Sequence[Path], columns: Sequence[str] = ()) -> Split:
    """As one class: the pictures among files, in spreadsheets, and at any depth inside folders."""
    if missing := [path for path in paths if not path.exists()]:
        raise InputError(f"There is no {missing[0]}. Give image files, or folders of them.")
    files: list[Path] = []
    for path in paths:
        if is_spreadsheet(path):
            files += listed_files(path, columns)
        else:
            files += image_files(path) if path.is_dir() else [path]
    if not files:
        raise InputError(
            f"There are no images in {', '.join(map(str, paths))}. Give image files, or folders of them."
        )
    return Split.of(ImageFiles(files), np.zeros(len(files), int), None)


def with_test_split(
    splits: dict[str, Split], seed: int, ties: Ties = Ties.NEAR_COPIES
) -> dict[str, Split]:
    if "all" not in splits:
        return splits
    return dict(
        zip(("train", "test"), splits["all"].divided([TEST_SHARE], seed, ties), strict=True)
    )


def resplit(splits: dict[str, Split], seed: int, ties: Ties = Ties.NEAR_COPIES) -> dict[str, Split]:
    """Pool every split, and divide each class 70:15:15."""
    return dict(zip(SPLITS, pooled(splits).divided(RESPLIT_SHARES, seed, ties), strict=True))


def pooled(splits: dict[str, Split]) -> Split:
    parts = [splits[name] for name in (*SPLITS, "all") if name in splits]
    if len(parts) == 1:
        return parts[0]
    files = [path for part in parts for path in files_of(part) or ()]
    labels = np.concatenate([part.labels for part in parts])
    groups = (
        None
        if parts[0].groups is None
        else np.concatenate([parts[0].groups[part.rows] for part in parts])
    )
    first = parts[0].pictures
    pictures = replace(first, paths=files) if isinstance(first, ImageFiles) else _Chain(parts)
    return replace(Split.of(pictures, labels, parts[0].class_names), groups=groups)


def without_bad_files(splits: dict[str, Split], skip_bad_files: bool) -> dict[str, Split]:
    """Check the files of all splits together, so that one message names every bad one."""
    files = [path for split in splits.values() for path in files_of(split) or ()]
    if not files:
        return splits
    good, kept = readable(files, skip_bad_files), {}
    for name, split in splits.items():
        cast(ImageFiles, split.pictures).known_pixels.update(good)
        kept[name] = split.take(np.flatnonzero([path in good for path in files_of(split) or ()]))
    if empty := [name for name, split in kept.items() if not len(split)]:
        raise InputError(f"No {empty[0]} image is readable. Fix the files named above.")
    return kept


@dataclass(frozen=True)
class _Chain:
    parts: list[Split]

    def __getitem__(self, index: int) -> np.ndarray:
        for part in self.parts:
            if index < len(part):
                return part.picture(index)
            index -= len(part)
        raise IndexError(index)

    @cached_property
    def _digests(self) -> list[str]:
        return [digest for part in self.parts for digest in part.digests()]

    def digests(self, rows: list[int]) -> list[str]:
        return [self._digests[row] for row in rows]

    pixel_digests = digests


def _padded(split: Split) -> Split:
    """From 28 px to the 32 px that the corruptions were made for."""
    return replace(
        split, pictures=np.pad(np.asarray(split.pictures), ((0, 0), (2, 2), (2, 2), (0, 0)))
    )

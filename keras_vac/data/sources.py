"""From the text of `--data` to train, validation and test splits."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.files import read_class_names
from keras_vac._utils.types import Picture
from keras_vac.data.arrays import from_arrays, read_npz
from keras_vac.data.file_checks import readable
from keras_vac.data.folder import ImageFiles, class_folders, files_of, read_folder
from keras_vac.data.list_files import is_spreadsheet
from keras_vac.data.listing import image_files
from keras_vac.data.split import Pictures, Split, Ties, checked_class_names
from keras_vac.data.spreadsheet import has_split_lists, listed_files, read_spreadsheet
from keras_vac.data.streams import from_dataset, is_dataset

SPLITS = ("train", "validation", "test")
TEST_SHARE = 0.2
# Validation and test shares of the PreLayerNorm paper, which pools a data set's own splits.
RESPLIT_SHARES = (0.15, 0.15)
# Every tenth of ImageNet's 1,000 classes, in the order of their WordNet ids, from the first.
_IMAGENET_100 = Path(__file__).with_name("imagenet100.txt")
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
    path = Path(data).expanduser()
    if is_spreadsheet(path) or has_split_lists(path):
        splits = read_spreadsheet(path, wanted, columns)
    elif data == "sample":
        splits = _read_sample(wanted)
    elif data and path.is_dir():
        splits = read_folder(path, wanted)
    elif path.is_file():
        splits = read_npz(path, wanted)
    elif _could_be_tfds_name(data, path):
        from keras_vac.data.tfds_source import read_tfds  # Slow to import, and needs TensorFlow.

        splits = read_tfds(data, wanted, data_dir, classes)
    else:
        raise _not_found(data, path)

    if not classes:
        return splits
    return {name: only_classes(split, classes) for name, split in splits.items()}


def _read_sample(wanted: Collection[str]) -> dict[str, Split]:
    """Padded from 28 px to the 32 px that the corruptions were made for."""
    padding = ((0, 0), (2, 2), (2, 2), (0, 0))
    splits = {}
    for name, split in read_npz(_SAMPLE, wanted).items():
        padded = np.pad(np.asarray(split.pictures), padding)
        splits[name] = replace(split, pictures=padded)
    return splits


def _could_be_tfds_name(data: str, path: Path) -> bool:
    """Whether it has that form, and does not look more like the path of a missing file."""
    if not _TFDS_NAME.fullmatch(data) or path.suffix == ".npz":
        return False
    is_in_a_folder = "/" in data and path.parent.is_dir()
    return not is_in_a_folder


def _not_found(data: str, path: Path) -> InputError:
    neighbours = []
    if path.parent.is_dir():
        neighbours = [entry.name for entry in path.parent.iterdir()]
    return InputError(
        f"There is no file or folder {data!r}.{suggestion(path.name, neighbours)} "
        "Give sample, a TFDS name, an .npz file, a CSV file of labels or a folder of images."
    )


def in_memory(data: object) -> Split:
    """From `(images, labels)` or a `tf.data.Dataset`."""
    if is_dataset(data):
        return from_dataset(data)
    if isinstance(data, tuple | list) and len(data) == 2:
        images, labels = data
        return from_arrays(images, labels)
    raise InputError(
        f"Cannot take data of type {type(data).__name__}. Give (images, labels), "
        "a tf.data.Dataset, a folder of images, a CSV file, an .npz file or a TFDS name."
    )


def class_list(classes: str | None) -> tuple[str, ...] | None:
    """From "imagenet100", or a text file with one name a line. None stands for "all"."""
    if classes is None or classes == "all":
        return None
    file = _IMAGENET_100 if classes == "imagenet100" else Path(str(classes)).expanduser()
    return checked_class_names(read_class_names(file))


def only_classes(split: Split, kept: Sequence[str]) -> Split:
    """The pictures of those classes, numbered in that order."""
    names = split.class_names
    if not names:
        names = tuple(str(number) for number in range(split.labels.max() + 1))
    missing = [name for name in kept if name not in names]
    if missing:
        raise InputError(
            f"The data lack {len(missing)} of the {len(kept)} classes to keep, "
            f"such as {missing[0]!r}. Give data that have them, or --classes=all."
        )
    label_of = {name: label for label, name in enumerate(kept)}
    new_labels = np.array([label_of.get(name, -1) for name in names])
    labels = new_labels[split.labels]
    if labels.max() < 0:
        raise InputError(
            "A split has no image of the classes to keep. "
            "Give data that have them, or --classes=all."
        )
    relabelled = replace(split, labels=labels, class_names=tuple(kept))
    return relabelled.take(np.flatnonzero(labels >= 0))


def is_unlabelled(data: Path) -> bool:
    return data.is_dir() and not class_folders(data)


def gather_files(
    paths: Sequence[Path], skip_bad_files: bool, columns: Sequence[str] = ()
) -> list[Path]:
    """The files of `unlabelled` that are readable."""
    files = _find_pictures(paths, columns)
    good = readable(files, skip_bad_files)
    return [file for file in files if file in good]


def unlabelled(paths: Sequence[Path], columns: Sequence[str] = ()) -> Split:
    """As one class: the pictures among files, in spreadsheets, and at any depth inside folders."""
    files = _find_pictures(paths, columns)
    return Split.of(ImageFiles(files), np.zeros(len(files), int), None)


def _find_pictures(paths: Sequence[Path], columns: Sequence[str]) -> list[Path]:
    for path in paths:
        if not path.exists():
            raise InputError(f"There is no {path}. Give image files, or folders of them.")
    files: list[Path] = []
    for path in paths:
        if is_spreadsheet(path):
            files += listed_files(path, columns)
        elif path.is_dir():
            files += image_files(path)
        else:
            files.append(path)
    if not files:
        raise InputError(
            f"There are no images in {', '.join(map(str, paths))}. "
            "Give image files, or folders of them."
        )
    return files


def with_test_split(
    splits: dict[str, Split], seed: int, ties: Ties = Ties.NEAR_COPIES
) -> dict[str, Split]:
    """Hold out test images from a source that has none of its own."""
    if "all" not in splits:
        return splits
    train, test = splits["all"].divided([TEST_SHARE], seed, ties)
    return {"train": train, "test": test}


def resplit(splits: dict[str, Split], seed: int, ties: Ties = Ties.NEAR_COPIES) -> dict[str, Split]:
    """Pool every split, and divide each class 70:15:15."""
    train, validation, test = pooled(splits).divided(RESPLIT_SHARES, seed, ties)
    return {"train": train, "validation": validation, "test": test}


def pooled(splits: dict[str, Split]) -> Split:
    """The splits of one source, one after another."""
    parts = [splits[name] for name in (*SPLITS, "all") if name in splits]
    first = parts[0]
    if len(parts) == 1:
        return first

    pictures: Pictures
    if isinstance(first.pictures, ImageFiles):
        pictures = replace(first.pictures, paths=_files_in(parts))
    else:
        pictures = _Concatenation(parts)
    labels = np.concatenate([part.labels for part in parts])
    whole = Split.of(pictures, labels, first.class_names)
    if first.groups is None:
        return whole
    groups = np.concatenate([first.groups[part.rows] for part in parts])
    return replace(whole, groups=groups)


def without_bad_files(splits: dict[str, Split], skip_bad_files: bool) -> dict[str, Split]:
    """Check the files of all splits together, so that one message names every bad one."""
    files = _files_in(splits.values())
    if not files:
        return splits
    pixel_digests = readable(files, skip_bad_files)
    kept = {}
    for name, split in splits.items():
        cast(ImageFiles, split.pictures).known_pixels.update(pixel_digests)
        is_good = [path in pixel_digests for path in _files_in([split])]
        if not any(is_good):
            raise InputError(f"No {name} image is readable. Fix the files named above.")
        kept[name] = split.take(np.flatnonzero(is_good))
    return kept


def _files_in(splits: Iterable[Split]) -> list[Path]:
    files: list[Path] = []
    for split in splits:
        files += files_of(split) or []
    return files


@dataclass(frozen=True)
class _Concatenation:
    """The pictures of several splits, one after another, without a copy."""

    parts: list[Split]

    def __getitem__(self, index: int) -> Picture:
        for part in self.parts:
            if index < len(part):
                return part.picture(index)
            index -= len(part)
        raise IndexError(index)

    @cached_property
    def _digests(self) -> list[str]:
        digests = []
        for part in self.parts:
            digests += part.digests()
        return digests

    def digests(self, rows: list[int]) -> list[str]:
        return [self._digests[row] for row in rows]

    def pixel_digests(self, rows: list[int]) -> list[str]:
        """Only files have two kinds of digest, and the parts are not files."""
        return self.digests(rows)

"""Corrupted test sets that already exist, in the layouts in which CIFAR-10-C and ImageNet-C were published."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import progress
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.data.arrays import class_numbers
from keras_vac.data.folder import ImageFiles, class_folders, is_picture_name
from keras_vac.data.split import Split

TFDS_NAME = "cifar10_corrupted"
TFDS_SPELLINGS = {"glass_blur": "frosted_glass_blur", "elastic_transform": "elastic"}
_NO_PARTIAL_MCE = "mCE is the mean of all 15 corruptions at 5 severities, so complete the set or download it again."


@dataclass(frozen=True)
class PublishedSet:
    """`cell(corruption, severity)` gives the same images, with the same labels, in every cell."""

    source: str
    cell: Callable[[str, int], Split]


def open_published(
    location: str | os.PathLike[str], clean: Split, data_dir: str | None
) -> PublishedSet:
    """Check that the set is whole. `clean` is its uncorrupted counterpart, which gives the classes."""
    folder = Path(location).expanduser()
    if os.fspath(location).split("/")[0] == TFDS_NAME and not folder.is_dir():
        if os.fspath(location) != TFDS_NAME:
            raise InputError(
                f"{location} is one cell of 75. Give {TFDS_NAME} alone, for all of them."
            )
        return PublishedSet(f"TFDS {TFDS_NAME}", _tfds_cells(clean, data_dir))
    if not folder.is_dir():
        raise InputError(
            f"There is no folder {folder}. Give CIFAR-10-C's, an ImageNet-C tree, or {TFDS_NAME}."
        )
    cells = _array_cells if any(folder.glob("*.npy")) else _tree_cells
    return PublishedSet(f"files in {folder.resolve().name}", cells(folder, clean))


def _array_cells(folder: Path, clean: Split) -> Callable[[str, int], Split]:
    if missing := [
        f"{name}.npy" for name in (*BENCHMARK, "labels") if not (folder / f"{name}.npy").is_file()
    ]:
        raise InputError(f"{folder} lacks {', '.join(missing)}. {_NO_PARTIAL_MCE}")
    labels = class_numbers(_mapped(folder / "labels.npy"), "labels.npy", None)
    count = len(labels) // len(SEVERITIES)
    if not count or not np.array_equal(labels, np.tile(labels[:count], len(SEVERITIES))):
        raise InputError(
            f"{folder / 'labels.npy'} has the wrong length or order: its {len(labels)} labels are not one set five "
            f"times in a row. {_NO_PARTIAL_MCE}"
        )
    _check_same_classes(labels, clean, folder)
    arrays = {name: _mapped(folder / f"{name}.npy") for name in BENCHMARK}
    for name, images in arrays.items():
        if images.ndim != 4 or images.shape[-1] not in (1, 3) or images.dtype != np.uint8:
            raise InputError(
                f"{folder / name}.npy holds {images.dtype} {images.shape}. It should be uint8 RGB images."
            )
        if len(images) != len(labels):
            raise InputError(
                f"{folder / name}.npy has the wrong length: {len(images)} images for {len(labels)} labels. "
                f"{_NO_PARTIAL_MCE}"
            )
    return lambda name, severity: Split.of(
        arrays[name][(severity - 1) * count :], labels[:count], clean.class_names
    )


def _mapped(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is cut short or no plain array: {first_line(error)}. Download it again."
        ) from error


def _tree_cells(root: Path, clean: Split) -> Callable[[str, int], Split]:
    """Only the classes that the clean data have are read, so that ImageNet-C serves for ImageNet-100 too."""
    homes = {
        name: next((p for p in (root / name, *root.glob(f"*/{name}")) if p.is_dir()), None)
        for name in BENCHMARK
    }
    if missing := [name for name, home in homes.items() if home is None]:
        raise InputError(
            f"{root} lacks {', '.join(missing)}, as folders or as .npy files. {_NO_PARTIAL_MCE}"
        )
    cells = {
        (name, level): home / str(level)
        for name, home in homes.items()
        if home
        for level in SEVERITIES
    }
    if missing := [
        f"{name}/{level}" for (name, level), folder in cells.items() if not folder.is_dir()
    ]:
        raise InputError(f"{root} lacks the severities {', '.join(missing)}. {_NO_PARTIAL_MCE}")

    first = next(iter(cells.values()))
    class_names = clean.class_names or tuple(class_folders(first))
    present = {
        label: class_names[label]
        for label in np.unique(clean.labels).tolist()
        if label < len(class_names)
    }

    def listing(cell: Path) -> list[tuple[int, str]]:
        folders = class_folders(cell)
        if absent := [name for name in present.values() if name not in folders]:
            raise InputError(
                f"{cell} lacks the class {absent[0]!r}, which the clean data have. {_NO_PARTIAL_MCE}"
            )
        return [
            (label, f"{folders[name].name}/{file}")
            for label, name in present.items()
            for file in sorted(filter(is_picture_name, os.listdir(folders[name])))  # noqa: PTH208  Millions of files.
        ]

    files = listing(first)
    with progress("Checking the corrupted set", len(cells)) as advance:
        for cell in cells.values():
            if not files or (found := listing(cell)) != files:
                detail = (
                    f"{len(found)} images, and {first} has {len(files)}" if files else "no images"
                )
                raise InputError(
                    f"{cell} has the wrong length or other files: it has {detail}. {_NO_PARTIAL_MCE}"
                )
            advance(1)
    labels = np.array([label for label, _ in files])
    return lambda *key: Split.of(
        ImageFiles([cells[key] / file for _, file in files]), labels, clean.class_names
    )


def _tfds_cells(clean: Split, data_dir: str | None) -> Callable[[str, int], Split]:
    from keras_vac.data.tfds_source import (  # Slow to import, and needs TensorFlow.
        prepared,
        read_tfds,
    )

    def config(name: str, severity: int) -> str:
        return f"{TFDS_NAME}/{TFDS_SPELLINGS.get(name, name)}_{severity}"

    configs = [config(name, severity) for name in BENCHMARK for severity in SEVERITIES]
    counts = {name: prepared(name, data_dir).info.splits["test"].num_examples for name in configs}
    if odd := [name for name, count in counts.items() if count != max(counts.values())]:
        raise InputError(
            f"{odd[0]} has the wrong length, {counts[odd[0]]} images. {_NO_PARTIAL_MCE}"
        )

    def cell(name: str, severity: int) -> Split:
        split = read_tfds(config(name, severity), ["test"], data_dir)["all"]
        return Split.of(split.pictures, split.labels, clean.class_names)

    _check_same_classes(cell(BENCHMARK[0], 1).labels, clean, TFDS_NAME)
    return cell


def _check_same_classes(labels: np.ndarray, clean: Split, source: object) -> None:
    count = len(clean.class_names) if clean.class_names else clean.labels.max() + 1
    if not clean.labels.max() <= labels.max() < count:
        raise InputError(
            f"{source} has {labels.max() + 1} classes and the clean data have {count}. Give the corrupted set that "
            "was made from these data."
        )

"""Corrupted test sets that already exist, in the published layouts of CIFAR-10-C and ImageNet-C."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import progress
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.data.arrays import class_numbers
from keras_vac.data.folder import ImageFiles, class_folders
from keras_vac.data.listing import is_picture_name
from keras_vac.data.split import Split

TFDS_NAME = "cifar10_corrupted"
TFDS_SPELLINGS = {"glass_blur": "frosted_glass_blur", "elastic_transform": "elastic"}
_NO_PARTIAL_MCE = (
    "mCE is the mean of all 15 corruptions at 5 severities, "
    "so complete the set or download it again."
)

# Takes a corruption and a severity.
CellReader = Callable[[str, int], Split]
# The label of each picture in a cell's folder, and its path from there.
_Listing = list[tuple[int, str]]


@dataclass(frozen=True)
class PublishedSet:
    """`cell(corruption, severity)` gives the same images, with the same labels, in every cell."""

    source: str
    cell: CellReader


def open_published(
    location: str | os.PathLike[str], clean: Split, data_dir: str | None
) -> PublishedSet:
    """Check that the set is whole. `clean`, its uncorrupted counterpart, gives the classes."""
    folder = Path(location).expanduser()
    if folder.is_dir():
        source = f"files in {folder.resolve().name}"
        if any(folder.glob("*.npy")):
            return PublishedSet(source, _array_cells(folder, clean))
        return PublishedSet(source, _tree_cells(folder, clean))

    name = os.fspath(location)
    if name == TFDS_NAME:
        return PublishedSet(f"TFDS {TFDS_NAME}", _tfds_cells(clean, data_dir))
    if name.startswith(f"{TFDS_NAME}/"):
        raise InputError(f"{location} is one cell of 75. Give {TFDS_NAME} alone, for all of them.")
    raise InputError(
        f"There is no folder {folder}. Give CIFAR-10-C's, an ImageNet-C tree, or {TFDS_NAME}."
    )


def _array_cells(folder: Path, clean: Split) -> CellReader:
    """CIFAR-10-C's layout: an array for each corruption, with one severity after another."""
    file_names = [f"{name}.npy" for name in (*BENCHMARK, "labels")]
    missing = [name for name in file_names if not (folder / name).is_file()]
    if missing:
        raise InputError(f"{folder} lacks {', '.join(missing)}. {_NO_PARTIAL_MCE}")
    labels = _read_labels(folder / "labels.npy")
    _check_same_classes(labels, clean, folder)
    arrays = {name: _memory_mapped(folder / f"{name}.npy") for name in BENCHMARK}
    for name, images in arrays.items():
        _check_images(images, len(labels), folder / f"{name}.npy")
    cell_size = len(labels) // len(SEVERITIES)

    def cell(name: str, severity: int) -> Split:
        start = (severity - 1) * cell_size
        return Split.of(arrays[name][start:], labels[:cell_size], clean.class_names)

    return cell


def _read_labels(path: Path) -> np.ndarray:
    labels = class_numbers(_memory_mapped(path), path.name, None)
    cell_size = len(labels) // len(SEVERITIES)
    expected = np.tile(labels[:cell_size], len(SEVERITIES))
    if not cell_size or not np.array_equal(labels, expected):
        raise InputError(
            f"{path} has the wrong length or order: "
            f"its {len(labels)} labels are not one set five times in a row. {_NO_PARTIAL_MCE}"
        )
    return labels


def _check_images(images: np.ndarray, label_count: int, path: Path) -> None:
    if images.ndim != 4 or images.shape[-1] not in (1, 3) or images.dtype != np.uint8:
        raise InputError(
            f"{path} holds {images.dtype} {images.shape}. It should be uint8 RGB images."
        )
    if len(images) != label_count:
        raise InputError(
            f"{path} has the wrong length: {len(images)} images for {label_count} labels. "
            f"{_NO_PARTIAL_MCE}"
        )


def _memory_mapped(path: Path) -> np.ndarray:
    try:
        return np.load(path, mmap_mode="r", allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is cut short or no plain array: {first_line(error)}. Download it again."
        ) from error


def _tree_cells(root: Path, clean: Split) -> CellReader:
    """ImageNet-C's layout: `<corruption>/<severity>/<class>/`, perhaps a folder further down.

    Only the classes that the clean data have are read, so that it serves for ImageNet-100 too.
    """
    folders = _cell_folders(root)
    listing = _common_listing(folders.values(), clean)
    labels = np.array([label for label, _ in listing])

    def cell(name: str, severity: int) -> Split:
        folder = folders[name, severity]
        files = [folder / file for _, file in listing]
        return Split.of(ImageFiles(files), labels, clean.class_names)

    return cell


def _cell_folders(root: Path) -> dict[tuple[str, int], Path]:
    """The folder of each corruption at each severity."""
    corruption_folders = {}
    for name in BENCHMARK:
        candidates = [root / name, *root.glob(f"*/{name}")]
        found = [path for path in candidates if path.is_dir()]
        if found:
            corruption_folders[name] = found[0]
    missing = [name for name in BENCHMARK if name not in corruption_folders]
    if missing:
        raise InputError(
            f"{root} lacks {', '.join(missing)}, as folders or as .npy files. {_NO_PARTIAL_MCE}"
        )

    folders = {}
    missing_cells = []
    for name, severity in product(BENCHMARK, SEVERITIES):
        folder = corruption_folders[name] / str(severity)
        folders[name, severity] = folder
        if not folder.is_dir():
            missing_cells.append(f"{name}/{severity}")
    if missing_cells:
        raise InputError(
            f"{root} lacks the severities {', '.join(missing_cells)}. {_NO_PARTIAL_MCE}"
        )
    return folders


def _common_listing(cells: Collection[Path], clean: Split) -> _Listing:
    """The files of the first cell, which every other cell must have too."""
    first = next(iter(cells))
    class_names = clean.class_names or tuple(class_folders(first))
    labels = np.unique(clean.labels).tolist()
    classes = {label: class_names[label] for label in labels if label < len(class_names)}

    expected = _list_cell(first, classes)
    if not expected:
        raise _other_files(first, "no images")
    with progress("Checking the corrupted set", len(cells)) as advance:
        for cell in cells:
            found = _list_cell(cell, classes)
            if found != expected:
                raise _other_files(cell, f"{len(found)} images, and {first} has {len(expected)}")
            advance(1)
    return expected


def _other_files(cell: Path, detail: str) -> InputError:
    return InputError(
        f"{cell} has the wrong length or other files: it has {detail}. {_NO_PARTIAL_MCE}"
    )


def _list_cell(cell: Path, classes: dict[int, str]) -> _Listing:
    folders = class_folders(cell)
    listing = []
    for label, name in classes.items():
        if name not in folders:
            raise InputError(
                f"{cell} lacks the class {name!r}, which the clean data have. {_NO_PARTIAL_MCE}"
            )
        folder = folders[name]
        # Strings and not paths, since there are millions of files.
        files = sorted(filter(is_picture_name, os.listdir(folder)))  # noqa: PTH208
        listing += [(label, f"{folder.name}/{file}") for file in files]
    return listing


def _tfds_cells(clean: Split, data_dir: str | None) -> CellReader:
    from keras_vac.data import tfds_source  # Slow to import, and needs TensorFlow.

    counts = {}
    for name, severity in product(BENCHMARK, SEVERITIES):
        config = _tfds_config(name, severity)
        builder = tfds_source.prepared(config, data_dir)
        counts[config] = builder.info.splits["test"].num_examples
    full_count = max(counts.values())
    for config, count in counts.items():
        if count != full_count:
            raise InputError(f"{config} has the wrong length, {count} images. {_NO_PARTIAL_MCE}")

    def cell(name: str, severity: int) -> Split:
        split = tfds_source.read_tfds(_tfds_config(name, severity), ["test"], data_dir)["all"]
        return Split.of(split.pictures, split.labels, clean.class_names)

    _check_same_classes(cell(BENCHMARK[0], 1).labels, clean, TFDS_NAME)
    return cell


def _tfds_config(name: str, severity: int) -> str:
    return f"{TFDS_NAME}/{TFDS_SPELLINGS.get(name, name)}_{severity}"


def _check_same_classes(labels: np.ndarray, clean: Split, source: Path | str) -> None:
    count = len(clean.class_names) if clean.class_names else clean.labels.max() + 1
    if not clean.labels.max() <= labels.max() < count:
        raise InputError(
            f"{source} has {labels.max() + 1} classes and the clean data have {count}. "
            "Give the corrupted set that was made from these data."
        )

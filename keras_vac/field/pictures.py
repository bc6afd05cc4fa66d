"""Reading the folders and lists of `--field`, whose pictures may each have a label or not."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.progress import console
from keras_vac.data.csv_rows import NO_LABEL, Row, read_rows, row_error
from keras_vac.data.folder import SPLIT_NAMES, ImageFiles
from keras_vac.data.list_files import is_spreadsheet
from keras_vac.data.listing import image_files
from keras_vac.data.spellings import class_key
from keras_vac.data.split import Split

UNKNOWN = -1  # The label of a picture that has none.
NO_CLASS = "none"  # What a list calls a picture that shows no class.
_OF_NO_CLASS = -2
_SPLITS_BY_PRECEDENCE = ("test", "validation", "train", "all")


@dataclass(frozen=True)
class FieldFiles:
    """`splits` has the split that the user gave each picture, or "all"."""

    pictures: Split
    splits: np.ndarray


@dataclass(frozen=True)
class _Entry:
    path: Path
    label: int
    split: str
    group: str = ""


def check_sources(sources: Sequence[str]) -> None:
    for source in sources:
        path = Path(source).expanduser()
        if not (path.is_dir() or is_spreadsheet(path)):
            raise InputError(
                f"There is no folder or CSV file {source!r}. "
                "Give --field a folder of pictures, or a list of them."
            )


def check_outside_the_field(output: Path, sources: Sequence[str]) -> None:
    """The run's own files would be taken for pictures."""
    for source in sources:
        if output.resolve().is_relative_to(Path(source).expanduser().resolve()):
            raise InputError(f"{output} is among the field pictures. Choose an --output apart.")


def read_field(
    sources: Sequence[str], class_names: Sequence[str], columns: Sequence[str] = ()
) -> FieldFiles:
    """A picture that several sources name counts once, with the label that any gives it."""
    label_of = {class_key(name): label for label, name in enumerate(class_names)}
    entries: dict[Path, _Entry] = {}
    for source in sources:
        for entry in _entries_in(Path(source).expanduser(), label_of, columns):
            key = entry.path.resolve()
            entries[key] = _merged(entries.get(key, entry), entry)

    kept = [entry for _, entry in sorted(entries.items()) if entry.label != _OF_NO_CLASS]
    if not kept:
        raise InputError(f"{', '.join(sources)} shows no class. Give --field other pictures.")
    files = ImageFiles([entry.path for entry in kept])
    labels = np.array([entry.label for entry in kept])
    pictures = Split.of(files, labels, tuple(class_names))
    if any(entry.group for entry in kept):
        group_names = [entry.group or str(entry.path) for entry in kept]
        _, groups = np.unique(group_names, return_inverse=True)
        pictures = replace(pictures, groups=groups)
    return FieldFiles(pictures, np.array([entry.split for entry in kept]))


def _entries_in(source: Path, label_of: dict[str, int], columns: Sequence[str]) -> list[_Entry]:
    if source.is_dir():
        entries = list(_entries_in_folder(source, label_of))
    else:
        entries = list(_entries_in_list(source, label_of, columns))
    if not entries:
        raise InputError(f"There are no images in {source}. Give --field a folder of pictures.")
    return entries


def _entries_in_folder(root: Path, label_of: dict[str, int]) -> Iterator[_Entry]:
    """A subfolder that has a class's name labels its pictures. Any other only holds them."""
    labelling_folders = set()
    for path in image_files(root):
        label = UNKNOWN
        split = "all"
        for name in path.relative_to(root).parts[:-1]:
            if class_key(name) in label_of:
                label = label_of[class_key(name)]
                labelling_folders.add(name)
            else:
                split = SPLIT_NAMES.get(name.lower(), split)
        yield _Entry(path, label, split)
    if labelling_folders:
        names = sorted(labelling_folders)
        console.print(f"Taking {len(names)} subfolders of {root} as labels, such as {names[0]!r}.")


def _entries_in_list(
    source: Path, label_of: dict[str, int], columns: Sequence[str]
) -> Iterator[_Entry]:
    rows = read_rows(source, columns, needs_labels=False, may_lack_columns=True)
    for path, row in rows.items():
        yield _Entry(Path(path), _label_in(source, row, label_of), row.split, row.group)


def _label_in(source: Path, row: Row, label_of: dict[str, int]) -> int:
    key = class_key(row.label)
    if key in label_of:
        return label_of[key]
    if row.label in NO_LABEL:
        return UNKNOWN
    if key == NO_CLASS:
        return _OF_NO_CLASS
    raise row_error(
        source,
        row.number,
        f"the model has no class {row.label!r}.{suggestion(key, label_of)} "
        f"Write one of its classes, or {NO_CLASS}, or leave the label empty",
    )


def _merged(first: _Entry, second: _Entry) -> _Entry:
    labels = {first.label, second.label} - {UNKNOWN}
    if len(labels) > 1:
        raise InputError(f"The --field sources give {first.path} two labels. Keep one of them.")
    label = labels.pop() if labels else UNKNOWN
    split = min(first.split, second.split, key=_SPLITS_BY_PRECEDENCE.index)
    return _Entry(first.path, label, split, first.group or second.group)

"""A CSV file with a row for each picture: its file, its label, and perhaps its split and group."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.progress import console
from keras_vac.data.csv_rows import Row, read_rows, row_error
from keras_vac.data.folder import SPLIT_NAMES, ImageFiles
from keras_vac.data.spellings import class_of_each_spelling
from keras_vac.data.split import Split

_ROBOFLOW_LIST = "_classes.csv"


def has_split_lists(folder: Path) -> bool:
    """Roboflow writes train, valid and test folders, each with its pictures and their list."""
    return bool(_split_lists(folder))


def _split_lists(folder: Path) -> list[Path]:
    lists = sorted(folder.glob(f"*/{_ROBOFLOW_LIST}"))
    return [file for file in lists if file.parent.name.lower() in SPLIT_NAMES]


def _rows_of(source: Path, columns: Sequence[str]) -> dict[str, Row]:
    if not source.is_dir():
        return read_rows(source, columns)
    rows = {}
    for file in _split_lists(source):
        split = SPLIT_NAMES[file.parent.name.lower()]
        for path, row in read_rows(file, columns).items():
            rows[path] = row._replace(split=split)
    return rows


def listed_files(source: Path, columns: Sequence[str] = ()) -> list[Path]:
    """In the file's own order. The labels may be absent."""
    return [Path(path) for path in read_rows(source, columns, needs_labels=False)]


def read_spreadsheet(
    source: Path, wanted: Collection[str], columns: Sequence[str] = ()
) -> dict[str, Split]:
    """As `read_folder`, and in the order that a folder would have.

    `source` is a list, or a folder that `has_split_lists`. `columns` are such as "label=Species".
    """
    row_of_path = _rows_of(source, columns)
    paths = sorted(row_of_path, key=_folder_order)
    rows = [row_of_path[path] for path in paths]
    labels, class_names = _number_labels(rows)
    groups = _number_groups(rows)
    whole = Split.of(ImageFiles(_LazyPaths(paths), is_listed=True), labels, class_names)
    if any(row.group for row in rows):
        whole = replace(whole, groups=groups)

    splits = _by_split_column(whole, rows)
    if len(splits) == 1:
        (only,) = splits.values()
        return {"all": only}
    if "train" in splits:
        _check_labels_are_trained(labels, splits["train"].labels, class_names, rows, source)
    splits = _without_shared_groups(splits, groups, source)
    if "test" not in splits:
        splits["test"] = splits.pop("validation")
    return {name: split for name, split in splits.items() if name in wanted}


def _folder_order(path: str) -> str:
    """A key that sorts paths name by name, as a walk through their folders finds them."""
    return unicodedata.normalize("NFC", path).replace("/", "\0")


def _number_labels(rows: list[Row]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each row's class number, and the names of the classes."""
    spellings = [row.label for row in rows]
    class_of = class_of_each_spelling(Counter(spellings))
    class_names = tuple(sorted(set(class_of.values())))
    number_of = {name: number for number, name in enumerate(class_names)}
    labels = np.array([number_of[class_of[spelling]] for spelling in spellings])
    return labels, class_names


def _number_groups(rows: list[Row]) -> np.ndarray:
    """Each row's group number. A row with no group is one by itself."""
    number_of: dict[str | int, int] = {}
    numbers = []
    for position, row in enumerate(rows):
        key = row.group or position
        numbers.append(number_of.setdefault(key, len(number_of)))
    return np.array(numbers)


def _by_split_column(whole: Split, rows: list[Row]) -> dict[str, Split]:
    """The pictures of each split that the rows name, class by class."""
    names = [row.split for row in rows]
    order = np.argsort(whole.labels, kind="stable")
    names_in_order = np.array(names)[order]
    return {name: whole.take(order[names_in_order == name]) for name in set(names)}


def _check_labels_are_trained(
    labels: np.ndarray,
    training_labels: np.ndarray,
    class_names: tuple[str, ...],
    rows: list[Row],
    source: Path,
) -> None:
    is_trained = np.isin(labels, training_labels)
    if is_trained.all():
        return
    first_untrained = is_trained.argmin()
    name = class_names[labels[first_untrained]]
    trained_names = [class_names[label] for label in np.unique(training_labels)]
    raise row_error(
        source,
        rows[first_untrained].number,
        f"no training picture has the label {name!r}.{suggestion(name, trained_names)} "
        "Correct it, or give that class training pictures",
    )


def _without_shared_groups(
    splits: dict[str, Split], groups: np.ndarray, source: Path
) -> dict[str, Split]:
    """A group that the file puts in several splits is no test of a model that saw part of it."""
    kept: dict[str, Split] = {}
    earlier_groups = np.empty(0, int)
    for name in ("train", "validation", "test"):
        if name not in splits:
            continue
        split = splits[name]
        own_groups = groups[split.rows]
        is_shared = np.isin(own_groups, earlier_groups)
        if is_shared.all():
            raise InputError(
                f"Every {name} picture of {source} is of a group that is in another split too. "
                "Give each group one split, or ignore a column with --columns=split= or "
                "--columns=group=."
            )
        if is_shared.any():
            console.print(
                f"Leaving out {is_shared.sum():,} {name} pictures, "
                "whose groups are in another split too."
            )
        kept[name] = split.take(np.flatnonzero(~is_shared))
        earlier_groups = np.concatenate([earlier_groups, own_groups])
    return kept


@dataclass(frozen=True)
class _LazyPaths(Sequence[Path]):
    """Making a million `Path`s would take longer than reading their rows. It cannot be sliced."""

    texts: list[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: int) -> Path:  # type: ignore[override]
        return Path(self.texts[index])

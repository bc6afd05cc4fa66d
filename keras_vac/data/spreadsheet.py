"""A CSV file with a row for each picture: its file, its label, and perhaps its split and its group."""

import csv
import os
import re
import unicodedata
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from keras_vac._utils.errors import InputError, check_name, first_line, suggestion
from keras_vac._utils.progress import console
from keras_vac.data.folder import SPLIT_NAMES, ImageFiles, is_picture_name
from keras_vac.data.split import Split

SUFFIXES = (".csv", ".tsv")
# In order of preference, without case, spaces or punctuation.
_HEADINGS = {
    "file": "filepath imagepath imgpath path file filename imagefile imagename image img photo picture imageid id",
    "label": "label classname class category labelname labels target classid",
    "split": "split subset set partition",
    "group": "group groupid",
}
# These may hold something else, so they are the split only where their cells say so.
_MAYBE_SPLIT = ("dataset", "usage", "use", "phase", "stage", "mode", "fold")
# How spreadsheets, R and pandas write an empty cell.
_NO_LABEL = {
    "NA",
    "N/A",
    "n/a",
    "<NA>",
    "NaN",
    "nan",
    "NULL",
    "null",
    "#N/A",
    "#NAME?",
    "#REF!",
    "#VALUE!",
    "#DIV/0!",
}
_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(?:\.0+)?")
_DELIMITERS, _TITLE_LINES = ",;\t|", 20
_ABSENT = 2**31  # A column that no row reaches.
_PICTURE = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|avif|hei[cf])\s*$", re.IGNORECASE)


def is_spreadsheet(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and path.is_file()


def read_spreadsheet(
    source: Path, wanted: Collection[str], columns: Sequence[str] = ()
) -> dict[str, Split]:
    """As `read_folder`, and in the order that a folder would have. `columns` are such as "label=Species"."""
    rows = _Rows(source, columns)
    paths = sorted(
        rows.entries, key=lambda path: unicodedata.normalize("NFC", path).replace("/", "\0")
    )
    row_numbers, spellings, splits, groups = zip(*map(rows.entries.__getitem__, paths), strict=True)
    classes = _classes(Counter(spellings))
    names = tuple(sorted({*classes.values()}))
    numbers = {name: number for number, name in enumerate(names)}
    labels = np.array([numbers[classes[spelling]] for spelling in spellings])
    seen: dict[str | int, int] = {}  # A row with no group is one by itself.
    ties = np.array([seen.setdefault(group or row, len(seen)) for row, group in enumerate(groups)])
    whole = Split(
        ImageFiles(_Paths(paths), is_listed=True),
        np.arange(len(paths)),
        labels,
        names,
        groups=ties if any(groups) else None,
    )

    order = np.argsort(labels, kind="stable")
    homes = np.array(splits)[order]
    parts = {name: whole.take(order[homes == name]) for name in sorted({*splits})}
    if len(parts) == 1:
        return {"all": whole.take(order)}
    if "train" in parts and len(strays := np.flatnonzero(~np.isin(labels, parts["train"].labels))):
        label, known = (
            names[labels[strays[0]]],
            [names[number] for number in np.unique(parts["train"].labels)],
        )
        advice = f"{suggestion(label, known)} Correct it, or give that class training pictures"
        raise rows.fault(
            row_numbers[strays[0]], f"no training picture has the label {label!r}.{advice}"
        )
    parts = _with_whole_groups(parts, ties, source)
    if "test" not in parts:
        parts["test"] = parts.pop("validation")
    return {name: part for name, part in parts.items() if name in wanted}


def _with_whole_groups(
    parts: dict[str, Split], groups: np.ndarray, source: Path
) -> dict[str, Split]:
    """A group that the file puts in several splits is no test of a model that saw part of it."""
    kept: dict[str, Split] = {}
    for name in (name for name in ("train", "validation", "test") if name in parts):
        earlier = [groups[part.rows] for part in kept.values()]
        is_shared = np.isin(groups[parts[name].rows], np.concatenate([[], *earlier]))
        if is_shared.all():
            raise InputError(
                f"Every {name} picture of {source} is of a group that is in another split too. Give each group one "
                "split, or ignore a column with --columns=split= or --columns=group=."
            )
        if is_shared.any():
            console.print(
                f"Leaving out {is_shared.sum():,} {name} pictures, whose groups are in another split too."
            )
        kept[name] = parts[name].take(np.flatnonzero(~is_shared))
    return kept


def listed_files(source: Path, columns: Sequence[str] = ()) -> list[Path]:
    """In the file's own order. The labels may be absent."""
    return [Path(path) for path in _Rows(source, columns, needs_labels=False).entries]


class _Rows:
    """`entries` has each file's row number, label, split and group."""

    def __init__(self, source: Path, columns: Sequence[str], needs_labels: bool = True) -> None:
        self._source, self._needed = source, ["file", "label"][: 1 + needs_labels]
        columns = columns.split(",") if isinstance(columns, str) else columns
        self._given = {
            role.strip().lower(): heading
            for role, _, heading in (one.partition("=") for one in columns)
        }
        for role in self._given:
            check_name("role in --columns", role, _HEADINGS)
        self.entries: dict[str, tuple[int, str, str, str]] = {}
        try:
            with source.open(encoding="utf-8-sig", newline="") as stream:
                self._read(stream)
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(
                f'Cannot read {source}: {first_line(error)}. Save it as "CSV UTF-8".'
            ) from error
        if not self.entries:
            raise InputError(
                f"{source} lists no labelled picture. Give each a row, with its file and its label."
            )

    def _read(self, stream: TextIO) -> None:
        top = list(islice(stream, _TITLE_LINES))
        skipped, delimiter, places = self._layout(top)
        latest: deque[str] = deque(maxlen=1)
        lines = _noting(chain(top[skipped:], stream), latest)
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
        headings = next(csv.reader([top[max(skipped - 1, 0)]], delimiter=delimiter))
        width = max(len(headings), len(self._needed))
        unlabelled, finder = [], _Finder(self._source.parent)
        for number, cells in enumerate(reader, skipped + 1):
            name, label, split, group = [
                cells[at].strip() if at < len(cells) else "" for at in places
            ]
            if not (name or label):
                continue
            if (
                "label" in self._needed
                and len(cells) > width
                and _has_spilt(cells, width, label, latest[0])
            ):
                cure = f'If a label has a "{delimiter}" in it, put it in double quotes'
                raise self.fault(number, f"it has {len(cells)} cells under {width} columns. {cure}")
            if (not label or label in _NO_LABEL) and "label" in self._needed:
                unlabelled.append(number)
                continue
            if (path := finder.find(name)) is None:
                raise self.fault(
                    number, f"there is no file {name!r}. Give its path from {self._source.parent}"
                )
            if places[2] != _ABSENT and split.lower() not in SPLIT_NAMES:
                raise self.fault(number, f"the split is {split!r}. Write train, validation or test")
            entry = number, label, SPLIT_NAMES.get(split.lower(), "all"), group.casefold()
            if (first := self.entries.setdefault(path, entry)) is not entry:
                for role, old, new in zip(
                    ("label", "split", "group"), first[1:], entry[1:], strict=True
                ):
                    if _class_key(old) != _class_key(new):
                        twice = f"{name} has the {role} {new!r}, and {old!r} in row {first[0]}"
                        raise self.fault(number, f"{twice}. Keep one of them")
        if unlabelled:
            console.print(
                f"Leaving out {len(unlabelled):,} rows with no label, such as row {unlabelled[0]}."
            )

    def _layout(self, top: list[str]) -> tuple[int, str, list[int]]:
        """The number of lines before the first picture, the delimiter, and each role's column."""
        needed = {*self._needed, *(role for role, heading in self._given.items() if heading)}
        for number, delimiter, cells in _readings(top):
            plain = [_plain(cell) for cell in cells]
            places = {}
            for role, usual in _HEADINGS.items():
                known = [_plain(self._given[role])] if role in self._given else usual.split()
                places[role] = next(
                    (plain.index(one) for one in known if one and one in plain), _ABSENT
                )
            if all(places[role] != _ABSENT for role in needed):
                if places["split"] == _ABSENT and "split" not in self._given:
                    places["split"] = _column_of_splits(
                        plain, csv.reader(top[number + 1 :], delimiter=delimiter)
                    )
                return number + 1, delimiter, list(places.values())
        number, delimiter, cells = max(
            _readings(top), key=lambda one: sum(map(bool, one[2])), default=(0, "", [])
        )
        if (
            len(cells) == len(self._needed) and _PICTURE.search(cells[0]) and not self._given
        ):  # There are no headings.
            return number, delimiter, [0, 1, _ABSENT, _ABSENT]
        raise InputError(
            f"Cannot tell which columns of {self._source} hold the {' and the '.join(sorted(needed))}. It has "
            f"{cells!r:.200}. Name them, as in --columns=file=Photo,label=Species."
        )

    def fault(self, row: int, text: str) -> InputError:
        return InputError(f"{self._source}, row {row}: {text}.")


def _noting(lines: Iterable[str], latest: deque[str]) -> Iterator[str]:
    for line in lines:
        latest.append(line)
        yield line


def _has_spilt(cells: list[str], width: int, label: str, line: str) -> bool:
    """Whether a row that is wider than its headings is so by more than a stray delimiter at its end."""
    if any(map(str.strip, cells[width:])):
        return True
    # A label's second half may have pushed an empty cell out. It then shows by a space that no other comma has.
    return bool(re.search(rf",{re.escape(label)}, +[^,\s]", line))


def _column_of_splits(headings: list[str], rows: Iterable[list[str]]) -> int:
    rows = list(rows)
    for place in (headings.index(name) for name in _MAYBE_SPLIT if name in headings):
        cells = {row[place].strip().lower() for row in rows if place < len(row)} - {""}
        if cells and cells <= SPLIT_NAMES.keys():
            return place
    return _ABSENT


def _readings(lines: list[str]) -> Iterator[tuple[int, str, list[str]]]:
    for number, line in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            yield (
                number,
                delimiter,
                next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)),
            )


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", _loose(heading))


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


class _Finder:
    """It lists each folder once, which is far faster than asking after each file."""

    def __init__(self, home: Path) -> None:
        self._home, self._entries, self._spellings = (
            home.as_posix(),
            cache(_entries),
            cache(self._by_spelling),
        )

    def find(self, name: str) -> str | None:
        path = os.path.normpath(os.path.join(self._home, name.replace("\\", "/"))).replace(
            os.sep, "/"
        )
        folder, _, file = path.rpartition("/")
        if self._entries(folder or ".").get(file):
            return path
        found = (
            ""  # Windows and macOS forgive another case, and some lists leave the extension out.
        )
        for part in path.split("/"):
            is_exact = (
                part in ("", "..") or part.endswith(":") or part in self._entries(found or ".")
            )
            matches = [part] if is_exact else self._spellings(found or ".").get(_loose(part), [])
            if len(matches) != 1:
                return None
            found += f"{matches[0]}/"
        return found[:-1] if Path(found[:-1]).is_file() else None

    def _by_spelling(self, folder: str) -> dict[str, list[str]]:
        index = defaultdict(list)
        for name in filter(is_picture_name, self._entries(folder)):
            for spelling in {_loose(name), _loose(name.rpartition(".")[0] or name)}:
                index[spelling].append(name)
        return index


def _entries(folder: str) -> dict[str, bool]:
    """Whether each is a file."""
    try:
        return {entry.name: entry.is_file() for entry in os.scandir(folder)}
    except (OSError, ValueError):
        return {}


def _class_key(label: str) -> str:
    """Case tells only single letters apart. A whole number is the same however a spreadsheet writes it."""
    if number := _WHOLE_NUMBER.fullmatch(label):
        return str(int(number[1]))
    return label if len(label) == 1 else " ".join(_loose(label).split())


def _classes(counts: Counter[str]) -> dict[str, str]:
    """For each way in which a label is written, the commonest."""
    commonest: dict[str, str] = {}
    for spelling in sorted(counts, key=lambda one: (-counts[one], one)):
        number = _WHOLE_NUMBER.fullmatch(spelling)
        name = commonest.setdefault(
            _class_key(spelling), number[1] if number else unicodedata.normalize("NFC", spelling)
        )
        if name != unicodedata.normalize("NFC", spelling):
            console.print(f"Reading the label {spelling!r} as {name!r}.")
    return {spelling: commonest[_class_key(spelling)] for spelling in counts}


@dataclass(frozen=True)
class _Paths(Sequence[Path]):
    """Making a million `Path`s would take longer than reading their rows."""

    texts: list[str]

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, index: Any) -> Any:
        return Path(self.texts[index])

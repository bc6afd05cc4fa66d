"""Reading and checking the rows of a CSV file that lists pictures."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import console
from keras_vac.data.csv_layout import (
    ABSENT,
    MARKS,
    Layout,
    columns_present_in,
    find_layout,
    parse_columns,
)
from keras_vac.data.file_finder import FileFinder
from keras_vac.data.file_search import FileSearch
from keras_vac.data.folder import SPLIT_NAMES
from keras_vac.data.list_files import lines_of
from keras_vac.data.spellings import class_key

_LINES_SEARCHED_FOR_HEADINGS = 20
# How spreadsheets, R and pandas write an empty cell.
NO_LABEL = {
    "",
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


class Row(NamedTuple):
    """What a file says of one picture. With no split column, `split` is "all"."""

    number: int
    label: str
    split: str
    group: str


def read_rows(
    source: Path, columns: Sequence[str], needs_labels: bool = True, may_lack_columns: bool = False
) -> dict[str, Row]:
    """Each picture's path and row, in the file's order.

    `columns` are such as "label=Species". With `may_lack_columns` they were given for another file,
    and count only where this one has their headings.
    """
    required = ("file", "label") if needs_labels else ("file",)
    try:
        with closing(lines_of(source)) as stream:
            top = list(islice(stream, _LINES_SEARCHED_FOR_HEADINGS))
            if may_lack_columns:
                columns = columns_present_in(top, columns)
            layout = find_layout(source, top, required, parse_columns(columns))
            lines = chain(top[layout.header_lines :], stream)
            rows = _RowReader(source, layout, needs_labels).read(lines)
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f'Cannot read {source}: {first_line(error)}. Save it as "CSV UTF-8".'
        ) from error
    if not rows:
        raise InputError(
            f"{source} lists no labelled picture. Give each a row, with its file and its label."
        )
    return rows


def row_error(source: Path, number: int, text: str) -> InputError:
    return InputError(f"{source}, row {number}: {text}.")


class _RowReader:
    def __init__(self, source: Path, layout: Layout, needs_labels: bool) -> None:
        self._source = source
        self._layout = layout
        self._needs_labels = needs_labels
        self._finder = FileFinder(source.parent)
        self._search = FileSearch(source)
        self._has_true_paths = False
        self._rows: dict[str, Row] = {}
        self._last_line = ""

    def read(self, lines: Iterable[str]) -> dict[str, Row]:
        """`lines` start at the first picture."""
        layout = self._layout
        reader = csv.reader(
            self._tracking_last_line(lines),
            delimiter=layout.delimiter,
            skipinitialspace=True,
            strict=True,
        )
        unlabelled = []
        for number, cells in enumerate(reader, start=layout.header_lines + 1):
            name, label, split, group = [
                cells[column].strip() if column < len(cells) else "" for column in layout.columns
            ]
            if layout.marked_classes and self._needs_labels:
                label = self._marked_class(number, cells)
            if not name and not label:
                continue
            if self._needs_labels and len(cells) > layout.width:
                self._check_extra_cells(number, cells, label)
            if self._needs_labels and label in NO_LABEL:
                unlabelled.append(number)
            else:
                self._add(number, name, label, split, group)
        if unlabelled:
            console.print(
                f"Leaving out {len(unlabelled):,} rows with no label, such as row {unlabelled[0]}."
            )
        return self._rows

    def _tracking_last_line(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            self._last_line = line
            yield line

    def _marked_class(self, number: int, cells: list[str]) -> str:
        marks = {column for column, cell in enumerate(cells) if cell.strip().lower() in MARKS}
        names = [name for column, name in self._layout.marked_classes.items() if column in marks]
        if len(names) > 1:
            fault = f"it is marked both {names[0]!r} and {names[1]!r}. Keep one of them"
            raise row_error(self._source, number, fault)
        return "".join(names)

    def _check_extra_cells(self, number: int, cells: list[str], label: str) -> None:
        """Refuse a row that is wider than its headings by more than a stray final delimiter."""
        width = self._layout.width
        has_extra_text = any(cell.strip() for cell in cells[width:])
        if has_extra_text or _is_cut_at_comma(label, self._last_line):
            raise row_error(
                self._source,
                number,
                f"it has {len(cells)} cells under {width} columns. "
                f'If a label has a "{self._layout.delimiter}" in it, put it in double quotes',
            )

    def _add(self, number: int, name: str, label: str, split: str, group: str) -> None:
        path = self._path_of(number, name)
        if self._layout.columns.split != ABSENT and split.lower() not in SPLIT_NAMES:
            fault = f"the split is {split!r}. Write train, validation or test"
            raise row_error(self._source, number, fault)

        row = Row(number, label, SPLIT_NAMES.get(split.lower(), "all"), group.casefold())
        if path in self._rows:
            self._check_repeat_agrees(name, self._rows[path], row)
        else:
            self._rows[path] = row

    def _path_of(self, number: int, name: str) -> str:
        """Where other rows have true paths, a namesake in another folder is no stand-in."""
        path = self._finder.find(name)
        if path is not None:
            self._has_true_paths = True
            return path
        matches = [] if self._has_true_paths else self._search.matches(name)
        if len(matches) == 1:
            return matches[0]
        fault = f"there is no file {name!r}. Give its path from {self._source.parent}"
        if matches:
            first, second, *_ = sorted(matches)
            fault = f"{name!r} may be {first} or {second}. Move the list in among its own pictures"
        raise row_error(self._source, number, fault)

    def _check_repeat_agrees(self, name: str, first: Row, repeat: Row) -> None:
        for role in ("label", "split", "group"):
            old = getattr(first, role)
            new = getattr(repeat, role)
            if class_key(old) != class_key(new):
                raise row_error(
                    self._source,
                    repeat.number,
                    f"{name} has the {role} {new!r}, and {old!r} in row {first.number}. "
                    "Keep one of them",
                )


def _is_cut_at_comma(label: str, line: str) -> bool:
    """Whether a label's second half seems to have pushed an empty cell out of its row.

    It then shows by a space that no other comma has.
    """
    return re.search(rf",{re.escape(label)}, +[^,\s]", line) is not None

"""Finding a CSV file's headings, its delimiter, and the role of each column."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from keras_vac._utils.errors import InputError, check_name
from keras_vac.data.folder import SPLIT_NAMES
from keras_vac.data.spellings import caseless

# Each role's usual headings, in order of preference, without case, spaces or punctuation.
_HEADINGS = {
    "file": (
        "filepath",
        "imagepath",
        "imgpath",
        "path",
        "file",
        "filename",
        "imagefile",
        "imagename",
        "image",
        "img",
        "photo",
        "picture",
        "imageid",
        "id",
    ),
    "label": (
        "label",
        "classname",
        "class",
        "category",
        "labelname",
        "labels",
        "target",
        "classid",
    ),
    "split": ("split", "subset", "set", "partition"),
    "group": ("group", "groupid"),
}
# These may hold something else, so they are the split only where their cells say so.
_MAYBE_SPLIT = ("dataset", "usage", "use", "phase", "stage", "mode", "fold")
_DELIMITERS = ",;\t|"
_PICTURE_EXTENSION = re.compile(r"\.(jpe?g|png|webp|bmp|gif|tiff?|avif|hei[cf])\s*$", re.IGNORECASE)

ABSENT = 2**31  # A column that no row reaches.


class Columns(NamedTuple):
    """The index of each role's column, or `ABSENT`."""

    file: int
    label: int
    split: int
    group: int


@dataclass(frozen=True)
class Layout:
    """How to read a file's rows.

    Attributes:
        header_lines: The number of lines before the first picture.
        width: The number of cells that a row should have.
    """

    header_lines: int
    delimiter: str
    columns: Columns
    width: int


class _Reading(NamedTuple):
    """A line's cells, if this is the file's delimiter."""

    line_index: int
    delimiter: str
    cells: list[str]


def parse_columns(columns: Sequence[str]) -> dict[str, str]:
    """The heading that `--columns` gives each role. An empty one means "ignore this role"."""
    if isinstance(columns, str):
        columns = columns.split(",")
    given = {}
    for assignment in columns:
        role, _, heading = assignment.partition("=")
        role = role.strip().lower()
        check_name("role in --columns", role, _HEADINGS)
        given[role] = heading
    return given


def columns_present_in(top: list[str], columns: Sequence[str]) -> list[str]:
    """Those of `--columns` that name a heading among a file's first lines."""
    cells = {_simplified(cell) for reading in _readings(top) for cell in reading.cells}
    given = parse_columns(columns).items()
    return [f"{role}={name}" for role, name in given if name and _simplified(name) in cells]


def find_layout(
    source: Path, top: list[str], required: Sequence[str], given: dict[str, str]
) -> Layout:
    """Find the headings among a file's first lines, which may start with a title.

    Args:
        source: The file, for messages.
        top: Its first lines.
        required: The roles that must have a column.
        given: From `parse_columns`.
    """
    needed = set(required)
    needed.update(role for role, heading in given.items() if heading)
    for line_index, delimiter, cells in _readings(top):
        headings = [_simplified(cell) for cell in cells]
        columns = {role: _column_of(role, headings, given) for role in _HEADINGS}
        if any(columns[role] == ABSENT for role in needed):
            continue
        header_lines = line_index + 1
        if columns["split"] == ABSENT and "split" not in given:
            rows = list(csv.reader(top[header_lines:], delimiter=delimiter))
            columns["split"] = _column_of_split_names(headings, rows)
        width = _width(top, header_lines, delimiter, required)
        return Layout(header_lines, delimiter, Columns(**columns), width)

    # There are no headings. That will do if the rows hold just a file and perhaps a label.
    line_index, delimiter, cells = max(
        _readings(top), key=_filled_cells, default=_Reading(0, "", [])
    )
    has_those_cells = len(required) <= len(cells) <= 2
    if given or not has_those_cells or not _PICTURE_EXTENSION.search(cells[0]):
        raise InputError(
            f"Cannot tell which columns of {source} hold the {' and the '.join(sorted(needed))}. "
            f"It has {cells!r:.200}. Name them, as in --columns=file=Photo,label=Species."
        )
    width = _width(top, line_index, delimiter, required)
    return Layout(line_index, delimiter, Columns(0, 1, ABSENT, ABSENT), width)


def _readings(lines: list[str]) -> Iterator[_Reading]:
    """Each line under each delimiter, from the line's commonest."""
    for line_index, line in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield _Reading(line_index, delimiter, cells)


def _filled_cells(reading: _Reading) -> int:
    return sum(1 for cell in reading.cells if cell)


def _width(top: list[str], header_lines: int, delimiter: str, required: Sequence[str]) -> int:
    """That of the line before the first picture, or of the first line if there is none."""
    line = top[max(header_lines - 1, 0)]
    cells = next(csv.reader([line], delimiter=delimiter))
    return max(len(cells), len(required))


def _column_of(role: str, headings: list[str], given: dict[str, str]) -> int:
    candidates = _HEADINGS[role]
    if role in given:
        candidates = (_simplified(given[role]),)
    for candidate in candidates:
        if candidate and candidate in headings:
            return headings.index(candidate)
    return ABSENT


def _column_of_split_names(headings: list[str], rows: list[list[str]]) -> int:
    for heading in _MAYBE_SPLIT:
        if heading not in headings:
            continue
        column = headings.index(heading)
        values = {row[column].strip().lower() for row in rows if column < len(row)}
        values.discard("")
        if values and values.issubset(SPLIT_NAMES):
            return column
    return ABSENT


def _simplified(heading: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", caseless(heading))

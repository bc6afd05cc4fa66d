"""Finding a CSV file's headings, its delimiter, and the role of each column."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from keras_vac._utils.errors import InputError, check_name
from keras_vac.data.folder import SPLIT_NAMES
from keras_vac.data.list_files import PICTURE_EXTENSION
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
        "choice",
    ),
    "split": ("split", "subset", "set", "partition"),
    "group": ("group", "groupid"),
}
# These may hold something else, so they are the split only where their cells say so.
_MAYBE_SPLIT = ("dataset", "usage", "use", "phase", "stage", "mode", "fold")
_DELIMITERS = ",;\t|"
_PICTURE_NAME = re.compile(rf"{PICTURE_EXTENSION}\s*$", re.IGNORECASE)

# In a class's own column.
MARKS = ("1", "1.0", "true")
_BLANKS = ("0", "0.0", "false")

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
        marked_classes: Where each class has a column of 0s and 1s, its name by that column.
    """

    header_lines: int
    delimiter: str
    columns: Columns
    width: int
    marked_classes: dict[int, str] = field(default_factory=dict)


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
    for reading in _readings(top):
        layout = _under_headings(reading, top, needed, given)
        if layout:
            return layout

    first = max(_readings(top), key=_filled_cells, default=_Reading(0, ",", []))
    layout = _without_headings(first, top, needed, given)
    if layout:
        return layout
    if any(_PICTURE_NAME.search(cell) for cell in first.cells):
        advice = "Number them from 1, as in --columns=file=1,label=3"
    else:
        advice = "Name them, as in --columns=file=Photo,label=Species, or number them from 1"
    if _marked_columns(top, first) > 1:
        advice += ". If each class has a column of 0s and 1s, delete all others but the file's"
    raise InputError(
        f"Cannot tell which columns of {source} hold the {' and the '.join(sorted(needed))}. "
        f"It has {first.cells!r:.200}. {advice}."
    )


def _under_headings(
    line: _Reading, top: list[str], needed: set[str], given: dict[str, str]
) -> Layout | None:
    if any(_PICTURE_NAME.search(cell) for cell in line.cells):
        return None
    headings = [_simplified(cell) for cell in line.cells]
    columns = {role: _column_of(role, headings, given) for role in _HEADINGS}
    if _are_numbers(given) and not _looks_like_headings(line, top):
        return None
    header_lines = line.line_index + 1
    rows = _rows(top[header_lines:], line.delimiter)
    if columns["split"] == ABSENT and "split" not in given:
        columns["split"] = _column_of_split_names(headings, rows)

    marked_classes = {}
    if columns["label"] == ABSENT and "label" not in given:
        marked_classes = _marked_classes(line.cells, rows, taken=columns.values())
    missing = {role for role in needed if columns[role] == ABSENT}
    if missing - ({"label"} if marked_classes else set()):
        return None
    return Layout(header_lines, line.delimiter, Columns(**columns), _width(line), marked_classes)


def _marked_columns(top: list[str], headings: _Reading) -> int:
    rows = _rows(top[headings.line_index + 1 :], headings.delimiter)
    values = [_values(rows, column) for column in range(len(headings.cells))]
    return sum(bool(found) and found <= {*MARKS, *_BLANKS} for found in values)


def _marked_classes(
    headings: list[str], rows: list[list[str]], taken: Collection[int]
) -> dict[int, str]:
    """Roboflow and some Kaggle sets have a column for each class, and no other but the file's."""
    others = {column: name.strip() for column, name in enumerate(headings) if column not in taken}
    others = {column: name for column, name in others.items() if name}
    are_marks = all(_values(rows, column) <= {*MARKS, *_BLANKS} for column in others)
    return others if rows and len(others) > 1 and are_marks else {}


def _without_headings(
    first: _Reading, top: list[str], needed: set[str], given: dict[str, str]
) -> Layout | None:
    """By the user's numbers, or else by what the columns hold, if that leaves just the label."""
    rows = _rows(top[first.line_index :], first.delimiter)
    columns = dict.fromkeys(_HEADINGS, ABSENT)
    for column in reversed(range(len(first.cells))):
        values = _values(rows, column)
        if _PICTURE_NAME.search(first.cells[column]):
            columns["file"] = column
        elif values and values.issubset(SPLIT_NAMES) and len(first.cells) > 2:
            columns["split"] = column
    for role in given:
        columns[role] = _column_of(role, [], given)

    others = [column for column in range(len(first.cells)) if column not in columns.values()]
    others = [column for column in others if _values(rows, column)]
    if "label" not in given and len(others) == 1:
        (columns["label"],) = others
    if any(columns[role] == ABSENT for role in needed):
        return None
    return Layout(first.line_index, first.delimiter, Columns(**columns), _width(first))


def _looks_like_headings(line: _Reading, top: list[str]) -> bool:
    """It has a usual heading, or the next line has a picture's name."""
    usual = {heading for headings in _HEADINGS.values() for heading in headings}
    following = _rows(top[line.line_index + 1 :][:1], line.delimiter)
    precedes_picture = any(_PICTURE_NAME.search(cell) for row in following for cell in row)
    has_usual = any(_simplified(cell) in usual for cell in line.cells)
    return len(line.cells) > 1 and (has_usual or precedes_picture)


def _are_numbers(given: dict[str, str]) -> bool:
    headings = [heading for heading in given.values() if heading]
    return bool(headings) and all(heading.isdecimal() for heading in headings)


def _rows(lines: list[str], delimiter: str) -> list[list[str]]:
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))


def _values(rows: list[list[str]], column: int) -> set[str]:
    """Those that are not empty, in lower case."""
    return {row[column].strip().lower() for row in rows if column < len(row)} - {""}


def _readings(lines: list[str]) -> Iterator[_Reading]:
    """Each line under each delimiter, from the line's commonest."""
    for line_index, line in enumerate(lines):
        for delimiter in sorted(_DELIMITERS, key=line.count, reverse=True):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            yield _Reading(line_index, delimiter, cells)


def _filled_cells(reading: _Reading) -> int:
    return sum(1 for cell in reading.cells if cell)


def _width(line: _Reading) -> int:
    return max(len(line.cells), 2)


def _column_of(role: str, headings: list[str], given: dict[str, str]) -> int:
    candidates = _HEADINGS[role]
    if role in given:
        candidates = (_simplified(given[role]),)
    for candidate in candidates:
        if candidate and candidate in headings:
            return headings.index(candidate)
    number = given.get(role, "")
    if number.isdecimal() and int(number) > 0:
        return int(number) - 1
    return ABSENT


def _column_of_split_names(headings: list[str], rows: list[list[str]]) -> int:
    for heading in _MAYBE_SPLIT:
        if heading not in headings:
            continue
        column = headings.index(heading)
        values = _values(rows, column)
        if values and values.issubset(SPLIT_NAMES):
            return column
    return ABSENT


def _simplified(heading: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", caseless(heading))

"""The results as text, for a terminal or a log."""

import io
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import rich.table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from keras_vac.report.notes import hints, notes
from keras_vac.report.section import Cell, Table
from keras_vac.report.sections import all_lines, all_tables
from keras_vac.report.verdict import verdict_on
from keras_vac.report.wording import printable
from keras_vac.results.schema import Results

_WIDTH = 100
_WIDEST_NAME = 48  # A longer one goes on to the next line.
_GUTTER = 2
_NO_CELL = Cell("-")

# Lines that stand together, with an empty one after them.
_Paragraph = list[RenderableType]


class _Column(NamedTuple):
    width: int
    texts: list[str]  # Its title, a rule, and a text for each model.


def text_table(results: Results) -> str:
    """The tables, the verdict and how it was measured, in 100 columns, with nothing cut off."""
    models = results["models"]
    verdict = verdict_on(models)
    paragraphs = []
    if "notice" in results:
        paragraphs.append(_prose([results["notice"]]))
    for table in all_tables(models, verdict):
        paragraphs.append(_laid_out(table))
    paragraphs.append(_prose([verdict.headline, *verdict.details]))
    paragraphs.append(_prose(notes(models)))
    paragraphs.append(_prose(hints(models)))
    paragraphs.append(_prose(all_lines(models)))
    return _rendered(paragraphs)


def _rendered(paragraphs: Iterable[_Paragraph]) -> str:
    page = io.StringIO()
    console = Console(
        file=page,
        width=_WIDTH,
        color_system=None,
        force_terminal=False,
        force_jupyter=False,
        legacy_windows=False,
    )
    for paragraph in paragraphs:
        for part in paragraph:
            console.print(part)
        if paragraph:
            console.print()
    lines = page.getvalue().rstrip().split("\n")
    return "\n".join(line.rstrip() for line in lines)


def _prose(sentences: Iterable[str]) -> _Paragraph:
    return [_plain(sentence) for sentence in sentences]


def _plain(text: str) -> Text:
    """Text in which Rich looks for neither markup nor emoji codes."""
    return Text(printable(text), overflow="fold")


def _laid_out(table: Table) -> _Paragraph:
    names = _name_column(table.models)
    columns = []
    for title, column in table.columns.items():
        cells = [column.get(name, _NO_CELL) for name in table.models]
        columns.append(_figure_column(title, cells))

    paragraph: _Paragraph = [_plain(table.title)]
    for index, band in enumerate(_bands(columns, room=_WIDTH - names.width)):
        lines_above = 1 if index else 0
        paragraph.append(Padding(_grid(names, band), (lines_above, 0, 0, 0), expand=False))
    if table.note:
        paragraph.append(_plain(table.note))
    return paragraph


def _name_column(models: Sequence[str]) -> _Column:
    widest = max(cell_len(printable(name)) for name in ["Model", *models])
    width = min(widest, _WIDEST_NAME)
    return _Column(width, ["Model", "-" * width, *models])


def _figure_column(title: str, cells: list[Cell]) -> _Column:
    figures = _aligned(cells)
    width = max(map(cell_len, [title, *figures]))
    texts = [title, "-" * width, *figures]
    return _Column(width, [text.rjust(width) for text in texts])


def _aligned(cells: list[Cell]) -> list[str]:
    """A column's cells at one width, with figures under figures and intervals under intervals."""
    figures = [cell.figure for cell in cells]
    intervals = [cell.interval for cell in cells]
    remarks = [cell.remark for cell in cells]
    parts = [_right_aligned(texts) for texts in (figures, intervals, remarks) if any(texts)]
    return [" ".join(row) for row in zip(*parts, strict=True)]


def _right_aligned(texts: list[str]) -> list[str]:
    width = max(map(len, texts))
    return [text.rjust(width) for text in texts]


def _bands(columns: list[_Column], room: int) -> list[list[_Column]]:
    """Share the columns evenly among as few tables, one under another, as will fit in `room`."""
    for count in range(1, len(columns) + 1):
        edges = [len(columns) * index // count for index in range(count + 1)]
        bands = [columns[start:stop] for start, stop in pairwise(edges)]
        if max(map(_band_width, bands)) <= room:
            break
    return bands


def _band_width(band: list[_Column]) -> int:
    return sum(column.width + _GUTTER for column in band)


def _grid(names: _Column, band: list[_Column]) -> rich.table.Table:
    grid = rich.table.Table.grid(padding=(0, _GUTTER, 0, 0))
    grid.add_column(width=names.width)
    for row, name in enumerate(names.texts):
        figures = [_plain(column.texts[row]) for column in band]
        grid.add_row(_plain(name), *figures)
    return grid

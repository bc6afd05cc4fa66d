"""The results as text: tables for a terminal or a log, and CSV."""

import io
from collections.abc import Iterator, Sequence
from itertools import pairwise

import rich.table
from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from keras_vac._utils.files import csv_text
from keras_vac.report.section import Cell, Table
from keras_vac.report.sections import SECTIONS, all_tables
from keras_vac.report.wording import hints, notes, printable, verdict
from keras_vac.results.schema import Results

WIDTH = 100
_WIDEST_NAME = 48  # A longer one goes on to the next line.
_GUTTER = 2


def text_table(results: Results) -> str:
    """The tables, the verdict and how it was measured, in 100 columns, with nothing cut off."""
    models = results["models"]
    judged = verdict(models)
    sections: list[list[RenderableType]] = [
        list(_laid_out(table)) for table in all_tables(models, judged)
    ]
    lines = [line for section in SECTIONS for line in section.lines(models)]
    sections += [
        [_plain(sentence) for sentence in sentences]
        for sentences in ([judged.headline, *judged.details], notes(models), hints(models), lines)
    ]

    sections.insert(0, [_plain(results["notice"])] if "notice" in results else [])
    page = io.StringIO()
    console = Console(
        file=page,
        width=WIDTH,
        color_system=None,
        force_terminal=False,
        force_jupyter=False,
        legacy_windows=False,
    )
    for section in filter(None, sections):
        for part in section:
            console.print(part)
        console.print()
    return "\n".join(line.rstrip() for line in page.getvalue().rstrip().split("\n"))


def _plain(text: str) -> Text:
    """Text in which Rich looks for neither markup nor emoji codes."""
    return Text(printable(text), overflow="fold")


def _laid_out(table: Table) -> Iterator[RenderableType]:
    name_width = min(
        max(cell_len(printable(name)) for name in ["Model", *table.models]), _WIDEST_NAME
    )
    columns = [
        [title, *_aligned([cells.get(name) for name in table.models])]
        for title, cells in table.columns.items()
    ]
    widths = [max(map(cell_len, column)) for column in columns]
    yield _plain(table.title)
    for band in _bands(widths, WIDTH - name_width):
        grid = rich.table.Table.grid(padding=(0, _GUTTER, 0, 0))
        grid.add_column(width=name_width)
        rows = [
            (name, *(columns[index][row].rjust(widths[index]) for index in band))
            for row, name in enumerate(["Model", *table.models])
        ]
        rows.insert(1, ("-" * name_width, *("-" * widths[index] for index in band)))
        for texts in rows:
            grid.add_row(*map(_plain, texts))
        yield Padding(grid, (1 if band.start else 0, 0, 0, 0), expand=False)
    if table.note:
        yield _plain(table.note)


def _aligned(cells: list[Cell | None]) -> list[str]:
    """A column's cells at one width, with figures under figures and intervals under intervals."""
    parts = [(cell.figure, cell.interval, cell.remark) if cell else ("-", "", "") for cell in cells]
    widths = [max(map(len, part)) for part in zip(*parts, strict=True)]
    return [
        " ".join(text.rjust(width) for text, width in zip(row, widths, strict=True) if width)
        for row in parts
    ]


def _bands(widths: list[int], room: int) -> list[range]:
    """Share the columns evenly among as few tables, one under another, as will fit in `room`."""
    for count in range(1, len(widths) + 1):
        edges = [len(widths) * index // count for index in range(count + 1)]
        bands = [range(start, stop) for start, stop in pairwise(edges)]
        if all(sum(widths[index] + _GUTTER for index in band) <= room for band in bands):
            break
    return bands


def results_csv(results: Results) -> str:
    """Every figure of `results`, one to a row."""
    rows: list[Sequence[object]] = [
        ("model", "suite", "measure", "condition", "level", "value", "low", "high", "images")
    ]
    for name, model in results["models"].items():
        for row in (row for section in SECTIONS for row in section.rows(model)):
            figures = [
                None if value is None else float(f"{value:.6g}")
                for value in (row.value, *(row.interval or (None, None)))
            ]
            images = model["images"]["count"] if row.images is None else row.images
            rows.append((name, row.suite, row.measure, row.condition, row.level, *figures, images))
    return csv_text(rows)


MISTAKE_COLUMNS = ("model", "file", "index", "label", "prediction", "confidence")


def mistakes_csv(results: Results) -> str | None:
    """Every mistake on a clean image, with its confidence as a probability. Older results have no such list."""
    lists = {
        name: model["clean"]["mistakes"]
        for name, model in results["models"].items()
        if "mistakes" in model["clean"]
    }
    rows = [
        (
            name,
            one["file"],
            one["index"],
            one["label"],
            one["prediction"],
            round(one["confidence"] / 100, 4),
        )
        for name, mistakes in lists.items()
        for one in mistakes
    ]
    return csv_text([MISTAKE_COLUMNS, *rows]) if lists else None

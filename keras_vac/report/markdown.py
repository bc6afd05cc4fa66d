"""The results as Markdown, for a CI system's summary."""

import re
from collections.abc import Iterable, Sequence

from keras_vac.report.notes import notes
from keras_vac.report.section import Cell, Table
from keras_vac.report.sections import summary_tables
from keras_vac.report.verdict import verdict_on
from keras_vac.report.wording import figure, printable, serving_summary
from keras_vac.results.gate import Comparison
from keras_vac.results.schema import Models, blocks_of

# Markdown's own characters, and the colon and the dot that would start a link.
_SPECIAL = re.compile(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.")
_COMPARISON_HEADER = (
    "Model",
    "Against the baseline",
    "Before, %",
    "Now, %",
    "Rise, points",
    "Rise beyond noise",
)


def markdown(models: Models, gate: Sequence[str], comparisons: Sequence[Comparison]) -> str:
    """`gate` has the sentences on what passed or failed, which come first."""
    paragraphs = ["## keras-vac"]
    for sentence in gate:
        paragraphs.append(f"**{_escaped(sentence)}**")
    if comparisons:
        paragraphs.append(_table(_COMPARISON_HEADER, map(_comparison_row, comparisons)))

    verdict = verdict_on(models)
    paragraphs.append(_escaped(" ".join([verdict.headline, *verdict.details])))
    for table in summary_tables(models, verdict):
        paragraphs.append(_escaped(table.title))
        paragraphs.append(_summary_table(table))
    paragraphs.append(_notes_list(models))
    return "\n" + "\n\n".join(paragraphs) + "\n"


def _comparison_row(comparison: Comparison) -> list[str]:
    return [
        comparison.model,
        comparison.measure,
        figure(comparison.before),
        figure(comparison.after),
        figure(comparison.after - comparison.before, signed=True),
        figure(max(comparison.least_rise, 0)),
    ]


def _summary_table(table: Table) -> str:
    rows = []
    for name in table.models:
        texts = [_cell_text(column.get(name)) for column in table.columns.values()]
        rows.append([name, *texts])
    return _table(["Model", *table.columns], rows)


def _cell_text(cell: Cell | None) -> str:
    if cell is None:
        return ""
    parts = (cell.figure, cell.interval, cell.remark)
    return " ".join(part for part in parts if part)


def _notes_list(models: Models) -> str:
    serving = blocks_of(models, "serving")
    items = [serving_summary(name, block) for name, block in serving.items()]
    items += notes(models)
    return "\n".join(f"- {_escaped(item)}" for item in items)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    rule = "|---" * len(header) + "|"
    return "\n".join([_table_row(header), rule, *map(_table_row, rows)])


def _table_row(texts: Sequence[str]) -> str:
    cells = " | ".join(map(_escaped, texts))
    return f"| {cells} |"


def _escaped(text: str) -> str:
    """Users' names stay text: no tag, link, emphasis, formula, heading or new cell."""
    return _SPECIAL.sub(r"\\\g<0>", printable(text))

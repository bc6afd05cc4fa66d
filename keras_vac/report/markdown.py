"""The results as Markdown, for a CI system's summary."""

import re
from collections.abc import Iterable, Sequence

from keras_vac.report.sections import summary_tables
from keras_vac.report.wording import figure, notes, printable, serving_summary, verdict
from keras_vac.results.gate import Comparison
from keras_vac.results.schema import Models, blocks_of


def markdown(models: Models, gate: Sequence[str], comparisons: Sequence[Comparison]) -> str:
    """`gate` has the sentences on what passed or failed, which come first."""
    judged = verdict(models)
    parts = ["## keras-vac", *(f"**{_inert(sentence)}**" for sentence in gate)]
    if comparisons:
        head = (
            "Model",
            "Against the baseline",
            "Before, %",
            "Now, %",
            "Rise, points",
            "Rise beyond noise",
        )
        rows = (
            (
                c.model,
                c.measure,
                figure(c.before),
                figure(c.after),
                figure(c.after - c.before, True),
                figure(max(c.least_rise, 0)),
            )
            for c in comparisons
        )
        parts.append(_table(head, rows))
    parts.append(_inert(" ".join([judged.headline, *judged.details])))
    for table in summary_tables(models, judged):
        cells = (
            [
                name,
                *(
                    " ".join(filter(None, column[name][:3])) if name in column else ""
                    for column in table.columns.values()
                ),
            ]
            for name in table.models
        )
        parts += [_inert(table.title), _table(["Model", *table.columns], cells)]
    serving = [serving_summary(name, block) for name, block in blocks_of(models, "serving").items()]
    parts.append("\n".join(f"- {_inert(note)}" for note in (*serving, *notes(models))))
    return "\n" + "\n\n".join(parts) + "\n"


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *others = (f"| {' | '.join(map(_inert, row))} |" for row in (head, *rows))
    return "\n".join([first, "|---" * len(head) + "|", *others])


def _inert(text: str) -> str:
    """Users' names stay text: no tag, link, emphasis, formula, heading or new cell."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@]|:(?=\S)|(?<=www)\.", r"\\\g<0>", printable(text))

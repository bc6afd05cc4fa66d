"""A table's figures over its seeds, beside the published ones."""

import statistics
from collections.abc import Sequence
from functools import reduce
from operator import getitem
from typing import Any

from keras_vac import report
from keras_vac.experiments.plan import Job
from keras_vac.experiments.tables import MEASURES, Table

FORMAT = 1


def summarise(name: str, table: Table, jobs: Sequence[Job]) -> dict[str, Any]:
    """From the `results.json` of each job."""
    rows = []
    for row_name in dict.fromkeys(job.row.name for job in jobs):
        own = [job for job in jobs if job.row.name == row_name]
        scored = [next(iter(report.read_results(job.evaluation)["models"].values())) for job in own]
        published = dict(zip(table.measures, own[0].row.published, strict=False))
        figures = {}
        for measure in table.measures:
            values = [reduce(getitem, MEASURES[measure], model) for model in scored]
            known = [value for value in values if value is not None]
            figures[measure] = {
                "mean": statistics.fmean(known) if known else None,
                "spread": statistics.stdev(known) if len(known) > 1 else None,
                "values": values,
                "published": published.get(measure),
            }
        rows.append(
            {
                "name": row_name,
                "settings": {key: value for key, value in own[0].choices.items() if key != "seed"},
                "seeds": [job.choices["seed"] for job in own],
                "test_images": scored[0]["clean"]["images"],
                "corruptions_source": scored[0].get("corruptions", {}).get("source"),
                "published_recipe": own[0].row.recipe,
                "figures": figures,
            }
        )
    return {"format": FORMAT, "table": name, "title": table.title, "rows": rows}


def as_markdown(summary: dict[str, Any]) -> str:
    rows = summary["rows"]
    measures = list(rows[0]["figures"])
    was_published = [m for m in measures if any(row["figures"][m]["published"] is not None for row in rows)]
    lines = [["Row", *measures, *(f"{measure}, published" for measure in was_published)]]
    for row in rows:
        published = (row["figures"][measure]["published"] for measure in was_published)
        ours = map(with_spread, row["figures"].values())
        lines.append([row["name"], *ours, *("-" if value is None else f"{value:.2f}" for value in published)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    grid = [f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |" for name, *cells in lines]

    def each(values: Any) -> str:
        return ", ".join(dict.fromkeys(str(value) for value in values if value is not None))

    notes = [
        f"Percent, as mean ± standard deviation over seeds {each(rows[0]['seeds'])}.",
        f"Recipe: {each(row['settings']['recipe'] for row in rows)}.",
        f"Test images: {each(row['test_images'] for row in rows)}.",
    ]
    if source := each(row["corruptions_source"] for row in rows):
        notes.append(f"Corruptions: {source}.")
    if was_published:
        notes.append(f"The published figures are for the full {each(row['published_recipe'] for row in rows)} recipe.")
    return "\n".join([f"## {summary['title']}", "", *grid, "", " ".join(notes), ""])


def with_spread(figure: dict[str, Any]) -> str:
    if figure["mean"] is None:
        return "-"
    return f"{figure['mean']:.2f}" + ("" if figure["spread"] is None else f" ± {figure['spread']:.2f}")

"""Rows of the tables of `keras-vac reproduce`, over their seeds."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from figures import RESULTS, grid
from keras_vac.experiments.reproduce import summarise, with_spread
from keras_vac.experiments.tables import TABLES, Job, plan
from keras_vac.results.comparison import read_results

SEEDS = (0, 1, 2)


def _was_scored(evaluation: Path, suites: Iterable[str]) -> bool:
    models = read_results(evaluation)["models"].values() if evaluation.exists() else ()
    return any(set(suites) <= set(model) for model in models)


def _as_published(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"


def scored_jobs(name: str, rows: Sequence[str]) -> list[Job]:
    table = TABLES[name]
    recipe = {} if "recipe" in table.rows[0].choices else {"recipe": "quick"}
    jobs = plan(table, {**recipe, "data": "cifar10.npz"}, SEEDS, rows, RESULTS)
    return [job for job in jobs if _was_scored(job.evaluation, table.suites)]


def paper(name: str, *rows: str) -> str:
    """From results/runs, over the seeds that were scored on the table's suites."""
    return _as_table(summarise(name, TABLES[name], scored_jobs(name, rows)))


def reproduced(file: str) -> str:
    """From the summary that `reproduce` wrote."""
    return _as_table(json.loads((RESULTS / file).read_text("utf-8")))


def _as_table(summary: dict[str, Any]) -> str:
    measures = summary["rows"][0]["figures"]
    published = [measure for measure, figure in measures.items() if figure["published"] is not None]
    cells = {
        f"`{row['name']}`": [
            str(len(row["seeds"])),
            *(with_spread(figure) for figure in row["figures"].values()),
            *(_as_published(row["figures"][measure]["published"]) for measure in published),
        ]
        for row in summary["rows"]
    }
    return grid(
        ["Row", "Seeds", *(f"{m}, %" for m in measures), *(f"{m}, published" for m in published)],
        cells,
    )

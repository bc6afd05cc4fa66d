"""Rows of the tables of `keras-vac reproduce`, over their seeds."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from figures import RESULTS, grid
from keras_vac._utils.types import JsonObject
from keras_vac.experiments.reproduce import summarise, with_spread
from keras_vac.experiments.tables import TABLES, Job, plan
from keras_vac.results.comparison import read_results

SEEDS = (0, 1, 2)


def _was_scored(evaluation: Path, suites: Iterable[str]) -> bool:
    if not evaluation.exists():
        return False
    models = read_results(evaluation)["models"].values()
    return any(set(suites) <= set(model) for model in models)


def _as_published(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}"


def scored_jobs(name: str, rows: Sequence[str]) -> list[Job]:
    table = TABLES[name]
    choices = {"data": "cifar10.npz"}
    if "recipe" not in table.rows[0].choices:
        choices["recipe"] = "quick"
    jobs = plan(table, choices, SEEDS, rows, RESULTS)
    return [job for job in jobs if _was_scored(job.evaluation, table.suites)]


def paper(name: str, *rows: str) -> str:
    """From results/runs, over the seeds that were scored on the table's suites."""
    summary = summarise(name, TABLES[name], scored_jobs(name, rows))
    return _as_table(summary)


def _as_table(summary: JsonObject) -> str:
    measures = summary["rows"][0]["figures"]
    published = [measure for measure, figure in measures.items() if figure["published"] is not None]
    header = ["Row", "Seeds"]
    header += [f"{measure}, %" for measure in measures]
    header += [f"{measure}, published" for measure in published]

    cells = {}
    for row in summary["rows"]:
        figures = row["figures"]
        ours = [with_spread(figure) for figure in figures.values()]
        theirs = [_as_published(figures[measure]["published"]) for measure in published]
        cells[f"`{row['name']}`"] = [str(len(row["seeds"])), *ours, *theirs]
    return grid(header, cells)

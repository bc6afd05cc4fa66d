"""Reproducing a table: its figures over the seeds, beside the published ones."""

import statistics
from collections.abc import Iterable, Sequence
from pathlib import Path

from keras_vac._utils.files import check_replaceable, json_text, write_texts
from keras_vac._utils.types import JsonObject
from keras_vac.experiments.commands import Options
from keras_vac.experiments.running import check_jobs, run_jobs
from keras_vac.experiments.study import MEASURES, Study
from keras_vac.experiments.tables import TABLES, Job
from keras_vac.results.comparison import read_results

_FORMAT = 1


def reproduce(name: str, jobs: Sequence[Job], output: Path, options: Options) -> str:
    """Train and score each job, then write `<name>.md` and `<name>.json`. Returns the Markdown."""
    table = TABLES[name]
    json_file = output / f"{name}.json"
    markdown_file = output / f"{name}.md"
    heading = f"## {table.title}".encode()
    check_replaceable(json_file, lambda content: b'"published_recipe"' in content)
    check_replaceable(markdown_file, lambda content: content.startswith(heading))
    check_jobs(jobs, options)

    run_jobs(jobs, table.suites, options)

    summary = summarise(name, table, jobs)
    markdown = as_markdown(summary)
    write_texts({json_file: json_text(summary), markdown_file: markdown})
    return markdown


def summarise(name: str, table: Study, jobs: Sequence[Job]) -> JsonObject:
    """The content of `<name>.json`, from the `results.json` of each job."""
    jobs_by_row: dict[str, list[Job]] = {}
    for job in jobs:
        jobs_by_row.setdefault(job.row.name, []).append(job)
    rows = [_summarise_row(row_jobs, table.measures) for row_jobs in jobs_by_row.values()]
    return {"format": _FORMAT, "table": name, "title": table.title, "rows": rows}


def _summarise_row(jobs: Sequence[Job], measures: Sequence[str]) -> JsonObject:
    """`jobs` are one row's, at each seed."""
    row = jobs[0].row
    models = [_scored_model(job) for job in jobs]
    published = dict(zip(measures, row.published, strict=False))
    figures = {}
    for measure in measures:
        values = [MEASURES[measure].value_in(model) for model in models]
        figures[measure] = _figure(values, published.get(measure))
    return {
        "name": row.name,
        "settings": {name: value for name, value in jobs[0].choices.items() if name != "seed"},
        "seeds": [job.choices["seed"] for job in jobs],
        "test_images": models[0]["clean"]["images"],
        "corruptions_source": models[0].get("corruptions", {}).get("source"),
        "published_recipe": row.recipe,
        "figures": figures,
    }


def _scored_model(job: Job) -> JsonObject:
    models = read_results(job.evaluation)["models"]
    return next(iter(models.values()))


def _figure(values: list[float | None], published: float | None) -> JsonObject:
    known = [value for value in values if value is not None]
    return {
        "mean": statistics.fmean(known) if known else None,
        "spread": statistics.stdev(known) if len(known) > 1 else None,
        "values": values,
        "published": published,
    }


def as_markdown(summary: JsonObject) -> str:
    """A heading, the table, and a line that says how its figures were made."""
    rows = summary["rows"]
    measures = list(rows[0]["figures"])
    published = [measure for measure in measures if _was_published(measure, rows)]

    header = ["Row", *measures]
    header += [f"{measure}, published" for measure in published]
    body = []
    for row in rows:
        figures = row["figures"]
        ours = [with_spread(figure) for figure in figures.values()]
        theirs = [_number(figures[measure]["published"]) for measure in published]
        body.append([row["name"], *ours, *theirs])

    notes = _notes(rows, has_published_figures=bool(published))
    return f"## {summary['title']}\n\n{_markdown_table(header, body)}\n\n{notes}\n"


def with_spread(figure: JsonObject) -> str:
    """The mean over the seeds, and their standard deviation if there are several."""
    mean = _number(figure["mean"])
    if figure["spread"] is None:
        return mean
    return f"{mean} ± {_number(figure['spread'])}"


def _number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.2f}"


def _was_published(measure: str, rows: Sequence[JsonObject]) -> bool:
    return any(row["figures"][measure]["published"] is not None for row in rows)


def _markdown_table(header: list[str], body: list[list[str]]) -> str:
    """The first column is aligned left, and the rest right."""
    columns = zip(header, *body, strict=True)
    name_width, *widths = [max(map(len, column)) for column in columns]
    rule = ["-" * name_width]
    rule += [":".rjust(width, "-") for width in widths]
    lines = []
    for name, *figures in [header, rule, *body]:
        cells = [name.ljust(name_width)]
        cells += [figure.rjust(width) for figure, width in zip(figures, widths, strict=True)]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _notes(rows: Sequence[JsonObject], has_published_figures: bool) -> str:
    seeds = _listed_once(rows[0]["seeds"])
    recipes = _listed_once(row["settings"]["recipe"] for row in rows)
    test_images = _listed_once(row["test_images"] for row in rows)
    sources = _listed_once(row["corruptions_source"] for row in rows)
    notes = [
        f"Percent, as mean ± standard deviation over seeds {seeds}.",
        f"Recipe: {recipes}.",
        f"Test images: {test_images}.",
    ]
    if sources:
        notes.append(f"Corruptions: {sources}.")
    if has_published_figures:
        published_recipes = _listed_once(row["published_recipe"] for row in rows)
        notes.append(f"The published figures are for the full {published_recipes} recipe.")
    return " ".join(notes)


def _listed_once(values: Iterable[object]) -> str:
    texts = [str(value) for value in values if value is not None]
    return ", ".join(dict.fromkeys(texts))

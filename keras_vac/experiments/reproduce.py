"""Running a table's jobs, and its figures over the seeds beside the published ones."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import (
    check_replaceable,
    json_text,
    read_json,
    remove,
    write_json,
    write_texts,
)
from keras_vac.data.published import open_published
from keras_vac.evaluation.evaluate import evaluate
from keras_vac.experiments.tables import MEASURES, TABLES, Job, Study
from keras_vac.records.config import differences
from keras_vac.records.run_folder import RunFolder
from keras_vac.results.comparison import read_results
from keras_vac.training.preparing import set_up
from keras_vac.training.reading import Handling
from keras_vac.training.request import Request
from keras_vac.training.resolving import resolve_settings
from keras_vac.training.run import run_without_report

_FORMAT = 1


def reproduce(
    name: str,
    jobs: Sequence[Job],
    output: Path,
    train_options: Mapping[str, Any],
    scoring: Mapping[str, Any],
) -> str:
    """Train and score each job, then write `<name>.md` and `<name>.json`. Returns the Markdown."""
    table = TABLES[name]
    check_replaceable(output / f"{name}.json", lambda content: b'"published_recipe"' in content)
    check_replaceable(
        output / f"{name}.md", lambda content: content.startswith(f"## {table.title}".encode())
    )
    _check(jobs, train_options, scoring)
    for number, job in enumerate(jobs, 1):
        trained = RunFolder(job.folder).finished
        known_suites = _suites_scored(job, scoring) if trained else []
        is_done = set(table.suites) <= set(known_suites)
        state = "finished" if is_done else "scoring" if trained else "training"
        print(
            f"[{number}/{len(jobs)}] {job.row.name}, seed {job.choices['seed']}: {state}",
            flush=True,
        )
        if is_done:
            continue
        remove(_request_file(job))
        if not trained:
            run_without_report(Request(job.choices, job.folder, **train_options))
        # Another table's suites are kept, so that tables which share this row do not undo each other's work.
        suites = list(dict.fromkeys([*known_suites, *table.suites]))
        evaluate({job.row.name: job.folder}, job.choices["data"], suites, **scoring).save(
            job.evaluation
        )
        write_json(
            _request_file(job),
            {"format": _FORMAT, "suites": suites, "scoring": _what_counts(scoring)},
        )
        keras.utils.clear_session()

    summary = summarise(name, table, jobs)
    markdown = as_markdown(summary)
    write_texts({output / f"{name}.json": json_text(summary), output / f"{name}.md": markdown})
    return markdown


def _check(
    jobs: Sequence[Job], train_options: Mapping[str, Any], scoring: Mapping[str, Any]
) -> None:
    """Read each data set once, and refuse now what a later row would refuse after hours."""
    read: dict[tuple[str, str, Handling], Any] = {}
    for job in jobs:
        earlier = run.config() if (run := RunFolder.around(job.folder)) else None
        key = job.choices["data"], job.choices["recipe"], Handling.of(earlier)
        if key not in read:
            request = Request(job.choices, job.folder, **train_options)
            data = set_up(request, earlier).data
            read[key] = data.train.typical_shape()[0], data.fingerprint
            if location := scoring.get("corruptions_from"):
                open_published(location, data.test, request.data_dir)
        picture_size, fingerprint = read[key]
        settings = asdict(resolve_settings(job.choices, picture_size, earlier)) | {
            "data": fingerprint
        }
        before = asdict(earlier.settings) | {"data": earlier.data.fingerprint} if earlier else {}
        if changes := differences(before, settings):
            raise InputError(
                f"{job.folder} holds a run with other settings: {changes}. Choose another --output."
            )


def _suites_scored(job: Job, scoring: Mapping[str, Any]) -> list[str]:
    if not (_request_file(job).exists() and (job.evaluation / "results.json").exists()):
        return []
    request = read_json(_request_file(job), _FORMAT)
    return request["suites"] if request["scoring"] == _what_counts(scoring) else []


def _what_counts(scoring: Mapping[str, Any]) -> dict[str, Any]:
    return {option: scoring.get(option) for option in ("limit", "corruptions_from")}


def _request_file(job: Job) -> Path:
    return job.evaluation / "request.json"


def summarise(name: str, table: Study, jobs: Sequence[Job]) -> dict[str, Any]:
    """From the `results.json` of each job."""
    rows = []
    for row_name in dict.fromkeys(job.row.name for job in jobs):
        own = [job for job in jobs if job.row.name == row_name]
        scored = [next(iter(read_results(job.evaluation)["models"].values())) for job in own]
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
    return {"format": _FORMAT, "table": name, "title": table.title, "rows": rows}


def as_markdown(summary: dict[str, Any]) -> str:
    rows = summary["rows"]
    measures = list(rows[0]["figures"])
    was_published = [
        m for m in measures if any(row["figures"][m]["published"] is not None for row in rows)
    ]
    lines = [["Row", *measures, *(f"{measure}, published" for measure in was_published)]]
    for row in rows:
        published = (row["figures"][measure]["published"] for measure in was_published)
        ours = map(with_spread, row["figures"].values())
        lines.append(
            [row["name"], *ours, *("-" if value is None else f"{value:.2f}" for value in published)]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    grid = [
        f"| {' | '.join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |"
        for name, *cells in lines
    ]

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
        notes.append(
            f"The published figures are for the full {each(row['published_recipe'] for row in rows)} recipe."
        )
    return "\n".join([f"## {summary['title']}", "", *grid, "", " ".join(notes), ""])


def with_spread(figure: dict[str, Any]) -> str:
    if figure["mean"] is None:
        return "-"
    return f"{figure['mean']:.2f}" + (
        "" if figure["spread"] is None else f" ± {figure['spread']:.2f}"
    )

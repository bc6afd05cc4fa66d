"""Running a table's jobs, and skipping what is finished."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras

from keras_vac.data.published import open_published
from keras_vac.errors import InputError
from keras_vac.evaluation.evaluate import evaluate
from keras_vac.experiments.plan import Job
from keras_vac.experiments.summary import as_markdown, summarise
from keras_vac.experiments.tables import TABLES
from keras_vac.files import check_replaceable, json_text, read_json, remove, write_json, write_texts
from keras_vac.runs import RunFolder
from keras_vac.training.folder import differing
from keras_vac.training.inputs import keeps_copies_together, read_inputs
from keras_vac.training.recipes import settle
from keras_vac.training.run import train

_FORMAT = 1


def reproduce(
    name: str, jobs: Sequence[Job], output: Path, train_options: Mapping[str, Any], scoring: Mapping[str, Any]
) -> str:
    """Train and score each job, then write `<name>.md` and `<name>.json`. Returns the Markdown."""
    table = TABLES[name]
    check_replaceable(output / f"{name}.json", lambda content: b'"published_recipe"' in content)
    check_replaceable(output / f"{name}.md", lambda content: content.startswith(f"## {table.title}".encode()))
    _check(jobs, train_options, scoring)
    for number, job in enumerate(jobs, 1):
        trained = RunFolder(job.folder).finished
        known_suites = _suites_scored(job, scoring) if trained else []
        is_done = set(table.suites) <= set(known_suites)
        state = "finished" if is_done else "scoring" if trained else "training"
        print(f"[{number}/{len(jobs)}] {job.row.name}, seed {job.choices['seed']}: {state}", flush=True)
        if is_done:
            continue
        remove(_request_file(job))
        if not trained:
            train(job.choices, job.folder, **train_options)
        # Another table's suites are kept, so that tables which share this row do not undo each other's work.
        suites = list(dict.fromkeys([*known_suites, *table.suites]))
        evaluate({job.row.name: job.folder}, job.choices["data"], suites, **scoring).save(job.evaluation)
        write_json(_request_file(job), {"format": _FORMAT, "suites": suites, "scoring": _what_counts(scoring)})
        keras.utils.clear_session()

    summary = summarise(name, table, jobs)
    markdown = as_markdown(summary)
    write_texts({output / f"{name}.json": json_text(summary), output / f"{name}.md": markdown})
    return markdown


def _check(jobs: Sequence[Job], train_options: Mapping[str, Any], scoring: Mapping[str, Any]) -> None:
    """Read each data set once, and refuse now what a later row would refuse after hours."""
    read: dict[tuple[str, str, bool], Any] = {}
    for job in jobs:
        key = job.choices["data"], job.choices["recipe"], keeps_copies_together(RunFolder(job.folder))
        if key not in read:
            options = train_options.get("data_dir"), bool(train_options.get("skip_bad_files"))
            _, inputs = read_inputs(job.choices, *options, key[2])
            read[key] = inputs.train.typical_shape()[0], inputs.fingerprint
            if location := scoring.get("corruptions_from"):
                open_published(location, inputs.test, options[0])
        picture_size, fingerprint = read[key]
        settings = asdict(settle(job.choices, picture_size)) | {"data": fingerprint}
        if run := RunFolder.around(job.folder):
            recorded = run.config()
            if differences := differing(recorded["settings"] | {"data": recorded["data"]["fingerprint"]}, settings):
                raise InputError(
                    f"{job.folder} holds a run with other settings: {differences}. Choose another --output."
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

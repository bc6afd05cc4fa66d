"""Training and scoring a table's jobs, without repeating what is finished."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import read_json, remove, write_json
from keras_vac._utils.types import JsonObject
from keras_vac.data.published import open_published
from keras_vac.evaluation.evaluate import evaluate
from keras_vac.experiments.commands import Options
from keras_vac.experiments.tables import Job
from keras_vac.images.framing import Size
from keras_vac.records.config import RunConfig, differences
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.preparing import set_up
from keras_vac.training.reading import Handling
from keras_vac.training.request import Request
from keras_vac.training.resolving import resolve_settings
from keras_vac.training.run import run_without_report

_REQUEST_FORMAT = 1


class _DataFacts(NamedTuple):
    picture_size: Size
    fingerprint: str


def check_jobs(jobs: Sequence[Job], options: Options) -> None:
    """Read each data set once, and refuse now what a later row would refuse after hours."""
    known: dict[tuple[str, str, Handling], _DataFacts] = {}
    for job in jobs:
        run = RunFolder.around(job.folder)
        earlier = run.config() if run else None
        key = (job.choices["data"], job.choices["recipe"], Handling.of(earlier))
        if key not in known:
            known[key] = _read_data(job, options, earlier)
        _check_settings(job, known[key], earlier)


def run_jobs(jobs: Sequence[Job], suites: Sequence[str], options: Options) -> None:
    """Train each job and score it on `suites`, unless that has been done."""
    for number, job in enumerate(jobs, start=1):
        heading = f"[{number}/{len(jobs)}] {job.title}"
        if not RunFolder(job.folder).finished:
            print(f"{heading}: training", flush=True)
            remove(_request_file(job))
            run_without_report(_request_for(job, options))
            _score(job, suites, options)
            continue

        scored = _suites_scored(job, options)
        if set(suites) <= set(scored):
            print(f"{heading}: finished", flush=True)
            continue
        print(f"{heading}: scoring", flush=True)
        remove(_request_file(job))
        # Tables may share this row. The others' suites are kept, so that their work is not undone.
        all_suites = list(dict.fromkeys([*scored, *suites]))
        _score(job, all_suites, options)


def _request_for(job: Job, options: Options) -> Request:
    return Request(
        job.choices, job.folder, data_dir=options.data_dir, skip_bad_files=options.skip_bad_files
    )


def _read_data(job: Job, options: Options, earlier: RunConfig | None) -> _DataFacts:
    data = set_up(_request_for(job, options), earlier).data
    picture_size, _ = data.train.typical_shape()
    if options.corruptions_from:
        # Opening the set checks that it is whole.
        open_published(options.corruptions_from, data.test, options.data_dir)
    return _DataFacts(picture_size, data.fingerprint)


def _check_settings(job: Job, data: _DataFacts, earlier: RunConfig | None) -> None:
    """Refuse settings that make no run, or another run than the one in the job's folder."""
    settings = resolve_settings(job.choices, data.picture_size, earlier)
    if earlier is None:
        return
    before = asdict(earlier.settings) | {"data": earlier.data.fingerprint}
    now = asdict(settings) | {"data": data.fingerprint}
    changes = differences(before, now)
    if changes:
        raise InputError(
            f"{job.folder} holds a run with other settings: {changes}. Choose another --output."
        )


def _score(job: Job, suites: Sequence[str], options: Options) -> None:
    results = evaluate(
        {job.row.name: job.folder},
        job.choices["data"],
        suites,
        limit=options.test_limit,
        corruptions_from=options.corruptions_from,
        data_dir=options.data_dir,
        skip_bad_files=options.skip_bad_files,
    )
    results.save(job.evaluation)
    request = {"format": _REQUEST_FORMAT, "suites": suites, "scoring": _scoring_record(options)}
    write_json(_request_file(job), request)
    keras.utils.clear_session()


def _suites_scored(job: Job, options: Options) -> list[str]:
    """Those that the job's results hold, if they were scored with these options."""
    results_file = job.evaluation / "results.json"
    if not _request_file(job).exists() or not results_file.exists():
        return []
    request = read_json(_request_file(job), _REQUEST_FORMAT)
    if request["scoring"] != _scoring_record(options):
        return []
    return request["suites"]


def _scoring_record(options: Options) -> JsonObject:
    """The options that change the figures."""
    return {"limit": options.test_limit, "corruptions_from": options.corruptions_from}


def _request_file(job: Job) -> Path:
    """It says how the job's results were scored, and exists only once they are whole."""
    return job.evaluation / "request.json"

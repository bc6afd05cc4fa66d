"""The options that all of a table's jobs share, and the commands that would do a job by hand."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from keras_vac.experiments.tables import Job


@dataclass(frozen=True)
class Options:
    """The flags of `reproduce` that are no settings: how the data are read, and what is scored."""

    data_dir: str | None
    skip_bad_files: bool
    test_limit: int | None
    corruptions_from: str | None


def commands_for(job: Job, suites: Sequence[str], options: Options) -> list[str]:
    """Its `train` command and its `evaluate` command."""
    reading: dict[str, object] = {"data_dir": options.data_dir}
    if options.skip_bad_files:
        reading["skip_bad_files"] = True
    train = {**job.choices, **reading, "output": job.folder}
    evaluate = {
        "data": job.choices["data"],
        "suites": suites,
        **reading,
        "limit": options.test_limit,
        "corruptions_from": options.corruptions_from,
        "output": job.evaluation,
    }
    return [
        shlex.join(["keras-vac", "train", *_as_flags(train)]),
        shlex.join(["keras-vac", "evaluate", str(job.folder), *_as_flags(evaluate)]),
    ]


def _as_flags(values: Mapping[str, object]) -> list[str]:
    return [_as_flag(name, value) for name, value in values.items() if value is not None]


def _as_flag(name: str, value: object) -> str:
    if value is True:
        return f"--{name}"
    if value is False:
        return f"--no{name}"
    if isinstance(value, tuple | list):
        value = ",".join(str(item) for item in value)
    return f"--{name}={value}"

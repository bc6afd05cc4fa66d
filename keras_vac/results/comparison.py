"""Reading the results of evaluations, and finding which of their models may be compared."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike, read_json
from keras_vac._utils.types import JsonObject
from keras_vac.results.merging import merged
from keras_vac.results.schema import FORMAT, Model, Models, Results, blocks_of, first_fault
from keras_vac.results.statistics import Groups, paired_interval, unpack_counts, unpack_numbers


def read_results(paths: PathLike | Iterable[PathLike]) -> Results:
    """Read `results.json` files, or folders that hold one, as a single set of results."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    files = {}
    for path in map(Path, paths):
        if path.is_dir():
            path = path / "results.json"
        files[path.resolve()] = _read_checked(path)
    if not files:
        raise InputError("No results were named. Give a results.json, or a folder that holds one.")
    if len(files) == 1:
        return next(iter(files.values()))
    return merged(files)


def _read_checked(source: Path) -> Results:
    if not source.exists():
        raise InputError(
            f"{source} does not exist. Give a results.json, or a folder that holds one."
        )
    advice = "Give a file that keras-vac evaluate wrote."
    try:
        results = read_json(source, FORMAT)
    except RecursionError as error:
        raise InputError(f"{source} is nested too deeply. {advice}") from error
    fault = first_fault(results)
    if fault:
        escaped = repr(fault)[1:-1]  # It quotes the file's keys, which may hold line breaks.
        raise InputError(f"Cannot use {source}: {escaped}. {advice}")
    return results


class Estimate(NamedTuple):
    """A percentage and its 95% interval, which is empty where none was stored."""

    value: float
    interval: Sequence[float] = ()


@dataclass(frozen=True, eq=False)
class Score:
    """One model's error on one suite."""

    model: str
    error: float
    interval: list[float]
    per_image: np.ndarray  # The share of the suite's cells in which each image was wrong.
    images: Hashable
    conditions: Hashable  # What was done to the images.
    groups: Groups = None

    def comparable_with(self, other: "Score") -> bool:
        return self.images == other.images and self.conditions == other.conditions


@dataclass(frozen=True)
class Gap:
    """One error minus another, in points, with its paired interval."""

    points: float
    interval: list[float]

    @property
    def within_noise(self) -> bool:
        return self.interval[0] <= 0 <= self.interval[1]


def measure_name(suite: str) -> str:
    key, _, name = suite.partition(".")
    names = {
        "clean": "clean error",
        "corruptions": "mCE",
        "field": f"error on {name}",
        "conditions": f"mean error under {name}",
    }
    return names.get(key, f"mean error in the {suite} sweep")


def scores(models: Models, suite: str) -> dict[str, Score]:
    """The score of each model that ran `suite`."""
    found = {}
    for name, block in blocks_of(models, suite).items():
        if "per_image" not in block:
            continue
        model = models[name]
        per_image = unpack_counts(block["per_image"]) / float(block.get("cells", 1))
        fingerprint = block.get("fingerprint") or model["images"]["fingerprint"]
        found[name] = Score(
            model=name,
            error=_overall_error(block),
            interval=block["interval"],
            per_image=per_image,
            images=(fingerprint, per_image.size),
            conditions=_conditions(block),
            groups=groups_of(model, suite, per_image.size),
        )
    return found


def _overall_error(block: JsonObject) -> float:
    if "mce" in block:
        return block["mce"]
    if "mean_error" in block:
        return block["mean_error"]
    return block["error"]


def _conditions(block: JsonObject) -> Hashable:
    settings = [block.get(key) for key in ("source", "table", "cells", "levels", "budget_seed")]
    factors = block.get("factors", ())
    return repr(settings), tuple(factors)


def groups_of(model: Model, suite: str, count: int) -> Groups:
    """The groups of the `count` images that a suite scored."""
    key, _, name = suite.partition(".")
    images = model["images"]
    if key == "field":  # A field has images of its own.
        images = model["field"][name]
    if not images.get("groups"):
        return None
    groups = unpack_numbers(images["groups"])
    if len(groups) != count:  # A published set has images of its own too.
        return None
    return groups


def ranking(models: Models, suite: str) -> list[Score]:
    """The largest set of models that took the very same test, lowest error first."""
    all_scores = scores(models, suite).values()
    largest: list[Score] = []
    for score in all_scores:
        comparable = [other for other in all_scores if other.comparable_with(score)]
        if len(comparable) > len(largest):
            largest = comparable
    return sorted(largest, key=lambda score: score.error)


def gap(first: Score, second: Score) -> Gap:
    """`first` minus `second`, which must be comparable."""
    interval = paired_interval(first.per_image, second.per_image, first.groups)
    return Gap(first.error - second.error, interval)

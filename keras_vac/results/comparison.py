"""Reading and joining the results of several evaluations, and finding which of their models may be compared."""

import os
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike, read_json
from keras_vac.results.schema import FORMAT, Models, Results, blocks_of, first_fault
from keras_vac.results.statistics import Groups, paired_interval, unpack_counts, unpack_numbers


def merged(files: dict[Path, Results]) -> Results:
    """One dict with every file's models. A name that several files use gains its folder: `vac (monday)`."""
    uses = Counter(name for results in files.values() for name in results["models"])
    taken = {name for name, count in uses.items() if count == 1}
    models: dict[str, Any] = {}
    versions: dict[str, list[str]] = {}
    for path, results in files.items():
        renamed = {}
        for name in results["models"]:
            if uses[name] > 1:
                namesakes = [
                    other for other in files if other != path and name in files[other]["models"]
                ]
                renamed[name] = _unused(f"{name} ({_shortest_label(path, namesakes)})", taken)
                taken.add(renamed[name])
        for corruptions in blocks_of(results["models"], "corruptions").values():
            for example in corruptions.get("examples", []):
                example["predictions"] = {
                    renamed.get(name, name): said for name, said in example["predictions"].items()
                }
        models |= {renamed.get(name, name): model for name, model in results["models"].items()}
        for library, version in results["versions"].items():
            versions.setdefault(library, []).extend(version.split(", "))
    joined = {library: ", ".join(dict.fromkeys(seen)) for library, seen in versions.items()}
    return {"format": FORMAT, "versions": joined, "models": models}


def _shortest_label(path: Path, others: list[Path]) -> str:
    """The fewest trailing folders that tell `path` from `others`; its file name, if they share a folder."""
    for depth in range(1, len(path.parts)):
        folders = path.parent.parts[-depth:]
        if all(other.parent.parts[-depth:] != folders for other in others):
            return Path(*folders).as_posix()
    return f"{path.parent.name}/{path.name}"


def _unused(name: str, taken: set[str]) -> str:
    candidates = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)


def read_results(paths: PathLike | Iterable[PathLike]) -> Results:
    """Read one or several `results.json` files, or folders that hold one, as a single set of results."""
    files = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        source = path / "results.json" if path.is_dir() else path
        files[source.resolve()] = _read_checked(source)
    if not files:
        raise InputError("No results were named. Give a results.json, or a folder that holds one.")
    return merged(files) if len(files) > 1 else next(iter(files.values()))


def _read_checked(source: Path) -> Results:
    if not source.exists():
        raise InputError(
            f"{source} does not exist. Give a results.json, or a folder that holds one."
        )
    try:
        results = read_json(source, FORMAT)
    except RecursionError as error:
        raise InputError(
            f"{source} is nested too deeply. Give a file that keras-vac evaluate wrote."
        ) from error
    if fault := first_fault(results):
        raise InputError(
            f"Cannot use {source}: {repr(fault)[1:-1]}. Give a file that keras-vac evaluate wrote."
        )
    return results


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
        return (self.images, self.conditions) == (other.images, other.conditions)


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
    names = {"clean": "clean error", "corruptions": "mCE", "field": f"error on {name}"}
    names["conditions"] = f"mean error under {name}"
    return names.get(key, f"mean error in the {suite} sweep")


def scores(models: Models, suite: str) -> dict[str, Score]:
    """The score of each model that ran `suite`."""
    found = {}
    for name, block in (
        item for item in blocks_of(models, suite).items() if "per_image" in item[1]
    ):
        error = next(block[key] for key in ("mce", "mean_error", "error") if key in block)
        conditions = (
            repr([block.get(key) for key in ("source", "table", "cells", "levels", "budget_seed")]),
            tuple(block.get("factors", ())),
        )
        per_image = unpack_counts(block["per_image"]) / float(block.get("cells", 1))
        images = block.get("fingerprint") or models[name]["images"]["fingerprint"], per_image.size
        groups = groups_of(models[name], suite, per_image.size)
        found[name] = Score(name, error, block["interval"], per_image, images, conditions, groups)
    return found


def groups_of(model: Mapping[str, Any], suite: str, count: int) -> Groups:
    """Of the `count` images that a suite scored. A field has images of its own, and so has a published set."""
    key, _, name = suite.partition(".")
    packed = (model[key][name] if key == "field" else model["images"]).get("groups")
    groups = unpack_numbers(packed) if packed else None
    return groups if groups is not None and len(groups) == count else None


def ranking(models: Models, suite: str) -> list[Score]:
    """The largest set of models that took the very same test, lowest error first."""
    everyone = scores(models, suite).values()
    groups = [[other for other in everyone if other.comparable_with(score)] for score in everyone]
    largest: list[Score] = max(groups, key=len, default=[])
    return sorted(largest, key=lambda score: score.error)


def gap(first: Score, second: Score) -> Gap:
    """`first` minus `second`, which must be comparable."""
    return Gap(
        first.error - second.error, paired_interval(first.per_image, second.per_image, first.groups)
    )

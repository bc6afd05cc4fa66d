"""The benchmark's mCE, on generated or on published images, and corruptions that are asked for by themselves."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac._utils.progress import progress
from keras_vac.corruptions import BENCHMARK, GROUPS, VALIDATION, corrupt_severities, jpeg_round_trip
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption, corrupt_numbered
from keras_vac.corruptions.strengths import SEVERITIES, table_for
from keras_vac.data.cache import Cache
from keras_vac.data.published import open_published
from keras_vac.data.split import Split
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.evaluation.scoring import Change, Chunk, Trial, score
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.images.framing import Size, thumbnail
from keras_vac.results.schema import Corruptions, Example
from keras_vac.results.statistics import error_interval, mean_interval, pack_counts, ratio_interval

# ImageNet-C's files were saved at this quality after they were corrupted, and that shifts the scores.
_IMAGENET_C_QUALITY = 85
# As published with ImageNet-C, in the benchmark's order.
_ALEXNET_ERRORS = [
    0.886428,
    0.894468,
    0.922640,
    0.819880,
    0.826268,
    0.785948,
    0.798360,
    0.866816,
    0.826572,
    0.819324,
]
_ALEXNET_ERRORS += [0.564592, 0.853204, 0.646056, 0.717840, 0.606500]
_EXAMPLES, _EXAMPLE_SEVERITY = 6, 3


class Conditions(Suite):
    """Corruptions beside mCE. One of the benchmark's has the very images that it has in mCE."""

    def __init__(
        self, corruptions: Sequence[Corruption], cache: Cache, group: str | None = None
    ) -> None:
        self.corruptions, self._cache, self.group = corruptions, cache, group

    def changes(self, size: Size) -> list[Change]:
        return [
            _benchmark_change(one.name, self._cache)
            if one.name in (*BENCHMARK, *VALIDATION) and one is CORRUPTIONS[one.name]
            else Change(f"own/{one.name}", SEVERITIES, partial(_at_each_severity, one))
            for one in self.corruptions
        ]

    def block(self, trial: Trial) -> dict[str, Any]:
        return {
            change.name.partition("/")[2]: self.condition(trial, change)
            for change in self.changes(trial.framing.size)
        }


class Benchmark(Suite):
    key = "corruptions"

    def __init__(self, cache: Cache, budget: Budget) -> None:
        self._cache, self._budget = cache, budget

    def changes(self, size: Size) -> list[Change]:
        if self._budget.cells == ALL_CELLS:
            return [_benchmark_change(name, self._cache) for name in BENCHMARK]
        return [_budgeted_change(name, self._budget) for name in BENCHMARK]

    def check(self, trials: Trials) -> None:
        self._budget.check(len(next(iter(trials.values())).images))

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        blocks = {}
        for name, trial in trials.items():
            changes = self.changes(trial.framing.size)
            wrong = np.array([trial.wrong(change.name) for change in changes])
            blocks[name] = _summary(
                trial, wrong, self._budget, "generated", table_for(*trial.framing.size)
            )
            rivals = [one for one in trials.values() if one.framing == trial.framing]
            blocks[name]["examples"] = _examples(trial, rivals, changes)
        return blocks


class PublishedBenchmark(Suite):
    """The set is scored by its own labels, so its order need not be that of the clean images."""

    key = "corruptions"

    def __init__(self, location: PathLike, selection: Selection, budget: Budget) -> None:
        self._location, self._selection, self._budget = location, selection, budget

    def check(self, trials: Trials) -> None:
        clean = next(iter(trials.values())).images
        self._set = open_published(self._location, clean.whole or clean, self._selection.data_dir)
        self._images = self._cell(BENCHMARK[0], 1)
        self._first = _on_published(trials, self._images)
        self._budget.check(len(self._images))

    def other_predictions(self, trial: Trial) -> float:
        return len(self._images) * self._budget.cells

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        picks = self._budget.picks(0, len(self._images))
        wrong = {model: np.zeros_like(picks) for model in trials}
        with progress(f"Scoring {self._set.source}", ALL_CELLS) as advance:
            for row, level in np.ndindex(picks.shape[:2]):
                images = self._cell(name := BENCHMARK[row], severity := SEVERITIES[level])
                if not np.array_equal(images.labels, self._images.labels):
                    raise InputError(
                        f"{name} {severity} has other labels than the rest. Download the set again."
                    )
                picked = np.flatnonzero(picks[row, level])
                score(
                    cell := _on_published(trials, images.take(picked)), lambda size: (), label=None
                )
                for model, trial in cell.items():
                    wrong[model][row, level, picked] = (
                        trial.answers != self._first[model].classes.targets[picked]
                    )
                advance(1)
        source = self._set.source
        return {
            name: _summary(trial, wrong[name], self._budget, source, None)
            for name, trial in self._first.items()
        }

    def _cell(self, name: str, severity: int) -> Split:
        return self._set.cell(name, severity).limited(self._selection.limit, self._selection.seed)


def _on_published(trials: Trials, images: Split) -> dict[str, Trial]:
    cell = {}
    for model, trial in trials.items():
        # The published pictures are cropped already, and cropping them again is a known way to get wrong scores.
        (predictor := copy.copy(trial.predictor)).framing = replace(
            trial.framing, crop_fraction=1.0
        )
        cell[model] = Trial(model, predictor, images, trial.seed)
    return cell


def _at_each_severity(corruption: Corruption, chunk: Chunk) -> list[np.ndarray]:
    return [
        corruption.at(severity, chunk.images, chunk.seed, chunk.start) for severity in SEVERITIES
    ]


def _as_published(images: np.ndarray) -> np.ndarray:
    is_imagenet = len(images) and table_for(*images.shape[1:3]) == "imagenet"
    return jpeg_round_trip(images, _IMAGENET_C_QUALITY) if is_imagenet else images


def _generated(name: str, chunk: Chunk) -> np.ndarray:
    batches = corrupt_severities(chunk.images, name, seed=chunk.seed, start=chunk.start)
    return np.stack([_as_published(one) for one in batches])


@dataclass(frozen=True, kw_only=True)
class _Budgeted(Change):
    budget: Budget
    row: int

    def picked(self, start: int, count: int) -> np.ndarray:
        return self.budget.picks(start, count)[self.row]


def _budgeted_change(name: str, budget: Budget) -> Change:
    """Its images are among those of `_benchmark_change`, and too few to be worth the cache."""

    def make(chunk: Chunk) -> Iterator[np.ndarray]:
        for severity, picked in zip(
            SEVERITIES, change.picked(chunk.start, len(chunk.images)), strict=True
        ):
            numbers = (chunk.start + np.flatnonzero(picked)).tolist()
            yield _as_published(
                corrupt_numbered(chunk.images[picked], name, severity, chunk.seed, numbers)
            )

    change = _Budgeted(
        f"budgeted/{name}", SEVERITIES, make, budget=budget, row=BENCHMARK.index(name)
    )
    return change


def _benchmark_change(name: str, cache: Cache) -> Change:
    def make(chunk: Chunk) -> np.ndarray:
        key = (
            chunk.digest,
            *chunk.images.shape,
            chunk.start,
            name,
            int(chunk.seed),
            _IMAGENET_C_QUALITY,
        )
        return cache.fetch(key, partial(_generated, name, chunk))

    return Change(f"benchmark/{name}", SEVERITIES, make)


def _summary(
    trial: Trial, wrong: np.ndarray, budget: Budget, source: str, table: str | None
) -> Corruptions:
    """`wrong` is (corruptions, severities, images), and counts where the budget picks."""
    picks = budget.picks(0, len(trial.images))
    wrong = wrong & picks
    mistakes, sizes, counts = wrong.sum(axis=2), picks.sum(axis=2), wrong.sum(axis=(0, 1))
    errors = dict(zip(BENCHMARK, (100 * mistakes / sizes).tolist(), strict=True))
    is_sharp = ~np.isin(BENCHMARK, GROUPS["blur"])
    sharp_counts, sharp_cells = (one[is_sharp].sum(axis=(0, 1)) for one in (wrong, picks))
    block: Corruptions = {
        "mce": float(100 * counts.mean() / budget.cells),
        "interval": mean_interval(counts / budget.cells, trial.groups),
        "non_blur_mce": float(100 * sharp_counts.sum() / sharp_cells.sum()),
        "non_blur_interval": ratio_interval(sharp_counts, sharp_cells, trial.groups),
        "groups": {
            group: float(np.mean([errors[name] for name in names]))
            for group, names in GROUPS.items()
        },
        "errors": errors,
        "intervals": {
            name: [
                _cell_interval(trial, *cell) for cell in zip(wrong[row], picks[row], strict=True)
            ]
            for row, name in enumerate(BENCHMARK)
        },
        "source": source,
        "table": table,
        "cells": int(budget.cells),
        "images": len(trial.images),
        "per_image": pack_counts(counts),
    }
    if budget.cells < ALL_CELLS:
        block["budget_seed"] = int(budget.seed)
    is_imagenet = len(trial.classes.names) == len(np.unique(trial.classes.targets)) == 1000
    if is_imagenet and table_for(*trial.framing.size) == "imagenet":
        block["alexnet_mce"] = float(
            np.mean(np.mean(list(errors.values()), axis=1) / _ALEXNET_ERRORS)
        )
    return block


def _cell_interval(trial: Trial, wrong: np.ndarray, picked: np.ndarray) -> list[float]:
    return error_interval(wrong[picked], None if trial.groups is None else trial.groups[picked])


def _examples(trial: Trial, rivals: list[Trial], changes: list[Change]) -> list[Example]:
    """Images that the model gets right only when clean: a seeded pick among those that most others get right."""
    picks, level, keys = [], SEVERITIES.index(_EXAMPLE_SEVERITY), {}
    for number, (name, change) in enumerate(zip(BENCHMARK, changes, strict=True)):
        lots = np.random.Generator(np.random.PCG64([trial.seed, number])).random(len(trial.images))
        merits = sum(~one.wrong(change.name)[level] for one in rivals) + lots
        merits[
            trial.wrong() | ~trial.wrong(change.name)[level] | ~change.picked(0, len(lots))[level]
        ] = -1
        picks.append((merits.max(), int(merits.argmax()), name))
        keys[name] = change.name
    distinct = {index: name for merit, index, name in sorted(picks) if merit >= 0}
    return [
        {
            "index": index,
            "corruption": name,
            "severity": _EXAMPLE_SEVERITY,
            "label": trial.classes.names[trial.classes.targets[index]],
            "predictions": {
                one.name: one.classes.names[one.changed[keys[name]][level, index]] for one in rivals
            },
            "clean": thumbnail(trial.framed([index])[0]),
            "corrupted": thumbnail(
                _generated(name, Chunk(trial.framed([index]), index, trial.seed))[level, 0]
            ),
        }
        for index, name in list(distinct.items())[::-1][:_EXAMPLES]
    ]

"""The benchmark's mCE, on generated or on published images, and corruptions that are asked for by themselves."""

import base64
import copy
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac._utils.progress import progress
from keras_vac.corruptions import BENCHMARK, GROUPS, VALIDATION, corrupt_severities, jpeg_round_trip
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption
from keras_vac.corruptions.strengths import SEVERITIES, table_for
from keras_vac.data.published import open_published
from keras_vac.evaluation.cache import CorruptionCache
from keras_vac.evaluation.scoring import Change, Chunk, Trial, score
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.base import Suite, Trials, curve
from keras_vac.images.framing import Size, as_pillow
from keras_vac.results.schema import Corruptions, Example

# ImageNet-C's files were saved at this quality after they were corrupted, and that shifts the scores.
_IMAGENET_C_QUALITY = 85
# As published with ImageNet-C, in the benchmark's order.
_ALEXNET_ERRORS = [0.886428, 0.894468, 0.922640, 0.819880, 0.826268, 0.785948, 0.798360, 0.866816, 0.826572, 0.819324]
_ALEXNET_ERRORS += [0.564592, 0.853204, 0.646056, 0.717840, 0.606500]
_EXAMPLES, _EXAMPLE_SEVERITY, _THUMBNAIL = 6, 3, (128, 128)


class Conditions(Suite):
    """Corruptions beside mCE. One of the benchmark's has the very images that it has in mCE."""

    def __init__(self, corruptions: Sequence[Corruption], cache: CorruptionCache, group: str | None = None) -> None:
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
            change.name.partition("/")[2]: self.condition(trial, change) for change in self.changes(trial.framing.size)
        }


class Benchmark(Suite):
    key = "corruptions"

    def __init__(self, cache: CorruptionCache) -> None:
        self._cache = cache

    def changes(self, size: Size) -> list[Change]:
        return [_benchmark_change(name, self._cache) for name in BENCHMARK]

    def check(self, trials: Trials) -> None:
        """It takes any image."""

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        blocks = {}
        for name, trial in trials.items():
            wrong = {corruption: trial.wrong(f"benchmark/{corruption}") for corruption in BENCHMARK}
            blocks[name] = _summary(trial, wrong, "generated", table_for(*trial.framing.size))
            blocks[name]["examples"] = _examples(
                trial, [one for one in trials.values() if one.framing == trial.framing]
            )
        return blocks


class PublishedBenchmark(Suite):
    """The set is scored by its own labels, so its order need not be that of the clean images."""

    key = "corruptions"

    def __init__(self, location: PathLike, selection: Selection) -> None:
        self._location, self._selection = location, selection

    def check(self, trials: Trials) -> None:
        clean = next(iter(trials.values())).images
        self._set = open_published(self._location, clean.whole or clean, self._selection.data_dir)
        self._first = self._trials(trials, BENCHMARK[0], 1)

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        wrong: dict[str, dict[str, Any]] = {model: {name: [] for name in BENCHMARK} for model in trials}
        with progress(f"Scoring {self._set.source}", len(BENCHMARK) * len(SEVERITIES)) as advance:
            for name, severity in ((name, severity) for name in BENCHMARK for severity in SEVERITIES):
                score(cell := self._trials(trials, name, severity), lambda size: (), label=None)
                for model, trial in cell.items():
                    if not np.array_equal(trial.images.labels, self._first[model].images.labels):
                        raise InputError(f"{name} {severity} has other labels than the rest. Download the set again.")
                    wrong[model][name].append(trial.wrong())
                advance(1)
        return {model: _summary(trial, wrong[model], self._set.source, None) for model, trial in self._first.items()}

    def _trials(self, trials: Trials, name: str, severity: int) -> dict[str, Trial]:
        images, cell = self._set.cell(name, severity).limited(self._selection.limit, self._selection.seed), {}
        for model, trial in trials.items():
            # The published pictures are cropped already, and cropping them again is a known way to get wrong scores.
            (predictor := copy.copy(trial.predictor)).framing = replace(trial.framing, crop_fraction=1.0)
            cell[model] = Trial(model, predictor, images, trial.seed)
        return cell


def _at_each_severity(corruption: Corruption, chunk: Chunk) -> list[np.ndarray]:
    return [corruption.at(severity, chunk.images, chunk.seed, chunk.start) for severity in SEVERITIES]


def _generated(name: str, chunk: Chunk) -> np.ndarray:
    table = table_for(*chunk.images.shape[1:3])
    batches = corrupt_severities(chunk.images, name, seed=chunk.seed, table=table, start=chunk.start)
    return np.stack([jpeg_round_trip(one, _IMAGENET_C_QUALITY) if table == "imagenet" else one for one in batches])


def _benchmark_change(name: str, cache: CorruptionCache) -> Change:
    def make(chunk: Chunk) -> np.ndarray:
        key = chunk.digest, chunk.start, name, int(chunk.seed), _IMAGENET_C_QUALITY
        return cache.fetch(key, (len(SEVERITIES), *chunk.images.shape), partial(_generated, name, chunk))

    return Change(f"benchmark/{name}", SEVERITIES, make)


def _summary(trial: Trial, wrong: Mapping[str, Any], source: str, table: str | None) -> Corruptions:
    curves = {name: curve(np.array(rows)) for name, rows in wrong.items()}
    overall, non_blur = (
        curve(np.concatenate([wrong[n] for n in wrong if n not in out])) for out in ((), GROUPS["blur"])
    )
    block: Corruptions = {
        "mce": overall["mean_error"],
        "interval": overall["interval"],
        "non_blur_mce": non_blur["mean_error"],
        "non_blur_interval": non_blur["interval"],
        "groups": {
            group: float(np.mean([curves[name]["errors"] for name in names])) for group, names in GROUPS.items()
        },
        "errors": {name: one["errors"] for name, one in curves.items()},
        "intervals": {name: one["intervals"] for name, one in curves.items()},
        "source": source,
        "table": table,
        "cells": overall["cells"],
        "images": len(trial.images),
        "per_image": overall["per_image"],
    }
    if (
        len(trial.classes.names) == len(np.unique(trial.classes.targets)) == 1000
        and table_for(*trial.framing.size) == "imagenet"
    ):
        block["alexnet_mce"] = float(
            np.mean(np.divide([one["mean_error"] for one in curves.values()], _ALEXNET_ERRORS))
        )
    return block


def _examples(trial: Trial, rivals: list[Trial]) -> list[Example]:
    """Images that the model gets right only when clean: a seeded pick among those that most others get right."""
    picks, level = [], SEVERITIES.index(_EXAMPLE_SEVERITY)
    for number, name in enumerate(BENCHMARK):
        lots = np.random.Generator(np.random.PCG64([trial.seed, number])).random(len(trial.images))
        merits = sum(~one.wrong(f"benchmark/{name}")[level] for one in rivals) + lots
        merits[trial.wrong() | ~trial.wrong(f"benchmark/{name}")[level]] = -1
        picks.append((merits.max(), int(merits.argmax()), name))
    distinct = {index: name for merit, index, name in sorted(picks) if merit >= 0}
    return [
        {
            "index": index,
            "corruption": name,
            "severity": _EXAMPLE_SEVERITY,
            "label": trial.classes.names[trial.classes.targets[index]],
            "predictions": {
                one.name: one.classes.names[one.changed[f"benchmark/{name}"][level, index]] for one in rivals
            },
            "clean": _png(trial.framed([index])[0]),
            "corrupted": _png(_generated(name, Chunk(trial.framed([index]), index, trial.seed))[level, 0]),
        }
        for index, name in list(distinct.items())[::-1][:_EXAMPLES]
    ]


def _png(image: np.ndarray) -> str:
    picture = as_pillow(image).copy()
    picture.thumbnail(_THUMBNAIL)
    picture.save(content := io.BytesIO(), "PNG")
    return base64.b64encode(content.getvalue()).decode()

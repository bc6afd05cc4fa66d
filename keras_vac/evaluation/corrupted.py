"""Corruptions as `Change`s: the benchmark's, in full or under a budget, and any other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from keras_vac._utils.types import Images
from keras_vac.corruptions import BENCHMARK, corrupt_severities, jpeg_round_trip
from keras_vac.corruptions.generate import Corruption, corrupt_numbered
from keras_vac.corruptions.strengths import SEVERITIES, table_for
from keras_vac.data.cache import Cache
from keras_vac.evaluation.budget import Budget
from keras_vac.evaluation.changes import Change, Chunk

# ImageNet-C's files were saved at this quality after they were corrupted, which shifts the scores.
_IMAGENET_C_QUALITY = 85


def benchmark_change(name: str, cache: Cache) -> Change:
    """Every image at every severity, read from the cache if it is there."""

    def make(chunk: Chunk) -> np.ndarray:
        key = (
            chunk.digest,
            *chunk.images.shape,
            chunk.start,
            name,
            int(chunk.seed),
            _IMAGENET_C_QUALITY,
        )
        return cache.fetch(key, partial(benchmark_images, name, chunk))

    return Change(f"benchmark/{name}", SEVERITIES, make)


@dataclass(frozen=True, kw_only=True)
class _BudgetedChange(Change):
    """`row` is the corruption's place in the benchmark."""

    budget: Budget
    row: int

    def picked(self, start: int, count: int) -> np.ndarray:
        return self.budget.picks(start, count)[self.row]


def budgeted_change(name: str, budget: Budget) -> Change:
    """Its images are among those of `benchmark_change`, and too few to be worth the cache."""
    row = BENCHMARK.index(name)

    def make(chunk: Chunk) -> Iterator[Images]:
        picks = budget.picks(chunk.start, len(chunk.images))[row]
        for severity, picked in zip(SEVERITIES, picks, strict=True):
            numbers = (chunk.start + np.flatnonzero(picked)).tolist()
            corrupted = corrupt_numbered(chunk.images[picked], name, severity, chunk.seed, numbers)
            yield _as_published(corrupted)

    return _BudgetedChange(f"budgeted/{name}", SEVERITIES, make, budget=budget, row=row)


def own_change(corruption: Corruption) -> Change:
    """For a corruption that is not the benchmark's: a camera's, or the user's."""

    def make(chunk: Chunk) -> list[Images]:
        return [
            corruption.at(severity, chunk.images, chunk.seed, chunk.start)
            for severity in SEVERITIES
        ]

    return Change(f"own/{corruption.name}", SEVERITIES, make)


def benchmark_images(name: str, chunk: Chunk) -> np.ndarray:
    """A chunk under one corruption, as (severities, images, height, width, channels)."""
    batches = corrupt_severities(chunk.images, name, seed=chunk.seed, start=chunk.start)
    return np.stack([_as_published(batch) for batch in batches])


def _as_published(images: Images) -> Images:
    """Large images go through JPEG, as ImageNet-C's did."""
    height, width = images.shape[1:3]
    if len(images) and table_for(height, width) == "imagenet":
        return jpeg_round_trip(images, _IMAGENET_C_QUALITY)
    return images

"""The suites, and the images of each of their cells."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from keras_vac.corruptions import BENCHMARK, corrupt_severities, jpeg_round_trip
from keras_vac.corruptions.strengths import table_for
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.data.published import SEVERITIES
from keras_vac.errors import InputError, check_name
from keras_vac.evaluation.cache import CorruptionCache
from keras_vac.images.framing import Size
from keras_vac.report.schema import ATTACKS
from keras_vac.threads import in_order

SUITES = ("clean", "corruptions", *SWEEPS, "ecpe", *ATTACKS)
DEFAULT_SUITES = ("clean", "corruptions", "contrast")
# ImageNet-C's files were saved at this quality after they were corrupted, and that shifts the scores.
_IMAGENET_C_QUALITY = 85


class Cell(NamedTuple):
    """One condition: a corruption at a severity, or a sweep at a strength."""

    suite: str
    name: str
    strength: float


CLEAN = Cell("clean", "clean", 0)


@dataclass(frozen=True)
class Chunk:
    """Consecutive images, from number `start`, at the model's size and at each other size that a sweep needs."""

    start: int
    size: Size
    images: dict[Size, np.ndarray]

    @property
    def clean(self) -> np.ndarray:
        return self.images[self.size]


def checked_suites(suites: Iterable[str] | str) -> list[str]:
    """In their fixed order. "clean" is always among them, since the others are read against it."""
    names = [name.strip() for name in suites.split(",")] if isinstance(suites, str) else list(suites)
    if not names:
        raise InputError(f"No suite is named. Choose from: {', '.join(SUITES)}.")
    for name in names:
        check_name("suite", name, SUITES)
    return [name for name in SUITES if name in (*names, "clean")]


def cells_of(suite: str, size: Size) -> list[Cell]:
    """The cells that need a prediction. A sweep's neutral point is the clean one, unless it is cut from a canvas."""
    if suite == "corruptions":
        return [Cell(suite, name, severity) for name in BENCHMARK for severity in SEVERITIES]
    if sweep := SWEEPS.get(suite):
        strengths = [
            strength for strength in sweep.strengths if strength != sweep.neutral or sweep.canvas(size) != size
        ]
        return [Cell(suite, suite, strength) for strength in strengths]
    return [CLEAN] if suite == "clean" else []


def images_by_cell(
    chunk: Chunk, suites: Sequence[str], seed: int, cache: CorruptionCache
) -> Iterator[tuple[Cell, np.ndarray]]:
    """The clean images first. Other threads make the next few cells while the caller scores this one."""
    yield CLEAN, chunk.clean
    jobs: list[Callable[[], list[tuple[Cell, np.ndarray]]]] = []
    if "corruptions" in suites:
        content = hashlib.sha256(chunk.clean.tobytes()).hexdigest()
        jobs += [partial(_corrupted, chunk, content, name, seed, cache) for name in BENCHMARK]
    jobs += [
        partial(_swept, chunk, cell) for suite in suites if suite in SWEEPS for cell in cells_of(suite, chunk.size)
    ]
    for results in in_order(jobs):
        yield from results


def _corrupted(
    chunk: Chunk, content: str, name: str, seed: int, cache: CorruptionCache
) -> list[tuple[Cell, np.ndarray]]:
    table = table_for(*chunk.size)

    def generate() -> np.ndarray:
        batches = corrupt_severities(chunk.clean, name, seed=seed, table=table, start=chunk.start)
        if table == "imagenet":
            batches = (jpeg_round_trip(images, _IMAGENET_C_QUALITY) for images in batches)
        return np.stack(list(batches))

    key = content, chunk.start, name, int(seed), _IMAGENET_C_QUALITY
    batches = cache.fetch(key, (len(SEVERITIES), *chunk.clean.shape), generate)
    return [(Cell("corruptions", name, severity), images) for severity, images in zip(SEVERITIES, batches, strict=True)]


def _swept(chunk: Chunk, cell: Cell) -> list[tuple[Cell, np.ndarray]]:
    sweep = SWEEPS[cell.suite]
    return [(cell, sweep.apply(chunk.images[sweep.canvas(chunk.size)], cell.strength, chunk.size))]

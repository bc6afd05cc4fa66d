"""The figures by which models are ranked, and which models may be compared on them."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from keras_vac.report.counts import unpack_counts
from keras_vac.report.intervals import paired_interval
from keras_vac.report.schema import SWEEPS, Models, having


@dataclass(frozen=True, eq=False)
class Score:
    """One model's error on one suite."""

    model: str
    error: float
    interval: list[float]
    per_image: np.ndarray  # The share of the suite's cells in which each image was wrong.
    images: Hashable
    conditions: Hashable  # What was done to the images.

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
    return {"clean": "clean error", "corruptions": "mCE"}.get(suite, f"mean error in the {suite} sweep")


def scores(models: Models, suite: str) -> dict[str, Score]:
    """The score of each model that ran `suite`."""
    found = {}
    for name, block in having(models, suite).items():
        conditions: Hashable
        if suite in SWEEPS:
            error, cells, conditions = block["mean_error"], block["cells"], tuple(block["factors"])
        elif suite == "corruptions":
            error, cells, conditions = block["mce"], block["cells"], (block["source"], block["table"], block["cells"])
        else:
            error, cells, conditions = block["error"], 1, None
        per_image = unpack_counts(block["per_image"]) / float(cells)
        images = models[name]["images"]["fingerprint"], per_image.size
        found[name] = Score(name, error, block["interval"], per_image, images, conditions)
    return found


def ranking(models: Models, suite: str) -> list[Score]:
    """The largest set of models that took the very same test, lowest error first."""
    everyone = scores(models, suite).values()
    groups = [[other for other in everyone if other.comparable_with(score)] for score in everyone]
    largest: list[Score] = max(groups, key=len, default=[])
    return sorted(largest, key=lambda score: score.error)


def gap(first: Score, second: Score) -> Gap:
    """`first` minus `second`, which must be comparable."""
    return Gap(first.error - second.error, paired_interval(first.per_image, second.per_image))

"""`Suite`: one kind of test, from the images that it needs to its block of the results."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_vac.evaluation.scoring import Change, Chunk, Trial
from keras_vac.images.framing import Size
from keras_vac.results.schema import Condition, Curve
from keras_vac.results.statistics import Groups, error_interval, mean_interval, pack_counts

Trials = Mapping[str, Trial]


class Suite:
    """A subclass needs only `changes`. Each then gets its errors under `conditions`, and a place in the report.

    Attributes:
        key: Where its block goes in a model's results. Blocks with one key are joined.
        group: A name under which the report also gives the mean of its conditions.
    """

    key = "conditions"
    group: str | None = None

    def changes(self, size: Size) -> Sequence[Change]:
        """The changed images that a model of this input size must answer for."""
        return ()

    def check(self, trials: Trials) -> None:
        """Refuse, before the long work, what would fail during it."""
        for trial in trials.values():
            for change in self.changes(trial.framing.size):
                images = trial.framed(range(min(len(trial.images), 2)), change.canvas)
                change.versions(Chunk(images, 0, trial.seed), trial.framing.size)

    def other_predictions(self, trial: Trial) -> float:
        """Its work beside `changes`, counted in predictions, for the expected time."""
        return 0

    def block(self, trial: Trial) -> Mapping[str, Any] | None:
        """One model's figures, once it has answered; or None if the suite does not apply to it."""
        return {
            change.name: self.condition(trial, change)
            for change in self.changes(trial.framing.size)
        }

    def blocks(self, trials: Trials) -> Mapping[str, Mapping[str, Any] | None]:
        """Every model's block. A suite that reads images of its own does so here, once for all the models."""
        return {name: self.block(trial) for name, trial in trials.items()}

    def condition(self, trial: Trial, change: Change) -> Condition:
        levels = [
            level.item() if isinstance(level, np.generic) else level for level in change.levels
        ]
        block: Condition = {"levels": levels, **curve(trial.wrong(change.name), trial.groups)}
        if self.group:
            block["group"] = self.group
        return block


def curve(wrong: np.ndarray, groups: Groups, counted: Any = slice(None)) -> Curve:
    """From mistakes as (cells, images): each cell's error, and the mean over the `counted` ones."""
    counts, cells = wrong[counted].sum(axis=0), len(wrong[counted])
    return {
        "errors": [100 * int(row.sum()) / len(row) for row in wrong],
        "intervals": [error_interval(row, groups) for row in wrong],
        "mean_error": float(100 * counts.mean() / cells),
        "interval": mean_interval(counts / cells, groups),
        "cells": cells,
        "per_image": pack_counts(counts),
    }

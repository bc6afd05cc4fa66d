"""`Suite`: one kind of test, from the images that it needs to its block of the results."""

from collections.abc import Mapping, Sequence

import numpy as np

from keras_vac.evaluation.changes import Change, Chunk
from keras_vac.evaluation.trial import Trial, Trials
from keras_vac.images.framing import Size
from keras_vac.results.schema import Condition, Curve
from keras_vac.results.statistics import Groups, error_interval, mean_interval, pack_counts

# One suite's part of a model's results.
Block = Mapping[str, object]
_IMAGES_TO_TRY = 2


class Suite:
    """A subclass needs only `changes`. Each then gets its errors under `conditions`, and a place in
    the report.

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
            size = trial.framing.size
            numbers = range(min(len(trial.images), _IMAGES_TO_TRY))
            for change in self.changes(size):
                images = trial.framed(numbers, change.canvas)
                change.versions(Chunk(images, 0, trial.seed), size)

    def other_predictions(self, trial: Trial) -> float:
        """Its work beside `changes`, counted in predictions, for the expected time."""
        return 0

    def block(self, trial: Trial) -> Block | None:
        """One model's figures, once it has answered; or None if the suite does not apply to it."""
        changes = self.changes(trial.framing.size)
        return {change.name: self.condition(trial, change) for change in changes}

    def blocks(self, trials: Trials) -> Mapping[str, Block | None]:
        """Every model's block.

        A suite that reads images of its own does so here, once for all the models.
        """
        return {name: self.block(trial) for name, trial in trials.items()}

    def condition(self, trial: Trial, change: Change) -> Condition:
        """One model's errors under one change."""
        levels = [_as_builtin(level) for level in change.levels]
        errors = curve(trial.wrong(change.name), trial.groups)
        condition: Condition = {"levels": levels, **errors}
        if self.group:
            condition["group"] = self.group
        return condition


def curve(wrong: np.ndarray, groups: Groups, neutral: int | None = None) -> Curve:
    """From mistakes as (cells, images): each cell's error, and their mean.

    The mean leaves out the cell whose index is `neutral`.
    """
    counted = wrong
    if neutral is not None:
        counted = np.delete(wrong, neutral, axis=0)
    cells = len(counted)
    mistakes_per_image = counted.sum(axis=0)
    return {
        "errors": [error_percent(cell) for cell in wrong],
        "intervals": [error_interval(cell, groups) for cell in wrong],
        "mean_error": float(100 * mistakes_per_image.mean() / cells),
        "interval": mean_interval(mistakes_per_image / cells, groups),
        "cells": cells,
        "per_image": pack_counts(mistakes_per_image),
    }


def error_percent(wrong: np.ndarray) -> float:
    """From one boolean for each image."""
    return 100 * int(wrong.sum()) / len(wrong)


def _as_builtin(level: float | str) -> float | str:
    """JSON cannot hold NumPy's scalars."""
    if isinstance(level, np.generic):
        return level.item()
    return level

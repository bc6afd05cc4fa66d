"""The benchmark's mCE on a published set, such as CIFAR-10-C or ImageNet-C."""

import copy
from dataclasses import replace

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac._utils.progress import progress
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.data.published import open_published
from keras_vac.data.split import Split
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.evaluation.scoring import score
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.mce import mce_block
from keras_vac.evaluation.trial import Trial, Trials, first_of
from keras_vac.results.schema import Corruptions


class PublishedBenchmark(Suite):
    """The set is scored by its own labels, so its order need not be that of the clean images."""

    key = "corruptions"

    def __init__(self, location: PathLike, selection: Selection, budget: Budget) -> None:
        self._location = location
        self._selection = selection
        self._budget = budget

    def check(self, trials: Trials) -> None:
        if not self._selection.score_seen:
            _check_none_trained_on_its_sources(trials)
        clean = first_of(trials).images
        self._set = open_published(self._location, clean.whole or clean, self._selection.data_dir)
        # Every cell has the same labels, so the first gives the size and the targets of them all.
        self._first_cell = self._cell(BENCHMARK[0], SEVERITIES[0])
        self._on_first_cell = _trials_on(self._first_cell, trials)
        self._budget.check(len(self._first_cell))

    def other_predictions(self, trial: Trial) -> float:
        return len(self._first_cell) * self._budget.cells

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        wrong = self._score_cells(trials)
        return {
            model: mce_block(trial, wrong[model], self._budget, self._set.source, table=None)
            for model, trial in self._on_first_cell.items()
        }

    def _score_cells(self, trials: Trials) -> dict[str, np.ndarray]:
        """Each model's mistakes, as (corruptions, severities, images)."""
        picks = self._budget.picks(0, len(self._first_cell))
        wrong = {model: np.zeros_like(picks) for model in trials}
        with progress(f"Scoring {self._set.source}", ALL_CELLS) as advance:
            for row, level in np.ndindex(len(BENCHMARK), len(SEVERITIES)):
                images = self._checked_cell(BENCHMARK[row], SEVERITIES[level])
                picked = np.flatnonzero(picks[row, level])
                cell_trials = _trials_on(images.take(picked), trials)
                score(cell_trials)
                for model, trial in cell_trials.items():
                    targets = self._on_first_cell[model].classes.targets[picked]
                    wrong[model][row, level, picked] = trial.answers != targets
                advance(1)
        return wrong

    def _checked_cell(self, name: str, severity: int) -> Split:
        images = self._cell(name, severity)
        if not np.array_equal(images.labels, self._first_cell.labels):
            raise InputError(
                f"{name} {severity} has other labels than the rest. Download the set again."
            )
        return images

    def _cell(self, name: str, severity: int) -> Split:
        return self._set.cell(name, severity).limited(self._selection.limit, self._selection.seed)


def _check_none_trained_on_its_sources(trials: Trials) -> None:
    """A published set is made from the official test images, and does not say which is which."""
    for name, trial in trials.items():
        run = trial.opened.run
        if run and run.config().settings.resplit:
            raise InputError(
                f"{name} trained with --resplit, and so on most of the test images that a "
                "published set is made from. Leave --corruptions_from out, to corrupt its own."
            )


def _trials_on(images: Split, trials: Trials) -> Trials:
    """The same models on published pictures.

    Those are cropped already, and cropping them again is a known way to get wrong scores.
    """
    uncropped = {}
    for model, trial in trials.items():
        predictor = copy.copy(trial.predictor)
        predictor.framing = replace(trial.framing, crop_fraction=1.0)
        uncropped[model] = Trial(model, predictor, images, trial.seed)
    return uncropped

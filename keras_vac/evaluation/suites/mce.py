"""From the mistakes in the benchmark's cells to mCE and the figures around it."""

import numpy as np

from keras_vac.corruptions import BENCHMARK, GROUPS
from keras_vac.corruptions.strengths import table_for
from keras_vac.evaluation.budget import Budget
from keras_vac.evaluation.trial import Trial, groups_among
from keras_vac.results.schema import Corruptions
from keras_vac.results.statistics import (
    Groups,
    error_interval,
    mean_interval,
    pack_counts,
    ratio_interval,
)

_IMAGENET_CLASSES = 1000
# As published with ImageNet-C.
_ALEXNET_ERRORS = {
    "gaussian_noise": 0.886428,
    "shot_noise": 0.894468,
    "impulse_noise": 0.922640,
    "defocus_blur": 0.819880,
    "glass_blur": 0.826268,
    "motion_blur": 0.785948,
    "zoom_blur": 0.798360,
    "snow": 0.866816,
    "frost": 0.826572,
    "fog": 0.819324,
    "brightness": 0.564592,
    "contrast": 0.853204,
    "elastic_transform": 0.646056,
    "pixelate": 0.717840,
    "jpeg_compression": 0.606500,
}


def mce_block(
    trial: Trial, wrong: np.ndarray, budget: Budget, source: str, table: str | None
) -> Corruptions:
    """`wrong` is (corruptions, severities, images), and counts where the budget picks."""
    picks = budget.picks(0, len(trial.images))
    wrong = wrong & picks
    cell_errors = 100 * wrong.sum(axis=2) / picks.sum(axis=2)
    errors = dict(zip(BENCHMARK, cell_errors.tolist(), strict=True))

    # Each of these is a count for each image.
    mistakes = wrong.sum(axis=(0, 1))
    is_blur = np.isin(BENCHMARK, GROUPS["blur"])
    non_blur_mistakes = wrong[~is_blur].sum(axis=(0, 1))
    non_blur_cells = picks[~is_blur].sum(axis=(0, 1))

    block: Corruptions = {
        "mce": float(100 * mistakes.mean() / budget.cells),
        "interval": mean_interval(mistakes / budget.cells, trial.groups),
        "non_blur_mce": float(100 * non_blur_mistakes.sum() / non_blur_cells.sum()),
        "non_blur_interval": ratio_interval(non_blur_mistakes, non_blur_cells, trial.groups),
        "groups": _group_errors(errors),
        "errors": errors,
        "intervals": _cell_intervals(wrong, picks, trial.groups),
        "source": source,
        "table": table,
        "cells": int(budget.cells),
        "images": len(trial.images),
        "per_image": pack_counts(mistakes),
    }
    if not budget.is_full:
        block["budget_seed"] = int(budget.seed)
        block["mean_intervals"] = _mean_intervals(wrong, picks, trial.groups)
    if _is_imagenet(trial):
        alexnet_errors = [_ALEXNET_ERRORS[name] for name in BENCHMARK]
        block["alexnet_mce"] = float(np.mean(cell_errors.mean(axis=1) / alexnet_errors))
    return block


def _group_errors(errors: dict[str, list[float]]) -> dict[str, float]:
    means = {}
    for group, names in GROUPS.items():
        means[group] = float(np.mean([errors[name] for name in names]))
    return means


def _cell_intervals(
    wrong: np.ndarray, picks: np.ndarray, groups: Groups
) -> dict[str, list[list[float]]]:
    """For each corruption, an interval for each severity."""
    intervals = {}
    for row, name in enumerate(BENCHMARK):
        intervals[name] = [
            error_interval(cell[picked], groups_among(groups, picked))
            for cell, picked in zip(wrong[row], picks[row], strict=True)
        ]
    return intervals


def _mean_intervals(wrong: np.ndarray, picks: np.ndarray, groups: Groups) -> dict[str, list[float]]:
    """For each corruption, over its severities."""
    intervals = {}
    for row, name in enumerate(BENCHMARK):
        intervals[name] = ratio_interval(wrong[row].sum(axis=0), picks[row].sum(axis=0), groups)
    return intervals


def _is_imagenet(trial: Trial) -> bool:
    """Whether the model and the images have all of ImageNet's classes, at ImageNet's size."""
    outputs = len(trial.classes.names)
    classes_present = len(np.unique(trial.classes.targets))
    has_its_classes = outputs == classes_present == _IMAGENET_CLASSES
    return has_its_classes and table_for(*trial.framing.size) == "imagenet"

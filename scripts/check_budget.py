"""Simulate --cells from two models' answers in all 75 cells: bias, interval width and coverage.

python scripts/check_budget.py FIRST_MODEL SECOND_MODEL DATA [IMAGES]
"""

import sys
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

import keras_vac as vac
from keras_vac._utils.startup import start_keras
from keras_vac.corruptions import BENCHMARK
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.results.statistics import mean_interval, paired_interval

if TYPE_CHECKING:
    from keras_vac.evaluation.scoring import Trial

_DRAWS = 2000
_SAMPLE_SIZE = 500


class Simulation(NamedTuple):
    """For each draw, the first model's mCE, and the ends of the intervals of it and of the gap."""

    estimates: np.ndarray
    mce_intervals: np.ndarray
    gap_intervals: np.ndarray


def score(models: list[str], data: str, limit: int) -> list[np.ndarray]:
    """Each model's mistakes, as (corruptions, severities, images)."""
    mistakes = []

    class MistakeRecorder(vac.Suite):
        def block(self, trial: "Trial") -> None:
            by_corruption = [trial.wrong(f"benchmark/{name}") for name in BENCHMARK]
            mistakes.append(np.array(by_corruption))

    vac.evaluate(models, data, ["corruptions", MistakeRecorder()], limit=limit)
    return mistakes


def simulate(first_wrong: np.ndarray, second_wrong: np.ndarray, cells: int) -> Simulation:
    """Score many samples of the images, each image in only `cells` of its cells."""
    random = np.random.default_rng(0)
    estimates = []
    mce_intervals = []
    gap_intervals = []
    for seed in range(_DRAWS):
        sample = random.integers(first_wrong.shape[2], size=_SAMPLE_SIZE)
        picks = Budget(cells, seed).picks(0, _SAMPLE_SIZE)
        first_errors = (first_wrong[..., sample] & picks).sum(axis=(0, 1)) / cells
        second_errors = (second_wrong[..., sample] & picks).sum(axis=(0, 1)) / cells
        estimates.append(100 * first_errors.mean())
        mce_intervals.append(mean_interval(first_errors))
        gap_intervals.append(paired_interval(first_errors, second_errors))
    return Simulation(np.array(estimates), np.array(mce_intervals), np.array(gap_intervals))


def _mean_width(intervals: np.ndarray) -> float:
    lows, highs = intervals.T
    return float(np.mean(highs - lows))


def _width_and_coverage(intervals: np.ndarray, full_intervals: np.ndarray, truth: float) -> str:
    width = _mean_width(intervals) / _mean_width(full_intervals)
    lows, highs = intervals.T
    coverage = 100 * np.mean((lows <= truth) & (truth <= highs))
    return f"{width:.2f} | {coverage:.1f}"


def main(first: str, second: str, data: str, images: str = "2000") -> None:
    start_keras()
    first_wrong, second_wrong = score([first, second], data, int(images))
    true_mce = 100 * first_wrong.mean()
    true_gap = 100 * (first_wrong.mean() - second_wrong.mean())
    print(
        f"mCE {true_mce:.2f}, gap {true_gap:.2f}. "
        f"{_DRAWS:,} samples of {_SAMPLE_SIZE} images, with replacement:"
    )
    print(
        "| Cells | Bias of mCE | Width, × full | Coverage, % "
        "| Width of the gap, × full | Coverage of the gap, % |"
    )
    budgets = (ALL_CELLS, 30, 15, 5, 3)
    simulations = {cells: simulate(first_wrong, second_wrong, cells) for cells in budgets}
    full = simulations[ALL_CELLS]
    for cells, simulation in simulations.items():
        bias = simulation.estimates.mean() - true_mce
        of_mce = _width_and_coverage(simulation.mce_intervals, full.mce_intervals, true_mce)
        of_gap = _width_and_coverage(simulation.gap_intervals, full.gap_intervals, true_gap)
        print(f"| {cells} | {bias:+.2f} | {of_mce} | {of_gap} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

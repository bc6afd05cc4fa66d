"""Simulate --cells from one model pair's answers in all 75 cells: bias, interval width and coverage.

python scripts/check_budget.py FIRST_MODEL SECOND_MODEL DATA [IMAGES]
"""

import sys
from typing import Any

import numpy as np

import keras_vac as vac
from keras_vac._utils.startup import start_keras
from keras_vac.corruptions import BENCHMARK
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.results.statistics import mean_interval, paired_interval

_DRAWS, _SAMPLE = 2000, 500


def main(first: str, second: str, data: str, images: str = "2000") -> None:
    start_keras()
    wrong = []

    class Keeper(vac.Suite):
        def block(self, trial: Any) -> None:
            wrong.append(np.array([trial.wrong(f"benchmark/{name}") for name in BENCHMARK]))

    vac.evaluate([first, second], data, ["corruptions", Keeper()], limit=int(images))
    truths = 100 * np.array([wrong[0].mean(), wrong[0].mean() - wrong[1].mean()])
    print(
        f"mCE {truths[0]:.2f}, gap {truths[1]:.2f}. {_DRAWS:,} samples of {_SAMPLE} images, with replacement:"
    )
    print(
        "| Cells | Bias of mCE | Width, × full | Coverage, % | Width of the gap, × full | Coverage of the gap, % |"
    )
    for cells in (ALL_CELLS, 30, 15, 5):
        random, estimates, intervals = np.random.default_rng(0), [], []
        for seed in range(_DRAWS):
            sample, picks = (
                random.integers(wrong[0].shape[2], size=_SAMPLE),
                Budget(cells, seed).picks(0, _SAMPLE),
            )
            ours, theirs = ((one[..., sample] & picks).sum(axis=(0, 1)) / cells for one in wrong)
            estimates.append(100 * ours.mean())
            intervals.append([mean_interval(ours), paired_interval(ours, theirs)])
        low, high = np.moveaxis(np.array(intervals), 2, 0)
        if cells == ALL_CELLS:
            full = (high - low).mean(axis=0)
        widths, covered = (
            (high - low).mean(axis=0) / full,
            100 * ((low <= truths) & (truths <= high)).mean(axis=0),
        )
        each = " | ".join(
            f"{width:.2f} | {share:.1f}" for width, share in zip(widths, covered, strict=True)
        )
        print(f"| {cells} | {np.mean(estimates) - truths[0]:+.2f} | {each} |")


if __name__ == "__main__":
    main(*sys.argv[1:])

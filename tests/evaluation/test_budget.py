import numpy as np
import pytest

import keras_vac as vac
from keras_vac.evaluation.budget import Budget
from keras_vac.results.comparison import ranking
from keras_vac.results.statistics import mean_interval, paired_interval


@pytest.mark.parametrize("cells", [1, 4, 15, 25, 74, 75])
def test_the_design_is_balanced_and_ignores_chunks(cells):
    picks = Budget(cells, 3).picks(0, 203)
    assert set(picks.sum(axis=(0, 1))) == {cells} and np.ptp(picks.sum(axis=2)) <= 1
    assert np.array_equal(Budget(cells, 3).picks(64, 64), picks[..., 64:128])
    assert np.ptp(picks.sum(axis=1), axis=0).max() <= 1


def test_intervals_cover_the_full_figure():
    random = np.random.default_rng(0)
    hardness = (
        random.normal(size=(15, 1, 1))
        + np.linspace(-1, 1, 5)[:, None]
        + 2 * random.normal(size=20_000)
    )
    first, second = (hardness + random.logistic(size=hardness.shape) > bar for bar in (1, 2))
    hits, estimates = [], []
    for seed in range(300):
        sample, picks = random.integers(20_000, size=200), Budget(15, seed).picks(0, 200)
        ours, theirs = (
            (wrong[..., sample] & picks).sum(axis=(0, 1)) / 15 for wrong in (first, second)
        )
        truths = {
            100 * first.mean(): mean_interval(ours),
            100 * (first.mean() - second.mean()): paired_interval(ours, theirs),
        }
        hits.append([low <= truth <= high for truth, (low, high) in truths.items()])
        estimates.append(ours.mean())
    assert np.mean(hits, axis=0).min() >= 0.92 and np.mean(estimates) == pytest.approx(
        first.mean(), abs=0.004
    )


@pytest.mark.parametrize("side", [16, 72])
def test_a_budget_scores_a_fifth_of_the_very_same_images(side, pictures, capsys):
    def scored(**options):
        seen = []

        def model(images):
            seen.extend(hash(image.tobytes()) for image in images)
            return images.mean(axis=(1, 2))[:, ::-1]

        return vac.evaluate(
            {"m": model}, pictures(10, (side, side)), ["corruptions"], batch_size=2, **options
        ), seen

    (full, every), (budgeted, some) = scored(), scored(cells=15)
    assert set(some) < set(every) and len(every) - len(some) == 10 * 60
    assert (
        "160 predictions. Expected time" in capsys.readouterr().err
        and "15 of the 75 cells" in " ".join(str(budgeted).split())
    )
    models = {
        name: one.to_dict()["models"]["m"] for name, one in {"a": full, "b": budgeted}.items()
    }
    assert len(ranking(models, "corruptions")) == 1
    block = models["b"]["corruptions"]
    assert block["mce"] == pytest.approx(np.mean(list(block["errors"].values())))


def test_refusals(pictures):
    for suites, cells, message in (
        (["corruptions"], 76, "75 cells"),
        (["corruptions"], 15, "cells=25"),
        (["fog"], 15, "suite"),
    ):
        with pytest.raises(vac.InputError, match=message):
            vac.evaluate(lambda images: images.mean(axis=(1, 2)), pictures(3), suites, cells=cells)

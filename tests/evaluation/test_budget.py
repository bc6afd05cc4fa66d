import numpy as np
import pytest

import keras_vac as vac
from keras_vac.evaluation.budget import Budget
from keras_vac.results.comparison import ranking
from keras_vac.results.statistics import mean_interval, paired_interval


@pytest.mark.parametrize("cells", [1, 4, 15, 25, 74, 75])
def test_the_design_is_balanced_and_ignores_chunks(cells):
    picks = Budget(cells, 3).picks(0, 203)
    assert set(picks.sum(axis=(0, 1))) == {cells}
    assert np.ptp(picks.sum(axis=2)) <= 1
    assert np.array_equal(Budget(cells, 3).picks(64, 64), picks[..., 64:128])
    assert np.ptp(picks.sum(axis=1), axis=0).max() <= 1


@pytest.mark.slow
def test_intervals_cover_the_full_figure():
    random = np.random.default_rng(0)
    by_corruption = random.normal(size=(15, 1, 1))
    by_severity = np.linspace(-1, 1, 5)[:, None]
    by_image = 2 * random.normal(size=20_000)
    hardness = by_corruption + by_severity + by_image
    worse = hardness + random.logistic(size=hardness.shape) > 1
    better = hardness + random.logistic(size=hardness.shape) > 2
    true_mce = 100 * worse.mean()
    true_gap = 100 * (worse.mean() - better.mean())

    covers_mce = []
    covers_gap = []
    estimates = []
    for seed in range(300):
        sample = random.integers(20_000, size=200)
        picks = Budget(15, seed).picks(0, 200)
        worse_errors = (worse[..., sample] & picks).sum(axis=(0, 1)) / 15
        better_errors = (better[..., sample] & picks).sum(axis=(0, 1)) / 15
        low, high = mean_interval(worse_errors)
        covers_mce.append(low <= true_mce <= high)
        low, high = paired_interval(worse_errors, better_errors)
        covers_gap.append(low <= true_gap <= high)
        estimates.append(100 * worse_errors.mean())
    assert np.mean(covers_mce) >= 0.92
    assert np.mean(covers_gap) >= 0.92
    assert np.mean(estimates) == pytest.approx(true_mce, abs=0.4)


@pytest.mark.parametrize("side", [16, 72])
@pytest.mark.slow
def test_a_budget_scores_a_fifth_of_the_very_same_images(side, pictures, capsys):
    def scored(**options):
        seen = []

        def model(images):
            seen.extend(hash(image.tobytes()) for image in images)
            return images.mean(axis=(1, 2))[:, ::-1]

        data = pictures(10, (side, side))
        results = vac.evaluate({"m": model}, data, ["corruptions"], batch_size=2, **options)
        return results, seen

    full, every = scored()
    budgeted, some = scored(cells=15)
    assert set(some) < set(every)
    assert len(every) - len(some) == 10 * 60
    assert "160 predictions. Expected time" in capsys.readouterr().err
    assert "15 of the 75 cells" in " ".join(str(budgeted).split())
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


def test_cells_with_few_images_give_way_to_each_corruptions_mean(colour_model, pictures, tmp_path):
    model = colour_model(bias=(4, 0, 0))
    results = vac.evaluate({"m": model}, pictures(60), ["corruptions"], cells=15)
    block = results.to_dict()["models"]["m"]["corruptions"]
    mean = np.mean(block["errors"]["fog"])
    low, high = block["mean_intervals"]["fog"]
    assert low < mean < high
    assert high - low < np.ptp(block["intervals"]["fog"], axis=1).mean()
    results.save(tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert f">{mean:.0f} ({low:.0f}–{high:.0f})<" in page
    assert ">Severity<" not in page

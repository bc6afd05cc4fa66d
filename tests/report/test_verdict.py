import numpy as np
import pytest
from scipy import stats

from keras_vac.report.sections.trends import trends
from keras_vac.report.verdict import verdict_on
from keras_vac.results.comparison import gap, scores
from keras_vac.results.statistics import pack_counts, unpack_counts


def said(results):
    verdict = verdict_on(results["models"])
    return " ".join([verdict.headline, *verdict.details])


def on_other_images(model):
    return model | {"images": model["images"] | {"fingerprint": "0ddba11"}}


def test_names_the_winner_its_margin_and_its_price(pair):
    vanilla, vac = (model["corruptions"]["mce"] for model in pair["models"].values())
    text = said(pair)
    assert text.startswith(f"vac has the lower mCE, {vanilla - vac:.1f} points below vanilla.")
    assert "vac costs 4.0 points of clean error (14.0% against 10.0%" in text


def test_the_gap_is_paired_image_by_image(model):
    models = {"a": model(0.1, 0.21, images=4000), "b": model(0.1, 0.2, images=4000, seed=1)}
    a, b = scores(models, "corruptions").values()
    wrong = [
        100 / 75 * unpack_counts(model["corruptions"]["per_image"]) for model in models.values()
    ]
    expected = stats.ttest_rel(*wrong).confidence_interval()
    assert gap(a, b).interval == pytest.approx(tuple(expected), abs=0.02)
    assert a.interval[0] < b.interval[1], (
        "Their own intervals overlap, so only pairing can tell them apart."
    )
    assert verdict_on(models).headline.startswith("b has the lower mCE")


def test_a_gap_within_noise_names_no_winner(results, model):
    text = said(results(a=model(0.1, 0.2), b=model(0.1, 0.201, seed=1)))
    assert text.startswith("a and b are within noise of each other on mCE.")
    assert "clean errors are within noise" in text


def test_the_best_of_three_is_held_against_the_runner_up(results, model):
    text = said(results(worst=model(0.3, 0.3), best=model(0.05, 0.1), second=model(0.15, 0.2)))
    assert text.startswith("best has the lowest mCE")
    assert "points below second." in text
    assert "best is also 10.0 points better on clean images" in text


@pytest.mark.parametrize(
    ("suites", "measure"),
    [(("hue", "contrast"), "mean error in the contrast sweep"), ((), "clean error")],
)
def test_falls_back_when_only_one_model_has_an_mce(results, model, suites, measure):
    text = said(results(a=model(0.3), b=model(0.1, suites=suites)))
    assert text.startswith(f"b has the lower {measure},")


def test_one_model(results, model):
    only = model()
    text = said(results(only=only))
    assert text.startswith(f"The mCE of only is {only['corruptions']['mce']:.1f}%.")
    assert "clean error is 10.0%" in text
    assert "weakest under defocus_blur" in text


def test_models_scored_on_different_images_are_not_ranked(results, model):
    text = said(results(a=model(0.1), b=on_other_images(model(0.4))))
    assert text.startswith("These models were scored on different images, so they are not ranked.")
    assert "gap" not in text


def test_those_left_out_of_a_ranking_are_named(results, model):
    odd = on_other_images(model(0.01, 0.01))
    text = said(results(odd=odd, a=model(0.1), b=model(0.2), bare=model(suites=())))
    assert text.startswith("a has the lower mCE")
    assert "Not ranked: odd (scored on different images). Not ranked: bare (no mCE)." in text


def test_corruptions_of_different_strengths_are_not_compared(results, model):
    large = model(0.3)
    large["corruptions"]["table"] = "imagenet"
    text = said(results(small=model(0.1), large=large))
    assert text.startswith("small has the lower mean error in the contrast sweep")
    assert "mCE figures are not compared" in text


def test_counts_of_another_length_are_not_paired(results, model):
    short = model(suites=())
    short["clean"]["per_image"] = pack_counts(np.zeros(1))
    assert "not ranked" in said(results(a=model(suites=()), short=short))


def test_the_line_is_fitted_through_the_cnns_alone(every_sweep):
    models = every_sweep["models"]
    clean = np.array([100 - model["clean"]["error"] for model in models.values()])
    for suite, key in ("corruptions", "mce"), ("hue", "mean_error"):
        corrupted = np.array([100 - model[suite][key] for model in models.values()])
        line = stats.linregress(clean[:4], corrupted[:4])
        residuals = corrupted - line.intercept - line.slope * clean

        trend = trends(models)[suite]
        distances = [trend.distance(name) for name in trend.transformers]
        assert distances == pytest.approx(residuals[4:])
        assert [name for name in trend.transformers if trend.extrapolates(name)] == ["model_5"]


def test_the_line_needs_three_different_cnns_on_the_same_images(model):
    a, b, c = (model(clean, family="cnn") for clean in (0.1, 0.2, 0.3))
    assert list(trends({"a": a, "b": b, "c": c})) == ["corruptions", "contrast"]
    assert not trends({"a": a, "b": b, "c": c | {"family": None}})
    assert not trends({"a": a, "b": b, "c": on_other_images(c)})
    assert not trends({"a": a, "b": a, "c": a})


def with_uneven_classes(model, error, interval):
    classes = [{"name": "common", "images": 90}, {"name": "rare", "images": 10}]
    balanced = {"classes": classes, "balanced_error": error, "balanced_interval": interval}
    return model | {"clean": model["clean"] | balanced}


def test_a_balanced_error_is_the_lowest_only_beyond_noise_and_on_the_same_images(model):
    def headline(other):
        best = with_uneven_classes(model(0.1), 10, [8, 12])
        return verdict_on({"a": best, "b": other}).headline

    worse = with_uneven_classes(model(0.2), 20, [17, 23])
    assert headline(worse) == "The balanced error of a is 10.0%, the lowest."
    assert "overlaps that of b" in headline(with_uneven_classes(model(0.2), 13, [11, 15]))
    assert "not ranked" in headline(on_other_images(worse))

import numpy as np
import pytest
from scipy import special

import keras_vac as vac
from keras_vac.results.risk import check_enough, fit_temperature, fit_threshold, risks_by_coverage


def test_the_temperature_undoes_a_known_scale():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(5000, 6))
    targets = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits / 4, targets) == pytest.approx(0.25, rel=0.05)


def test_a_sample_without_mistakes_does_not_make_a_model_certain():
    targets = np.arange(98) % 3
    logits = np.eye(3)[targets]
    probabilities = special.softmax(logits / fit_temperature(logits, targets), axis=1)
    assert probabilities.max() == pytest.approx(0.98, abs=0.01)


@pytest.mark.parametrize(
    ("floor", "slope", "least_coverage"),
    [(0, 0.15, 0.2), (0.045, 0.05, 0), (0.051, 0, 0), (0, 0.02, 0.9)],
)
@pytest.mark.slow
def test_the_bound_holds_nineteen_times_in_twenty(floor, slope, least_coverage):
    """The risk is known here.

    Confidences are uniform, and wrong with a chance of floor + slope * (1 - confidence).
    """
    random = np.random.default_rng(0)
    breaches = 0
    coverages = []
    for _ in range(400):
        confidences = random.random(1000)
        wrong = random.random(1000) < floor + slope * (1 - confidences)
        try:
            coverage = 1 - fit_threshold(random.random(300), confidences, wrong, 0.05)
        except vac.InputError:
            coverage = 0
        true_risk = floor + slope * coverage / 2
        if coverage > 0 and true_risk > 0.05:
            breaches += 1
        coverages.append(coverage)
    assert breaches <= 20
    assert np.mean(coverages) >= least_coverage


def test_the_least_number_of_images_is_just_enough():
    with pytest.raises(vac.InputError, match="That takes 79"):
        check_enough(78, 0.05)
    check_enough(79, 0.05)
    assert fit_threshold(np.ones(19), np.ones(59), np.zeros(59, bool), 0.05) == 0
    with pytest.raises(vac.InputError, match=r"bounds it at 5\.0%"):  # 1 - 0.05 ** (1 / 58)
        fit_threshold(np.ones(19), np.ones(58), np.zeros(58, bool), 0.05)


def test_risk_by_coverage():
    confidences = np.arange(20)
    wrong = confidences < 2
    assert risks_by_coverage(confidences, wrong) == pytest.approx([0] * 18 + [100 / 19, 10])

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
    flawless = np.eye(3)[np.arange(98) % 3]
    assert special.softmax(
        flawless / fit_temperature(flawless, np.arange(98) % 3), 1
    ).max() == pytest.approx(0.98, abs=0.01)


@pytest.mark.parametrize(
    ("floor", "slope", "least_coverage"),
    [(0, 0.15, 0.2), (0.045, 0.05, 0), (0.051, 0, 0), (0, 0.02, 0.9)],
)
def test_the_bound_holds_nineteen_times_in_twenty(floor, slope, least_coverage):
    """Confidences are uniform and wrong with a chance of floor + slope * (1 - confidence), so the risk is known."""
    random, breaches, coverages = np.random.default_rng(0), 0, []
    for _ in range(400):
        confidences = random.random(1000)
        wrong = random.random(1000) < floor + slope * (1 - confidences)
        try:
            coverage = 1 - fit_threshold(random.random(300), confidences, wrong, 0.05)
        except vac.InputError:
            coverage = 0
        breaches += coverage > 0 and floor + slope * coverage / 2 > 0.05
        coverages.append(coverage)
    assert breaches <= 20 and np.mean(coverages) >= least_coverage


def test_the_least_number_of_images_is_just_enough():
    with pytest.raises(vac.InputError, match="That takes 79"):
        check_enough(78, 0.05)
    assert fit_threshold(np.ones(19), np.ones(59), np.zeros(59, bool), 0.05) == 0
    with pytest.raises(vac.InputError, match=r"bounds it at 5\.0%"):  # 1 - 0.05 ** (1 / 58)
        fit_threshold(np.ones(19), np.ones(58), np.zeros(58, bool), 0.05)


def test_risk_by_coverage():
    assert risks_by_coverage(np.arange(20), np.arange(20) < 2) == pytest.approx(
        [0] * 18 + [100 / 19, 10]
    )

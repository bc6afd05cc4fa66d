import numpy as np
import pytest
from scipy import stats

from keras_vac.results.statistics import (
    mean_interval,
    pack_counts,
    paired_interval,
    unpack_counts,
    wilson_interval,
)


@pytest.mark.parametrize(
    ("wrong", "total"), [(0, 1), (1, 1), (0, 50), (3, 17), (50, 50), (1080, 10_000)]
)
def test_wilson_matches_scipy(wrong, total):
    expected = stats.binomtest(wrong, total).proportion_ci(method="wilson")
    low, high = wilson_interval(wrong, total)
    assert [low, high] == pytest.approx([100 * expected.low, 100 * expected.high])
    assert low <= 100 * wrong / total <= high


def test_wilson_takes_fractional_counts():
    """By definition, the observed share is 1.96 standard errors from each end."""
    wrong = 2.5
    total = 17.25
    ends = np.array(wilson_interval(wrong, total)) / 100
    standard_errors = np.sqrt(ends * (1 - ends) / total)
    z_scores = (ends - wrong / total) / standard_errors
    assert z_scores == pytest.approx(stats.norm.interval(0.95))


def test_mean_interval_is_students_on_many_images():
    values = np.random.default_rng(0).beta(0.4, 1, 5000)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx(100 * np.array(expected), abs=0.02)


@pytest.mark.parametrize("value", [0, 0.3, 1])
def test_mean_interval_is_not_fooled_by_zero_variance(value):
    widths = []
    for images in 1, 10, 1000:
        low, high = mean_interval(np.full(images, value))
        assert 0 <= low <= 100 * value <= high <= 100
        widths.append(high - low)
    assert widths[0] > 80 > widths[1] > 1 > widths[2] > 0.1


def test_paired_interval_is_agresti_and_mins_on_right_or_wrong():
    counts = [30, 12, 5, 153]  # Both are wrong, only the first, only the second, and neither.
    first = np.repeat(np.uint8([1, 1, 0, 0]), counts)
    second = np.repeat(np.uint8([1, 0, 1, 0]), counts)
    _, b, c, _ = np.array(counts) + 0.5
    n = first.size + 2
    standard_error = np.sqrt(b + c - (b - c) ** 2 / n) / n
    expected = stats.norm.interval(0.95, (b - c) / n, standard_error)
    assert paired_interval(first, second) == pytest.approx(100 * np.array(expected))


def test_paired_interval_covers_the_true_gap():
    random = np.random.default_rng(0)
    covered = []
    for _ in range(1000):
        hardness = random.beta(0.5, 1.5, 200)  # Its mean is 0.25, so the true gap is 5 points.
        first = random.binomial(75, hardness) / 75
        second = random.binomial(75, 0.8 * hardness) / 75
        low, high = paired_interval(first, second)
        covered.append(low <= 5 <= high)
    assert 0.94 < np.mean(covered) < 1


def test_counts_survive_packing():
    assert unpack_counts(pack_counts(np.arange(256))).tolist() == list(range(256))
    assert unpack_counts(pack_counts(np.array([True, False]))).tolist() == [1, 0]


@pytest.mark.parametrize("values", [[256], [-1], [0.5], [[1, 2]]])
def test_counts_that_a_byte_cannot_hold_are_refused(values):
    with pytest.raises(ValueError, match="0 to 255"):
        pack_counts(np.array(values))


def test_unpacking_stops_at_the_limit(monkeypatch):
    monkeypatch.setattr("keras_vac.results.statistics.MOST_IMAGES", 100)
    with pytest.raises(ValueError, match="more than 100"):
        unpack_counts(pack_counts(np.zeros(1000)))

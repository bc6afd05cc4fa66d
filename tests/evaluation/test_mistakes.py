import csv

import numpy as np
import pytest
from scipy import special

import keras_vac as vac
from keras_vac.data.split import Split
from keras_vac.results.statistics import balanced_interval


def test_one_answer_for_all_is_not_flattered(pictures, tmp_path):
    labels = np.repeat([0, 1, 2], [20, 2, 2])
    results = vac.evaluate(
        {"=same": lambda x: np.tile([2.0, 0, 0], (len(x), 1))}, (pictures(24)[0], labels), ["clean"]
    )
    assert results.to_dict()["models"]["=same"]["clean"]["balanced_error"] == pytest.approx(200 / 3)
    results.save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert "<h1>The balanced error of =same is 66.7%." in page
    assert page.count('class="photo"') == 4
    assert str(results).index("Balanced error") < str(results).index("Clean error")
    assert page.count('title="100.0%">2</td>') == 2
    rows = list(csv.reader((tmp_path / "mistakes.csv").read_text().splitlines()))
    sure = f"{special.softmax([2, 0, 0])[0]:.4g}"
    assert rows[1:] == [
        ["'=same", "", str(index), str(labels[index]), "0", sure] for index in range(20, 24)
    ]


@pytest.mark.slow
def test_many_classes_show_their_commonest_pairs(tmp_path):
    labels = np.arange(60) % 20
    images = np.broadcast_to(labels[:, None, None, None], (60, 8, 8, 3)).astype(np.uint8)

    def takes_0_for_1(batch):
        answers = np.maximum(batch[:, 0, 0, 0].astype(int), 1)
        return np.eye(20)[answers]

    vac.evaluate(takes_0_for_1, (images, labels), ["clean"]).save(tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert '<th scope="row">0</th><td>1</td><td>3 of 3</td>' in page


@pytest.mark.parametrize("sizes", [[200, 10, 10], [20, 2, 2], [500, *[8] * 9]])
def test_the_balanced_interval_covers(sizes):
    random = np.random.default_rng(0)
    sizes = np.array(sizes)
    hits = []
    for _ in range(500):
        truths = random.uniform(0.02, 0.6, len(sizes))
        low, high = balanced_interval(random.binomial(sizes, truths), sizes)
        hits.append(low <= 100 * truths.mean() <= high)
    assert 0.92 <= np.mean(hits) < 0.995


def test_balance_draws_classes_alike_and_repeats_as_little_as_it_can():
    labels = np.repeat([0, 2, 3], [80, 7, 4])
    drawn = Split.of(None, labels, None).evened(np.random.default_rng(0))
    assert sorted(np.bincount(labels[drawn])) == [0, 30, 30, 31]
    assert np.bincount(drawn)[:80].max() == 1
    assert np.ptp(np.bincount(drawn)[87:]) <= 1

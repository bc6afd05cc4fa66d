import numpy as np
import pytest
from scipy import stats

from keras_vac.field.guessing import Opinion, guess, strays, weight_of_first, worth_labelling
from keras_vac.field.pictures import UNKNOWN

CLASSES = 12
USUAL_LOGITS = 4 * np.eye(CLASSES)


def shots(classes, tilt=0.0, seed=0):
    """Six shots of each of three objects of each class. `tilt` favours class 0 in all of them."""
    random = np.random.default_rng(seed)
    labels = np.repeat(classes, 18)
    objects = random.normal(size=(len(labels) // 6, 40)).repeat(6, axis=0)
    features = objects + random.normal(0, 0.3, objects.shape)
    logits = USUAL_LOGITS[labels] + random.normal(0, 1.8, (len(labels), CLASSES))
    logits[:, 0] += tilt
    return Opinion(logits, features, USUAL_LOGITS), labels


def guessed(opinion, known=None):
    if known is None:
        known = np.full(len(opinion.logits), UNKNOWN)
    return guess([opinion], [1.0], known)


@pytest.mark.parametrize("classes", [range(CLASSES), [3, 7, 8], [1] * 6 + [2, 3, 4]])
def test_a_tilt_is_undone_whatever_the_classes_shares(classes):
    opinion, labels = shots(list(classes), tilt=6)
    assert np.mean(opinion.logits.argmax(axis=1) != labels) > 0.7
    assert np.mean(guessed(opinion).targets.argmax(axis=1) != labels) < 0.15


def test_a_label_mends_its_neighbours_and_is_asked_for_where_there_is_doubt():
    opinion, labels = shots(list(range(CLASSES)))
    opinion.logits[:6] = 0
    opinion.logits[:6, [0, 5]] = 8, 8.2
    guesses = guessed(opinion)
    known = np.full(len(labels), UNKNOWN)
    asked = worth_labelling(guesses, known, count=10)
    assert np.sum(asked < 6) == 1

    known[asked] = labels[asked]
    assert (guessed(opinion, known).targets.argmax(axis=1)[:6] == 0).all()


def test_strays_are_found_but_a_wholly_new_camera_makes_few():
    random = np.random.default_rng(0)
    labels = np.arange(120) % 4
    common = random.normal(size=60)
    centres = common + 0.6 * random.normal(size=(4, 60))
    good = centres[labels] + random.normal(0, 0.3, (120, 60))
    field = centres[labels[:40]] + random.normal(0, 0.6, (40, 60))
    others = random.normal(size=(20, 60))

    assert strays(np.vstack([field, others]), good, labels).tolist() == [False] * 40 + [True] * 20
    assert strays(field + 2 * random.normal(size=60), good, labels).mean() < 0.1


def test_the_weight_follows_the_paired_lead():
    first = np.array([0] * 15 + [1] * 9 + [1] * 50)
    second = np.array([1] * 15 + [0] * 9 + [1] * 50)
    assert weight_of_first(first, second) == pytest.approx(stats.norm.cdf(6 / 5))
    assert weight_of_first(first, first) == 0.5

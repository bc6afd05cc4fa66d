"""Guessing the labels of field pictures, from a guesser's scores and the pictures' neighbours."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special
from scipy.sparse import linalg

from keras_vac.field.pictures import UNKNOWN

_NEIGHBOURS = 7
_SMOOTHING = 10.0
_WEIGHT_OF_A_LABEL = 20.0  # Against a guess's 1.
_ROUNDS = 6
_SHARPNESS = 4
_TINY = 1e-12

# A stray is further from every good picture than both of these allow.
_SHARE_OF_OTHER_CLASS = 0.75
_SHARE_OF_NEAREST_IN_FIELD = 0.68


@dataclass(frozen=True)
class Opinion:
    """What one guesser makes of the field pictures.

    Attributes:
        usual_logits: A row for each class: the mean of its logits on good pictures of that class.
    """

    logits: np.ndarray
    features: np.ndarray
    usual_logits: np.ndarray

    def take(self, indices: np.ndarray) -> "Opinion":
        return Opinion(self.logits[indices], self.features[indices], self.usual_logits)


@dataclass(frozen=True)
class Guesses:
    """`links` says how alike each pair of neighbours is."""

    probabilities: np.ndarray
    links: sparse.csr_array

    @property
    def targets(self) -> np.ndarray:
        """Near to one class, unless two are level."""
        return _normalised(self.probabilities**_SHARPNESS).astype(np.float32)


def usual_logits(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A class with no picture gets the mean over all."""
    rows = np.tile(logits.mean(axis=0), (logits.shape[1], 1))
    for label in np.unique(labels):
        rows[label] = logits[labels == label].mean(axis=0)
    return rows


def guess(opinions: Sequence[Opinion], weights: Sequence[float], labels: np.ndarray) -> Guesses:
    """`weights` add up to 1, and `labels` are `UNKNOWN` where there is none.

    A new scene or camera tilts every picture's logits the same way. That tilt is the gap between
    their mean and the mean that good pictures of the same classes would have. The classes and the
    tilt are found in turn, so that no proportion of classes is assumed.
    """
    logits = np.average([one.logits for one in opinions], axis=0, weights=weights)
    usual = np.average([one.usual_logits for one in opinions], axis=0, weights=weights)
    pairs = zip(weights, opinions, strict=True)
    features = np.hstack([np.sqrt(weight) * _centred(one.features) for weight, one in pairs])
    links = _links_between(features)
    spreader = _Spreader(links, labels)

    probabilities = spreader.spread(logits)
    for _ in range(_ROUNDS):
        expected = np.mean(usual[probabilities.argmax(axis=1)], axis=0)
        tilt = np.mean(logits, axis=0) - expected
        probabilities = spreader.spread(logits - tilt)
    return Guesses(probabilities, links)


class _Spreader:
    """Label propagation (Zhou et al., 2004), in which a picture with no near one keeps its own."""

    def __init__(self, links: sparse.csr_array, labels: np.ndarray) -> None:
        self._labels = labels
        self._is_labelled = labels != UNKNOWN
        self._trust = np.where(self._is_labelled, _WEIGHT_OF_A_LABEL, 1.0)
        laplacian = sparse.diags_array(links.sum(axis=1)) - links
        system = sparse.diags_array(self._trust) + _SMOOTHING * laplacian
        self._solver = linalg.splu(system.tocsc())

    def spread(self, logits: np.ndarray) -> np.ndarray:
        probabilities = special.softmax(logits.astype(float), axis=1)
        # Halfway to equal classes. All the way would ruin a folder that has only a few.
        probabilities = _normalised(probabilities / np.sqrt(probabilities.mean(axis=0) + _TINY))
        probabilities[self._is_labelled] = 0
        probabilities[self._is_labelled, self._labels[self._is_labelled]] = 1
        return self._solver.solve(self._trust[:, None] * probabilities).clip(min=0)


def _links_between(features: np.ndarray) -> sparse.csr_array:
    """Only between pictures that are each among the other's nearest."""
    similarities = features @ features.T
    np.fill_diagonal(similarities, 0)
    nearest = np.argsort(-similarities, axis=1)[:, :_NEIGHBOURS]
    strengths = np.take_along_axis(similarities, nearest, axis=1).clip(min=0) ** 3
    one_way = np.zeros(similarities.shape)
    np.put_along_axis(one_way, nearest, strengths, axis=1)
    return sparse.csr_array(np.minimum(one_way, one_way.T))


def strays(features: np.ndarray, good_features: np.ndarray, good_labels: np.ndarray) -> np.ndarray:
    """Which field pictures fit no class.

    Such a picture is far less like any good picture than those of different classes are like each
    other. It must also stand out in its folder, or a new kind of camera would make strays of all.
    """
    good = _unit(good_features)
    nearest_good = (_unit(features) @ good.T).max(axis=1)
    is_other_class = good_labels[:, None] != good_labels
    nearest_of_other_class = np.where(is_other_class, good @ good.T, -1).max(axis=1)
    limit = min(
        _SHARE_OF_OTHER_CLASS * np.percentile(nearest_of_other_class, 5),
        _SHARE_OF_NEAREST_IN_FIELD * np.percentile(nearest_good, 90),
    )
    return nearest_good < limit


def weight_of_first(first_wrong: np.ndarray, second_wrong: np.ndarray) -> float:
    """Of two guessers, from their mistakes on the same pictures. A clear lead takes nearly all."""
    gaps = second_wrong.astype(float) - first_wrong
    standard_error = np.sqrt(np.sum(gaps**2) + 1)
    return float(special.ndtr(gaps.sum() / standard_error))


def worth_labelling(guesses: Guesses, labels: np.ndarray, count: int) -> np.ndarray:
    """The pictures whose labels would settle the most doubt, their neighbours' included."""
    ranked = np.sort(guesses.probabilities, axis=1)
    doubt = ranked[:, -2] / (ranked[:, -1] + _TINY)
    reach = guesses.links + sparse.eye_array(len(labels))
    is_open = labels == UNKNOWN
    chosen = []
    for _ in range(min(count, is_open.sum())):
        gains = np.where(is_open, reach @ doubt, -1)
        best = int(gains.argmax())
        chosen.append(best)
        is_open[best] = False
        neighbours = reach[[best]].indices
        doubt[neighbours] = 0
    return np.array(chosen, int)


def _centred(features: np.ndarray) -> np.ndarray:
    return _unit(features - features.mean(axis=0))


def _unit(features: np.ndarray) -> np.ndarray:
    return features / (np.linalg.norm(features, axis=1, keepdims=True) + _TINY)


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(axis=1, keepdims=True)

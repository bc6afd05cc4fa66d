"""Whether two sets of pictures differ at all: a classifier is asked to tell them apart."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import linalg, stats

from keras_vac._utils.types import Picture
from keras_vac.images.framing import resize, with_channels

_SIZE = (48, 48)
_CELLS = (4, 4)
_LEVELS = 8
_DIRECTIONS = 8
_FOLDS = 5
_RIDGE = 0.5
_LEAST_ACCURACY = 0.75
_ALPHA = 0.001


class Separation(NamedTuple):
    """`accuracy` is how often it picks the field picture from a pair that it has not seen."""

    accuracy: float
    p_value: float

    @property
    def is_clear(self) -> bool:
        return self.accuracy >= _LEAST_ACCURACY and self.p_value < _ALPHA


def outline_of(picture: Picture) -> np.ndarray:
    """Where its colours and its edges lie, and how they are distributed."""
    small = resize(with_channels(picture, 3), _SIZE)
    colours = cv2.cvtColor(small, cv2.COLOR_RGB2LAB).astype(np.float32)
    lightness = np.ascontiguousarray(colours[..., 0])
    down, across = np.gradient(lightness)
    edges = np.hypot(down, across)
    angles = np.arctan2(down, across) % np.pi

    levels, _ = np.histogram(lightness, _LEVELS, (0, 256))
    directions, _ = np.histogram(angles, _DIRECTIONS, (0, np.pi), weights=edges)
    return np.concatenate(
        [
            cv2.resize(colours, _CELLS, interpolation=cv2.INTER_AREA).ravel(),
            np.log1p(cv2.resize(edges, _CELLS, interpolation=cv2.INTER_AREA)).ravel(),
            np.sqrt(levels),
            directions / (directions.sum() + 1),
        ]
    )


def separation_of(field: np.ndarray, training: np.ndarray) -> Separation:
    """From a row for each picture, by a cross-validated ridge regression."""
    rows = np.vstack([field, training])
    rows = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-6)
    is_field = np.arange(len(rows)) < len(field)
    folds = np.concatenate([_folds(len(field)), _folds(len(training))])

    scores = np.empty(len(rows))
    for fold in range(_FOLDS):
        is_held_out = folds == fold
        direction = _discriminant(rows[~is_held_out], is_field[~is_held_out])
        scores[is_held_out] = rows[is_held_out] @ direction
    test = stats.mannwhitneyu(scores[is_field], scores[~is_field], alternative="greater")
    return Separation(float(test.statistic / len(field) / len(training)), float(test.pvalue))


def _folds(count: int) -> np.ndarray:
    """Files that follow each other, as a burst's do, stay in one fold."""
    return np.arange(count) * _FOLDS // count


def _discriminant(rows: np.ndarray, is_field: np.ndarray) -> np.ndarray:
    gap = rows[is_field].mean(axis=0) - rows[~is_field].mean(axis=0)
    covariance = np.cov(rows, rowvar=False) + _RIDGE * np.eye(rows.shape[1])
    return linalg.solve(covariance, gap, assume_a="pos")

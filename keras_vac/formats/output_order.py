"""Telling from a model's answers that its outputs are in another order than the data's classes."""

import numpy as np
from scipy import optimize

from keras_vac.results.statistics import sign_test

_SIGNIFICANCE = 0.01
_MOST_CLASSES = 0.8


def order_of_outputs(targets: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """For each of `count` classes, the output that answers for it.

    It is `arange` unless the outputs are clearly shuffled.
    """
    unchanged = np.arange(count)
    wrong_if_reordered = _cross_validated_mistakes(targets, answers, count)
    if sign_test(answers != targets, wrong_if_reordered) > _SIGNIFICANCE:
        return unchanged
    order = _best_order(targets, answers, count)
    if _helps_most_classes(order, targets, answers):
        return order
    return unchanged


def _cross_validated_mistakes(targets: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """Some order always fits better, so each half of the pictures judges the other half's."""
    by_class = np.argsort(targets, kind="stable")
    is_odd = np.zeros(len(targets), bool)
    is_odd[by_class[1::2]] = True
    wrong = np.zeros(len(targets), bool)
    for half in (is_odd, ~is_odd):
        order = _best_order(targets[~half], answers[~half], count)
        wrong[half] = answers[half] != order[targets[half]]
    return wrong


def _best_order(targets: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """The one that fits the confusion matrix best. Only classes that have pictures trade places."""
    present = np.unique(targets)
    counted = np.isin(answers, present)
    rows = np.searchsorted(present, targets[counted])
    columns = np.searchsorted(present, answers[counted])
    confusions = np.eye(len(present)) / 2  # A tie leaves a class where it is.
    np.add.at(confusions, (rows, columns), 1)

    _, assigned = optimize.linear_sum_assignment(confusions, maximize=True)
    order = np.arange(count)
    order[present] = present[assigned]
    return order


def _helps_most_classes(order: np.ndarray, targets: np.ndarray, answers: np.ndarray) -> bool:
    """A model that is merely bad lumps classes together, and no order then helps them all."""
    count = len(order)
    hits_before = np.bincount(targets, weights=answers == targets, minlength=count)
    hits_after = np.bincount(targets, weights=answers == order[targets], minlength=count)

    is_moved = order != np.arange(count)
    improved = hits_after[is_moved] > hits_before[is_moved]
    if improved.sum() < _MOST_CLASSES * len(improved):
        return False

    sizes = np.bincount(targets, minlength=count)
    is_present = sizes > 0
    beats_chance = hits_after[is_present] * is_present.sum() > sizes[is_present]
    return bool(beats_chance.mean() >= _MOST_CLASSES)

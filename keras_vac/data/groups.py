"""Dividing pictures that come in groups, such as those of one camera or one patient.

SciPy is imported where it is used, since commands that divide no groups start faster without it.
"""

from collections.abc import Sequence

import numpy as np

from keras_vac._utils.errors import InputError

_REST = 0  # The part in which every group starts.


def first_occurrences(values: np.ndarray) -> np.ndarray:
    """For each value, the index at which it first occurs."""
    _, firsts, inverse = np.unique(values, return_index=True, return_inverse=True)
    return firsts[inverse]


def joined(ties: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each picture, shared by those that have one value in any of `ties`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    count = len(ties[0])
    pictures = np.tile(np.arange(count), len(ties))
    tied_to = np.concatenate([first_occurrences(tie) for tie in ties])
    edges = csr_array((np.ones(len(pictures)), (pictures, tied_to)), shape=(count, count))
    _, components = connected_components(edges, directed=False)
    return components


def divided_by_group(
    labels: np.ndarray, ties: Sequence[np.ndarray], shares: Sequence[float], seed: int
) -> list[np.ndarray]:
    """Hold out whole groups: pictures that have one number in any of `ties` stay together.

    Returns:
        The indices of the rest, which keeps every class. Then, for each share, those of a part that
        is as near to that share of each class as can be.
    """
    division = _GreedyDivision(labels, joined(ties), seed)
    for part, share in enumerate(shares, start=1):
        division.fill(part, share)
    return [division.pictures_in(part) for part in range(len(shares) + 1)]


class _GreedyDivision:
    """Moves groups, in a seeded order, from the rest into held-out parts."""

    def __init__(self, labels: np.ndarray, groups: np.ndarray, seed: int) -> None:
        from scipy.sparse import csr_array

        group_count = groups.max() + 1
        self._groups = groups
        # A row for each group, with its number of pictures in each class.
        self._counts = csr_array((np.ones(len(labels)), (groups, labels)))
        self._class_sizes = np.bincount(labels)
        self._left_in_rest = self._class_sizes.astype(float)
        self._part_of_group = np.full(group_count, _REST)
        self._order = np.random.default_rng(seed).permutation(group_count)

    def pictures_in(self, part: int) -> np.ndarray:
        return np.flatnonzero(self._part_of_group[self._groups] == part)

    def fill(self, part: int, share: float) -> None:
        """Take each group that brings the part nearer to its share, or else the least bad one."""
        lacking = share * self._class_sizes
        candidates = self._order[self._part_of_group[self._order] == _REST]
        costs = {}
        for group in candidates.tolist():
            classes, counts = self._class_counts(group)
            if not (counts < self._left_in_rest[classes]).all():
                continue  # The rest would lose a whole class.
            # How taking it would change the squared distance from the shares.
            changes = counts * (counts - 2 * lacking[classes]) / self._class_sizes[classes]
            costs[group] = changes.sum()
            if costs[group] < 0:
                self._move(group, part)
                lacking[classes] -= counts
        if not costs:
            raise InputError(
                f"No group of the {len(self._order)} can be held out without taking a whole class "
                "from training. Give each class more groups, add a split column, or ignore the "
                "groups with --columns=group=."
            )
        if part not in self._part_of_group:
            cheapest = min(costs, key=lambda group: costs[group])
            self._move(cheapest, part)

    def _move(self, group: int, part: int) -> None:
        classes, counts = self._class_counts(group)
        self._part_of_group[group] = part
        self._left_in_rest[classes] -= counts

    def _class_counts(self, group: int) -> tuple[np.ndarray, np.ndarray]:
        """The classes that a group has, and its number of pictures in each."""
        start, stop = self._counts.indptr[group : group + 2]
        return self._counts.indices[start:stop], self._counts.data[start:stop]

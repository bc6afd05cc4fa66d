"""Dividing pictures that come in groups, such as those of one camera or one patient."""

from collections.abc import Sequence

import numpy as np

from keras_vac._utils.errors import InputError


def joined(ties: Sequence[np.ndarray]) -> np.ndarray:
    """A number for each picture, shared by those that have one value in any of `ties`."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    count = len(ties[0])
    firsts = [first[inverse] for _, first, inverse in (np.unique(tie, True, True) for tie in ties)]
    links = np.tile(np.arange(count), len(ties)), np.concatenate(firsts)
    return connected_components(
        csr_array((np.ones(len(links[0])), links), (count, count)), directed=False
    )[1]


def divided_by_group(
    labels: np.ndarray, ties: Sequence[np.ndarray], shares: Sequence[float], seed: int
) -> list[np.ndarray]:
    """Indices of the rest, which keeps every class, and of a part as near to each share of each class as can be.

    Pictures that have one number in any of `ties` stay together.
    """
    from scipy.sparse import csr_array  # Commands that divide no groups start faster without it.

    count = len(labels)
    groups = joined(ties)
    total = groups.max() + 1
    table, sizes = csr_array((np.ones(count), (groups, labels))), np.bincount(labels)
    homes, left, order = (
        np.zeros(total, int),
        sizes.astype(float),
        np.random.default_rng(seed).permutation(total),
    )

    for home, share in enumerate(shares, 1):
        lacking, harms = share * sizes, {}
        for group in order[homes[order] == 0].tolist():
            span = slice(*table.indptr[group : group + 2])
            classes, counts = table.indices[span], table.data[span]
            if (counts < left[classes]).all():
                # How it would change the squared distance from the shares.
                harms[group] = (counts * (counts - 2 * lacking[classes]) / sizes[classes]).sum()
                if harms[group] < 0:
                    homes[group] = home
                    lacking[classes] -= counts
                    left[classes] -= counts
        if not harms:
            raise InputError(
                f"No group of the {total} can be held out without taking a whole class from training. Give each class "
                "more groups, add a split column, or ignore the groups with --columns=group=."
            )
        if home not in homes:
            homes[least := min(harms, key=harms.__getitem__)] = home
            left -= np.bincount(labels[groups == least], minlength=len(left))
    return [np.flatnonzero(homes[groups] == home) for home in range(len(shares) + 1)]

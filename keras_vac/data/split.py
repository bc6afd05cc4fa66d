"""Labelled pictures with random access, and seeded ways to sample and divide them."""

import hashlib
import math
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Protocol

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Picture
from keras_vac.data.groups import divided_by_group, first_occurrences, joined
from keras_vac.data.near_copies import clusters_of
from keras_vac.images.framing import Size

_MOST_SHAPES_SAMPLED = 15


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def pixel_digest(picture: Picture) -> str:
    """The same for a grey picture and for its copy in RGB."""
    rgb = np.broadcast_to(picture, (*picture.shape[:2], 3))
    return digest(np.ascontiguousarray(rgb).data)


class Ties(StrEnum):
    """Which pictures a division keeps on one side, beside those of one group."""

    NONE = "none"
    COPIES = "copies"
    NEAR_COPIES = "near copies"


class Pictures(Protocol):
    """Anything indexable that gives (H, W, 1 or 3) uint8: an array, or files decoded on demand.

    A source of encoded pictures may offer `digests(rows)` of their bytes, and `pixel_digests(rows)`
    that it has kept. Files also offer `sketches(rows)`.
    """

    def __getitem__(self, index: int, /) -> Picture: ...


@dataclass(frozen=True)
class Split:
    """Some of a source's pictures: the i-th is `pictures[rows[i]]`, of class `labels[i]`.

    Every subset is made by `take`, which `limited` and `divided` call.

    Attributes:
        class_names: None for data that only number their classes.
        whole: What a sample was taken from.
        groups: A number for each of `pictures`. No division parts those with one number.
        left_out: How many were dropped from it because a model had seen them, or near copies of
            them.
    """

    pictures: Pictures
    rows: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...] | None
    whole: "Split | None" = None
    groups: np.ndarray | None = None
    left_out: int = 0

    @classmethod
    def of(
        cls, pictures: Pictures, labels: np.ndarray, class_names: tuple[str, ...] | None
    ) -> "Split":
        return cls(pictures, np.arange(len(labels)), labels, class_names)

    def __len__(self) -> int:
        return len(self.rows)

    def picture(self, index: int) -> Picture:
        return self.pictures[int(self.rows[index])]

    def take(self, indices: np.ndarray) -> "Split":
        return replace(self, rows=self.rows[indices], labels=self.labels[indices])

    def digests(self) -> list[str]:
        """One for each picture, and the same for exact copies."""
        if hasattr(self.pictures, "digests"):
            return self.pictures.digests(self.rows.tolist())
        return self.pixel_digests()

    def pixel_digests(self) -> list[str]:
        if hasattr(self.pictures, "pixel_digests"):
            return self.pictures.pixel_digests(self.rows.tolist())
        return [pixel_digest(self.picture(index)) for index in range(len(self))]

    def sketches(self) -> list[str | None]:
        """Perceptual hashes, of files alone.

        Arrays and published sets come divided as their makers meant.
        """
        if hasattr(self.pictures, "sketches"):
            return self.pictures.sketches(self.rows.tolist())
        return [None] * len(self)

    def units(self) -> np.ndarray:
        """A number for each picture, shared by copies, near copies and the pictures of a group."""
        ties = [self._originals(Ties.NEAR_COPIES)]
        if self.groups is not None:
            ties.append(self.groups[self.rows])
        return joined(ties)

    def typical_shape(self) -> tuple[Size, int]:
        """The median height and width of a few pictures, and their number of channels."""
        stride = math.ceil(len(self) / _MOST_SHAPES_SAMPLED)
        shapes = [self.picture(index).shape for index in range(0, len(self), stride)]
        height, width, channels = np.median(shapes, axis=0).astype(int).tolist()
        return (height, width), channels

    def limited(self, limit: int | None, seed: int) -> "Split":
        """At most `limit` pictures, in their original order.

        They are as evenly spread over the classes as the classes allow.
        """
        if limit is None or limit >= len(self):
            return self
        return self.take(self.limited_indices(limit, seed))

    def limited_indices(self, limit: int, seed: int) -> np.ndarray:
        random = np.random.default_rng(seed)
        tie_breaks = random.random(len(self))
        ranks = _ranks_in_class(self.labels, random)
        round_robin = np.lexsort((tie_breaks, ranks))
        return np.sort(round_robin[:limit])

    def evened(self, random: np.random.Generator) -> np.ndarray:
        """As many indices as there are pictures, shuffled, with each class equally often.

        A rare class repeats.
        """
        order = _shuffled_within_classes(self.labels, random)
        class_ends = np.bincount(self.labels).cumsum()
        classes = [members for members in np.split(order, class_ends) if len(members)]
        turns = np.resize(random.permutation(len(classes)), len(self))
        quotas = np.bincount(turns)
        drawn = [np.resize(members, quota) for members, quota in zip(classes, quotas, strict=True)]
        return random.permutation(np.concatenate(drawn))

    def divided(
        self, shares: Sequence[float], seed: int, ties: Ties = Ties.NEAR_COPIES
    ) -> list["Split"]:
        """The rest, then one part for each share of every class.

        A class that can afford it is in every part.
        """
        originals = self._originals(ties)
        if self.groups is not None:
            groups = self.groups[self.rows]
            parts = divided_by_group(self.labels, [originals, groups], shares, seed)
            return [self.take(part) for part in parts]

        # Divide the originals, and let each copy follow its own.
        distinct = np.unique(originals)
        splits = []
        for part in _stratified_parts(self.labels[distinct], shares, seed):
            is_in_part = np.isin(originals, distinct[part])
            splits.append(self.take(np.flatnonzero(is_in_part)))
        return splits

    def _originals(self, ties: Ties) -> np.ndarray:
        """For each picture, the index of the first that it is tied to."""
        if ties is Ties.NONE:
            return np.arange(len(self))
        keys = np.array(self.digests())
        if ties is Ties.NEAR_COPIES:
            sketches = self.sketches()
            if any(sketches):
                keys = joined([keys, clusters_of(sketches)])
        return first_occurrences(keys)


def _stratified_parts(labels: np.ndarray, shares: Sequence[float], seed: int) -> list[np.ndarray]:
    """The indices of the rest, then those of each share of every class."""
    ranks = _ranks_in_class(labels, np.random.default_rng(seed))
    class_sizes = np.bincount(labels)[labels]
    # For each picture, the ranks of its class that the current part takes.
    start = np.zeros(len(labels), int)
    parts = []
    for share in shares:
        wanted = np.maximum(np.rint(share * class_sizes), 1)
        stop = np.minimum(start + wanted, class_sizes - 1)  # The rest keeps one of each class.
        parts.append(np.flatnonzero((ranks >= start) & (ranks < stop)))
        start = stop
    if any(len(part) == 0 for part in parts):
        raise InputError(
            f"{len(labels)} different images are too few to hold some out. "
            "Give at least 3 of each class."
        )
    rest = np.flatnonzero(ranks >= start)
    return [rest, *parts]


def _shuffled_within_classes(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Indices in order of class, and in random order within each."""
    return np.lexsort((random.random(len(labels)), labels))


def _ranks_in_class(labels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Each picture's position in a shuffle of its own class."""
    order = _shuffled_within_classes(labels, random)
    sorted_labels = labels[order]
    class_starts = np.searchsorted(sorted_labels, sorted_labels)
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - class_starts
    return ranks


def checked_class_names(names: Sequence[object]) -> tuple[str, ...]:
    """Names as distinct strings."""
    texts = output_names(names)
    for name, count in Counter(texts).items():
        if count > 1:
            raise InputError(
                f"The class name {name!r} stands twice. Give each class a name of its own."
            )
    return texts


def output_names(names: Sequence[object]) -> tuple[str, ...]:
    """A model's may repeat, as "crane" does among ImageNet's."""
    if isinstance(names, str):
        raise InputError(f"class_names must be a list of names, not the one string {names!r}.")
    return tuple(_as_text(name) for name in names)


def _as_text(name: object) -> str:
    """Accents are composed, since macOS spells file names with separate ones."""
    if isinstance(name, bytes):
        name = name.decode(errors="replace")
    return unicodedata.normalize("NFC", str(name))

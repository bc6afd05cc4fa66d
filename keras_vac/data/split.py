"""Labelled pictures with random access, seeded ways to divide them, and the record of those that a model has seen."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Protocol

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.data.groups import divided_by_group, joined
from keras_vac.data.near_copies import clusters_of
from keras_vac.images.framing import Size


def digest(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def pixel_digest(picture: np.ndarray) -> str:
    """The same for a grey picture and for its copy in RGB."""
    return digest(np.ascontiguousarray(np.broadcast_to(picture, (*picture.shape[:2], 3))).data)


class Ties(StrEnum):
    """Which pictures a division keeps on one side, beside those of one group."""

    NONE = "none"
    COPIES = "copies"
    NEAR_COPIES = "near copies"


class Pictures(Protocol):
    """Anything indexable that gives (H, W, 1 or 3) uint8 pictures: an array, or files decoded on demand.

    A source of encoded pictures may offer `digests(rows)` of their bytes, and `pixel_digests(rows)` that it has kept.
    Files also offer `sketches(rows)`.
    """

    def __getitem__(self, index: int, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Split:
    """Some of a source's pictures: the i-th is `pictures[rows[i]]`, of class `labels[i]`.

    `class_names` is None for data that only number their classes. `whole` is what a sample was taken from.
    `groups` has a number for each of `pictures`, and no division parts those with one number.
    `left_out` counts those that were dropped from it because a model had seen them, or near copies of them.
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

    def picture(self, index: int) -> np.ndarray:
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
        """Perceptual hashes, of files alone: arrays and published sets come divided as their makers meant."""
        if hasattr(self.pictures, "sketches"):
            return self.pictures.sketches(self.rows.tolist())
        return [None] * len(self)

    def units(self) -> np.ndarray:
        """A number for each picture, which copies, near copies and the pictures of a group share."""
        ties = [self._originals(Ties.NEAR_COPIES)]
        if self.groups is not None:
            ties.append(self.groups[self.rows])
        return joined(ties)

    def typical_shape(self) -> tuple[Size, int]:
        """The median height and width of a few pictures, and their number of channels."""
        shapes = [self.picture(index).shape for index in range(0, len(self), -(-len(self) // 15))]
        height, width, channels = np.median(shapes, axis=0).astype(int).tolist()
        return (height, width), channels

    def limited(self, limit: int | None, seed: int) -> "Split":
        """At most `limit` pictures, as evenly spread over the classes as they allow, in their original order."""
        if limit is None or limit >= len(self):
            return self
        random = np.random.default_rng(seed)
        turn = np.lexsort((random.random(len(self)), self._places_in_class(random)))
        return self.take(np.sort(turn[:limit]))

    def evened(self, random: np.random.Generator) -> np.ndarray:
        """As many indices as there are pictures, shuffled, with each class equally often. A rare class repeats."""
        members = np.split(
            np.lexsort((random.random(len(self)), self.labels)), np.bincount(self.labels).cumsum()
        )
        members = [one for one in members if len(one)]
        quotas = np.bincount(np.resize(random.permutation(len(members)), len(self)))
        return random.permutation(np.concatenate(list(map(np.resize, members, quotas))))

    def divided(
        self, shares: Sequence[float], seed: int, ties: Ties = Ties.NEAR_COPIES
    ) -> list["Split"]:
        """The rest, then one part for each share of every class. A class that can afford it is in every part."""
        originals = self._originals(ties)
        if self.groups is not None:
            parts = divided_by_group(self.labels, [originals, self.groups[self.rows]], shares, seed)
            return [self.take(part) for part in parts]
        distinct = np.unique(originals)
        parts = self.take(distinct)._parts(shares, seed)
        return [self.take(np.flatnonzero(np.isin(originals, distinct[part]))) for part in parts]

    def _originals(self, ties: Ties) -> np.ndarray:
        """For each picture, the place of the first that it is tied to."""
        if ties is Ties.NONE:
            return np.arange(len(self))
        keys = np.array(self.digests())
        if ties is Ties.NEAR_COPIES and any(sketches := self.sketches()):
            keys = joined([keys, clusters_of(sketches)])
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return firsts[inverse]

    def _parts(self, shares: Sequence[float], seed: int) -> list[np.ndarray]:
        places = self._places_in_class(np.random.default_rng(seed))
        class_sizes = np.bincount(self.labels)[self.labels]
        taken = np.zeros(len(self), int)
        parts = []
        for share in shares:
            end = np.minimum(taken + np.maximum(np.rint(share * class_sizes), 1), class_sizes - 1)
            parts.append(np.flatnonzero((places >= taken) & (places < end)))
            taken = end
        if not all(map(len, parts)):
            raise InputError(
                f"{len(self)} different images are too few to hold some out. Give at least 3 of each class."
            )
        return [np.flatnonzero(places >= taken), *parts]

    def _places_in_class(self, random: np.random.Generator) -> np.ndarray:
        """Each picture's place in a shuffle of its own class."""
        order = np.lexsort((random.random(len(self)), self.labels))
        places = np.empty(len(self), int)
        places[order] = np.arange(len(self)) - np.searchsorted(
            self.labels[order], self.labels[order]
        )
        return places


def checked_class_names(names: Sequence[Any]) -> tuple[str, ...]:
    """Names as distinct strings. Accents are composed, since macOS spells file names with separate ones."""
    if isinstance(names, str):
        raise InputError(f"class_names must be a list of names, not the one string {names!r}.")
    texts = (
        name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names
    )
    composed = tuple(unicodedata.normalize("NFC", text) for text in texts)
    if repeated := [name for name, count in Counter(composed).items() if count > 1]:
        raise InputError(
            f"The class name {repeated[0]!r} stands twice. Give each class a name of its own."
        )
    return composed

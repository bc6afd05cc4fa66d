"""Labelled pictures with random access, seeded ways to divide them, and the record of those that a model has seen."""

import hashlib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import read_lines
from keras_vac.data.groups import divided_by_group
from keras_vac.images.framing import Size


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:24]


def pixel_digest(picture: np.ndarray) -> str:
    """The same for a grey picture and for its copy in RGB."""
    return digest(np.broadcast_to(picture, (*picture.shape[:2], 3)).tobytes())


class Pictures(Protocol):
    """Anything indexable that gives (H, W, 1 or 3) uint8 pictures: an array, or files decoded on demand.

    A source of encoded pictures may offer `digests(rows)` of their bytes, and `pixel_digests(rows)` that it has kept.
    """

    def __getitem__(self, index: int, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Split:
    """Some of a source's pictures: the i-th is `pictures[rows[i]]`, of class `labels[i]`.

    `class_names` is None for data that only number their classes. `whole` is what a sample was taken from.
    `groups` has a number for each of `pictures`, and no division parts those with one number.
    """

    pictures: Pictures
    rows: np.ndarray
    labels: np.ndarray
    class_names: tuple[str, ...] | None
    whole: "Split | None" = None
    groups: np.ndarray | None = None

    @classmethod
    def of(cls, pictures: Pictures, labels: np.ndarray, class_names: tuple[str, ...] | None) -> "Split":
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
        members = np.split(np.lexsort((random.random(len(self)), self.labels)), np.bincount(self.labels).cumsum())
        members = [one for one in members if len(one)]
        quotas = np.bincount(np.resize(random.permutation(len(members)), len(self)))
        return random.permutation(np.concatenate(list(map(np.resize, members, quotas))))

    def divided(self, shares: Sequence[float], seed: int, copies_together: bool = True) -> list["Split"]:
        """The rest, then one part for each share of every class. A class that can afford it is in every part."""
        originals = np.arange(len(self))
        if copies_together:
            _, firsts, groups = np.unique(self.digests(), return_index=True, return_inverse=True)
            originals = firsts[groups]
        if self.groups is not None:
            parts = divided_by_group(self.labels, [originals, self.groups[self.rows]], shares, seed)
            return [self.take(part) for part in parts]
        distinct = np.unique(originals)
        parts = self.take(distinct)._parts(shares, seed)
        return [self.take(np.flatnonzero(np.isin(originals, distinct[part]))) for part in parts]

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
        places[order] = np.arange(len(self)) - np.searchsorted(self.labels[order], self.labels[order])
        return places


def checked_class_names(names: Sequence[Any]) -> tuple[str, ...]:
    """Names as distinct strings. Accents are composed, since macOS spells file names with separate ones."""
    if isinstance(names, str):
        raise InputError(f"class_names must be a list of names, not the one string {names!r}.")
    texts = (name.decode(errors="replace") if isinstance(name, bytes) else str(name) for name in names)
    composed = tuple(unicodedata.normalize("NFC", text) for text in texts)
    if repeated := [name for name, count in Counter(composed).items() if count > 1]:
        raise InputError(f"The class name {repeated[0]!r} stands twice. Give each class a name of its own.")
    return composed


SEEN_FILE = "seen_files.txt"
_VALIDATION = "validation"
_DOUBTFUL = "doubtful"


@dataclass(frozen=True)
class Seen:
    """Digests of files' bytes, which cost no decoding, and of pixels, which outlast a change of tags or of layout.

    `doubtful` pictures were held out of a run, but the model that it started from may have trained on them.
    """

    train: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()
    doubtful: frozenset[str] = frozenset()

    @classmethod
    def of(cls, train: Split, validation: Split | None = None) -> "Seen":
        return cls(all_digests(train), all_digests(validation) if validation else frozenset())

    @classmethod
    def read(cls, file: Path, training_images: int | None = None) -> "Seen":
        """A file with no heading has one line for each image, of which the first `training_images` were trained on."""
        lines = read_lines(file) if file.exists() else []
        if _VALIDATION not in lines:
            lines.insert(training_images or len(lines), _VALIDATION)
        parts: dict[str, set[str]] = {"train": set(), _VALIDATION: set(), _DOUBTFUL: set()}
        part = parts["train"]
        for line in lines:
            if line in parts:
                part = parts[line]
            else:
                part.add(line)
        return cls(*map(frozenset, parts.values()))

    @staticmethod
    def is_list(content: bytes) -> bool:
        return _VALIDATION.encode() in content.splitlines()

    @classmethod
    def union(cls, records: Iterable["Seen"]) -> "Seen":
        joined = cls()
        for one in records:
            joined = cls(joined.train | one.train, joined.validation | one.validation, joined.doubtful | one.doubtful)
        return joined

    def __bool__(self) -> bool:
        return bool(self.train or self.validation)

    def text(self) -> str:
        lines = [*sorted(self.train), _VALIDATION, *sorted(self.validation)]
        if self.doubtful:
            lines += [_DOUBTFUL, *sorted(self.doubtful)]
        return "".join(f"{line}\n" for line in lines)

    def among(self, digests: Iterable[str], split: str = "test") -> np.ndarray:
        """Which of the images may not be scored as that split."""
        barred = {"train": (), "validation": self.train, "test": self.train | self.validation}[split]
        return np.array([digest in barred for digest in digests], bool)

    def doubts(self, digests: Iterable[str]) -> np.ndarray:
        return np.array([digest in self.doubtful for digest in digests], bool)


def all_digests(split: Split) -> frozenset[str]:
    return frozenset((*split.digests(), *split.pixel_digests()))

"""The record of the pictures that a model has seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_vac._utils.files import read_lines
from keras_vac.data import near_copies
from keras_vac.data.split import Split

SEEN_FILE = "seen_files.txt"
# The sections of that file. The first has no heading.
_TRAIN = "train"
_VALIDATION = "validation"
_SPARE = "spare"
_DOUBTFUL = "doubtful"


@dataclass(frozen=True)
class Manifest:
    """The pictures that a model was trained and validated on.

    Each set holds digests of files' bytes, which cost no decoding; digests of pixels, which outlast
    a change of tags; and files' sketches.

    Attributes:
        spare: Those of `validation` that had no say in the weights.
        doubtful: Pictures that were held out, but that a model with no record may have trained on
            before.
        is_partial: Whether there was such a model, so that a picture which is not listed may have
            been seen.
    """

    train: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()
    spare: frozenset[str] = frozenset()
    doubtful: frozenset[str] = frozenset()
    is_partial: bool = False

    @classmethod
    def of(cls, train: Split, validation: Split | None = None) -> "Manifest":
        if not validation:
            return cls(all_digests(train))
        return cls(all_digests(train), all_digests(validation))

    @classmethod
    def read(cls, file: Path, training_images: int | None = None) -> "Manifest":
        """Read what `text` gave. With no file, the record is empty.

        A file with no heading has one line for each image, of which the first `training_images`
        were trained on.
        """
        lines = read_lines(file) if file.exists() else []
        if _VALIDATION not in lines:
            lines.insert(training_images or len(lines), _VALIDATION)
        sections = _sections_of(lines)
        return cls(
            train=sections[_TRAIN],
            validation=sections[_VALIDATION] | sections[_SPARE],
            spare=sections[_SPARE],
            doubtful=sections[_DOUBTFUL],
            is_partial=_DOUBTFUL in lines,
        )

    @staticmethod
    def is_list(content: bytes) -> bool:
        """Whether a file's content is such a record."""
        return _VALIDATION.encode() in content.splitlines()

    @classmethod
    def union(cls, records: Iterable["Manifest"]) -> "Manifest":
        """All that any of the models has seen. A picture stays spare only if none has used it."""
        joined = cls()
        for record in records:
            used = joined._used() | record._used()
            joined = cls(
                train=joined.train | record.train,
                validation=joined.validation | record.validation,
                spare=(joined.spare | record.spare) - used,
                doubtful=joined.doubtful | record.doubtful,
                is_partial=joined.is_partial or record.is_partial,
            )
        return joined

    def __bool__(self) -> bool:
        return bool(self.train or self.validation)

    def text(self) -> str:
        lines = [*sorted(self.train), _VALIDATION, *sorted(self.validation - self.spare)]
        if self.spare:
            lines += [_SPARE, *sorted(self.spare)]
        if self.is_partial:
            lines += [_DOUBTFUL, *sorted(self.doubtful)]
        return "".join(f"{line}\n" for line in lines)

    def was_trained_on(self, digests: Iterable[str]) -> np.ndarray:
        return listed_in(self.train, digests)

    def barred_from(self, split: str, digests: Iterable[str]) -> np.ndarray:
        """Which of the images may not be scored as that split."""
        return listed_in(self._barred(split), digests)

    def copies_in(self, images: Split, split: str = "test") -> np.ndarray:
        """Which may not be scored as that split, near copies included."""
        return copies_of(self._barred(split), images)

    def _used(self) -> frozenset[str]:
        """The pictures that had a say in the weights."""
        return self.train | (self.validation - self.spare)

    def _barred(self, split: str) -> frozenset[str]:
        barred_from = {
            "train": frozenset[str](),
            "validation": self.train,
            "test": self.train | self.validation,
        }
        return barred_from[split]


def _sections_of(lines: list[str]) -> dict[str, frozenset[str]]:
    """The lines under each heading."""
    sections: dict[str, list[str]] = {_TRAIN: [], _VALIDATION: [], _SPARE: [], _DOUBTFUL: []}
    heading = _TRAIN
    for line in lines:
        if line in sections:
            heading = line
        else:
            sections[heading].append(line)
    return {name: frozenset(members) for name, members in sections.items()}


def all_digests(split: Split) -> frozenset[str]:
    digests = split.digests() + split.pixel_digests()
    sketches = [sketch for sketch in split.sketches() if sketch]
    return frozenset(digests + sketches)


def listed_in(known: frozenset[str], digests: Iterable[str]) -> np.ndarray:
    return np.array([digest in known for digest in digests], bool)


def copies_of(known: frozenset[str], images: Split) -> np.ndarray:
    """Which of the images are among `known`, or near to one that is."""
    is_copy = listed_in(known, images.pixel_digests())
    known_sketches = sorted(line for line in known if line.startswith(near_copies.PREFIX))
    if not known_sketches:
        return is_copy
    clusters = near_copies.clusters_of([*known_sketches, *images.sketches()])
    known_clusters, image_clusters = np.split(clusters, [len(known_sketches)])
    return is_copy | np.isin(image_clusters, known_clusters)

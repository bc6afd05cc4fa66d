"""The record of the pictures that a model has seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_vac._utils.files import read_lines
from keras_vac.data import near_copies
from keras_vac.data.split import Split

SEEN_FILE = "seen_files.txt"
_VALIDATION, _SPARE, _DOUBTFUL = "validation", "spare", "doubtful"


@dataclass(frozen=True)
class Manifest:
    """Digests of files' bytes, which cost no decoding; of pixels, which outlast a change of tags; and files' sketches.

    Attributes:
        spare: Those of `validation` that had no say in the weights.
        doubtful: Pictures that were held out, but that a model with no record may have trained on before.
        is_partial: Whether there was such a model, so that a picture which is not listed may have been seen.
    """

    train: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()
    spare: frozenset[str] = frozenset()
    doubtful: frozenset[str] = frozenset()
    is_partial: bool = False

    @classmethod
    def of(cls, train: Split, validation: Split | None = None) -> "Manifest":
        return cls(all_digests(train), all_digests(validation) if validation else frozenset())

    @classmethod
    def read(cls, file: Path, training_images: int | None = None) -> "Manifest":
        """A file with no heading has one line for each image, of which the first `training_images` were trained on."""
        lines = read_lines(file) if file.exists() else []
        if _VALIDATION not in lines:
            lines.insert(training_images or len(lines), _VALIDATION)
        parts: dict[str, set[str]] = {
            name: set() for name in ("train", _VALIDATION, _SPARE, _DOUBTFUL)
        }
        part = parts["train"]
        for line in lines:
            if line in parts:
                part = parts[line]
            else:
                part.add(line)
        train, validation, spare, doubtful = map(frozenset, parts.values())
        return cls(train, validation | spare, spare, doubtful, is_partial=_DOUBTFUL in lines)

    @staticmethod
    def is_list(content: bytes) -> bool:
        return _VALIDATION.encode() in content.splitlines()

    @classmethod
    def union(cls, records: Iterable["Manifest"]) -> "Manifest":
        joined = cls()
        for one in records:
            used = (
                (joined.validation - joined.spare)
                | (one.validation - one.spare)
                | joined.train
                | one.train
            )
            joined = cls(
                train=joined.train | one.train,
                validation=joined.validation | one.validation,
                spare=(joined.spare | one.spare) - used,
                doubtful=joined.doubtful | one.doubtful,
                is_partial=joined.is_partial or one.is_partial,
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

    def among(self, digests: Iterable[str], split: str = "test") -> np.ndarray:
        """Which of the images may not be scored as that split."""
        return listed_in(self._barred(split), digests)

    def copies_in(self, images: Split, split: str = "test") -> np.ndarray:
        """The same, with their near copies."""
        return copies_of(self._barred(split), images)

    def _barred(self, split: str) -> frozenset[str]:
        return {
            "train": frozenset(),
            "validation": self.train,
            "test": self.train | self.validation,
        }[split]


def all_digests(split: Split) -> frozenset[str]:
    return frozenset((*split.digests(), *split.pixel_digests(), *filter(None, split.sketches())))


def listed_in(known: frozenset[str], digests: Iterable[str]) -> np.ndarray:
    return np.array([digest in known for digest in digests], bool)


def copies_of(known: frozenset[str], images: Split) -> np.ndarray:
    """Which of the images are among `known`, or near to one that is."""
    is_copy = listed_in(known, images.pixel_digests())
    theirs = sorted(line for line in known if line.startswith(near_copies.PREFIX))
    if not theirs:
        return is_copy
    clusters = near_copies.clusters_of([*theirs, *images.sketches()])
    return is_copy | np.isin(clusters[len(theirs) :], clusters[: len(theirs)])

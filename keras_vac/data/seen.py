"""The images that a model has learnt from, known by their content, so that no score comes from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_vac.data.split import Split
from keras_vac.files import read_lines

SEEN_FILE = "seen_files.txt"
_VALIDATION = "validation"


@dataclass(frozen=True)
class Seen:
    """Digests of files' bytes, which cost no decoding, and of pixels, which outlast a change of tags or of layout."""

    train: frozenset[str] = frozenset()
    validation: frozenset[str] = frozenset()

    @classmethod
    def of(cls, train: Split, validation: Split | None = None) -> "Seen":
        return cls(*(frozenset((*one.digests(), *one.pixel_digests()) if one else ()) for one in (train, validation)))

    @classmethod
    def read(cls, file: Path, training_images: int | None = None) -> "Seen":
        """A file with no heading has one line for each image, of which the first `training_images` were trained on."""
        lines = read_lines(file) if file.exists() else []
        end = lines.index(_VALIDATION) if _VALIDATION in lines else training_images or len(lines)
        return cls(frozenset(lines[:end]), frozenset(lines[end:]) - {_VALIDATION})

    @classmethod
    def union(cls, records: Iterable["Seen"]) -> "Seen":
        records = list(records)
        train, validation = [one.train for one in records], [one.validation for one in records]
        return cls(frozenset().union(*train), frozenset().union(*validation))

    def __bool__(self) -> bool:
        return bool(self.train)

    def text(self) -> str:
        return "".join(f"{line}\n" for line in (*sorted(self.train), _VALIDATION, *sorted(self.validation)))

    def among(self, digests: Iterable[str], split: str = "test") -> np.ndarray:
        """Which of the images may not be scored as that split."""
        barred = {"train": (), "validation": self.train, "test": self.train | self.validation}[split]
        return np.array([digest in barred for digest in digests], bool)

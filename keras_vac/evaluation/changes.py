"""`Change`: how a suite asks for changed versions of the images, a `Chunk` at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.corruptions.generate import checked_like
from keras_vac.data.split import digest
from keras_vac.images.framing import Size


@dataclass(frozen=True)
class Chunk:
    """Consecutive uint8 images, from number `start` on, and the evaluation's seed.

    The images are shared, so read-only.
    """

    images: Images
    start: int
    seed: int

    @property
    def span(self) -> slice:
        """Where its images lie among all."""
        return slice(self.start, self.start + len(self.images))

    @cached_property
    def digest(self) -> str:
        return digest(self.images.tobytes())


@dataclass(frozen=True)
class Change:
    """Changed images that a suite needs.

    Args:
        name: Changes of one name are made once, however many suites ask.
        levels: A number or a word for each version.
        make: From a `Chunk` to a uint8 batch at the model's size for each level. It runs on any
            thread.
        canvas: The size at which it needs the pictures, if not the model's.
    """

    name: str
    levels: Sequence[float | str]
    make: Callable[[Chunk], Iterable[Images]]
    canvas: Size | None = None

    def picked(self, start: int, count: int) -> np.ndarray:
        """Booleans of shape (levels, images): those that `make` gives for a chunk."""
        return np.ones((len(self.levels), count), bool)

    def versions(self, chunk: Chunk, size: Size) -> Images:
        """What `make` gives, checked and joined into one batch, level after level."""
        batches = list(self.make(chunk))
        if len(batches) != len(self.levels):
            raise InputError(
                f"{self.name} made {len(batches)} batches for {len(self.levels)} levels. "
                "Make one for each."
            )
        counts = self.picked(chunk.start, len(chunk.images)).sum(axis=1)
        channels = chunk.images.shape[-1]
        checked = [
            checked_like((count, *size, channels), batch, self.name)
            for count, batch in zip(counts.tolist(), batches, strict=True)
        ]
        return np.concatenate(checked)


def distinct_changes(changes: Iterable[Change]) -> list[Change]:
    """One of each name."""
    by_name = {change.name: change for change in changes}
    return list(by_name.values())

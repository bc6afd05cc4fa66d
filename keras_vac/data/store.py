"""Training photographs, decoded once and no larger than training needs."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from keras_vac.data.cache import Cache
from keras_vac.data.folder import ImageFiles
from keras_vac.data.split import Split

# Crops are cut from a picture with this many times the model's side. They then shrink so little that nothing aliases.
HEADROOM = 1.3


@dataclass(frozen=True)
class StoredPictures:
    """The pixels are the same whether or not the cache has room for them."""

    files: ImageFiles
    side: int
    cache: Cache

    def __getitem__(self, index: int) -> np.ndarray:
        content = (
            self.files.known_bytes.get(self.files.paths[index]) or self.files.digests([index])[0]
        )
        return self.cache.fetch(
            ("photograph", content, self.side),
            partial(self.files.decoded, index, self.side, content),
        )


def stored(split: Split, side: int | None) -> Split:
    """With its files' short sides cut to `side`. Other sources, and a run that has no such side, stay as they are."""
    if side is None or not isinstance(split.pictures, ImageFiles):
        return split
    return replace(split, pictures=StoredPictures(split.pictures, side, Cache.from_environment()))

"""Training photographs, decoded once and no larger than training needs."""

from dataclasses import dataclass, replace
from functools import partial

from keras_vac._utils.types import Picture
from keras_vac.data.cache import Cache
from keras_vac.data.folder import ImageFiles
from keras_vac.data.split import Split

# Crops are cut from a picture with this many times the model's side. They then shrink so little
# that nothing aliases.
HEADROOM = 1.3


@dataclass(frozen=True)
class StoredPictures:
    """The pixels are the same whether or not the cache has room for them."""

    files: ImageFiles
    side: int
    cache: Cache

    def __getitem__(self, index: int) -> Picture:
        digest = self._digest(index)
        decode = partial(self.files.decoded, index, self.side, expected=digest)
        return self.cache.fetch(("photograph", digest, self.side), decode)

    def _digest(self, index: int) -> str:
        # `digests` would set up a progress bar for each picture, even for one that it knows.
        known = self.files.known_bytes.get(self.files.paths[index])
        if known:
            return known
        return self.files.digests([index])[0]


def stored(split: Split, side: int | None) -> Split:
    """The split with its files' short sides cut to `side`.

    Other sources, and a run that has no such side, stay as they are.
    """
    if side is None or not isinstance(split.pictures, ImageFiles):
        return split
    return replace(split, pictures=StoredPictures(split.pictures, side, Cache.from_environment()))

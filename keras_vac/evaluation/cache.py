"""Corrupted images kept on disk, so that a second evaluation of the same pictures only has to read them."""

import contextlib
import hashlib
import math
import os
import threading
import time
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL

from keras_vac import corruptions
from keras_vac._utils.errors import InputError

_DEFAULT_GIGABYTES = "4"
_SUFFIX = ".pixels"
_CHECKSUM_BYTES = 4


class CorruptionCache:
    """An entry is raw pixels and their CRC-32. So one that is damaged or half written is simply made again.

    A cache that cannot be read or written costs time, and never a result.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._opened = time.time_ns()
        self._storing = threading.Lock()

    @classmethod
    def from_environment(cls) -> "CorruptionCache":
        size = os.environ.get("KERAS_VAC_CACHE_GB") or _DEFAULT_GIGABYTES
        if not size.replace(".", "", 1).isdecimal():
            raise InputError(f"KERAS_VAC_CACHE_GB is {size!r}. Set it to a number of gigabytes, or to 0 for no cache.")
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        folder = Path(os.environ.get("KERAS_VAC_CACHE") or caches / "keras-vac")
        return cls(folder.expanduser(), int(float(size) * 1e9))

    def fetch(self, key: tuple[str | int, ...], shape: tuple[int, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
        """The uint8 pixels stored under `key`, or else those of `make`, which are stored if there is room."""
        size = math.prod(shape) + _CHECKSUM_BYTES
        if size > self._most_bytes:
            return make()
        name = hashlib.sha256(repr((generator_version(), key, shape)).encode()).hexdigest()[:32]
        entry = self._folder / f"{name}{_SUFFIX}"
        with contextlib.suppress(OSError):
            stored = np.fromfile(entry, np.uint8, size)
            pixels, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
            if len(stored) == size and checksum.tobytes() == _checksum(pixels):
                _mark_used(entry)
                return pixels.reshape(shape)
        pixels = make()
        with contextlib.suppress(OSError), self._storing:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # The entries are copies of the user's pictures.
            entry.unlink(missing_ok=True)
            if self._make_room(size):
                with entry.open("wb") as file:
                    file.writelines([pixels.data, _checksum(pixels)])
                _mark_used(entry)
        return pixels

    def _make_room(self, size: int) -> bool:
        """Drop the entries unused for longest, but none of this evaluation's.

        Otherwise a set larger than the cache would push out each entry just before the next evaluation wants it.
        """
        entries = {path: path.stat() for path in self._folder.glob("[0-9a-f]" * 32 + _SUFFIX)}
        excess = size + sum(entry.st_size for entry in entries.values()) - self._most_bytes
        for path, entry in sorted(entries.items(), key=lambda item: item[1].st_mtime_ns):
            if excess <= 0 or entry.st_mtime_ns >= self._opened:
                break
            path.unlink(missing_ok=True)
            excess -= entry.st_size
        return excess <= 0


@cache
def generator_version() -> str:
    """A digest of the code, the photographs and the libraries that make the pixels, so that nobody has to raise it."""
    digest = hashlib.sha256(f"{np.__version__} {cv2.__version__} {PIL.__version__}".encode())
    package = Path(corruptions.__file__).parent
    for file in sorted([*package.glob("*.py"), *package.glob("frost/*")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _checksum(pixels: np.ndarray) -> bytes:
    return zlib.crc32(pixels.data).to_bytes(_CHECKSUM_BYTES)


def _mark_used(entry: Path) -> None:
    now = time.time_ns()  # The file system's own clock can lag behind this one.
    os.utime(entry, ns=(now, now))

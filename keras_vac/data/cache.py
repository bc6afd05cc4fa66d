"""Pixels kept on disk, so that a later epoch, run or evaluation only has to read them."""

import hashlib
import os
import shutil
import threading
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import PIL

from keras_vac._utils.errors import InputError

_DEFAULT_GIGABYTES = "4"
_SUFFIX = ".pixels"
_ENTRIES = "[0-9a-f]" * 32 + _SUFFIX
_SHAPE = np.dtype(("<u4", 5))
_CHECKSUM_BYTES = 4
_RECOUNT_SHARE = 0.05  # Other processes write here too, so the folder is counted again after this much of its cap.

_SPARED_BYTES = 2_000_000_000  # Of the disk, for the run's own files and for everything else.
_LIFE_IN_NANOSECONDS = 7 * 24 * 3600 * 10**9


class Cache:
    """An entry is raw pixels, their shape and a CRC-32. So one that is damaged or half written is simply made again.

    A cache that cannot be read or written costs time, and never a result.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._opened, self._storing = time.time_ns(), threading.Lock()
        self._sound: set[str] = set()
        self._room, self._is_full = 0, not most_bytes
        if most_bytes:
            with suppress(OSError):
                _tidy(folder)

    @classmethod
    def from_environment(cls) -> "Cache":
        size = os.environ.get("KERAS_VAC_CACHE_GB") or _DEFAULT_GIGABYTES
        if not size.replace(".", "", 1).isdecimal():
            raise InputError(
                f"KERAS_VAC_CACHE_GB is {size!r}. Set it to a number of gigabytes, or to 0 for no cache."
            )
        caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        folder = Path(os.environ.get("KERAS_VAC_CACHE") or caches / "keras-vac")
        return cls(Path(os.path.expanduser(folder)), int(float(size) * 1e9))  # noqa: PTH111  It bears having no home.

    def fetch(self, key: tuple[str | int, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
        """The uint8 array stored under `key`, or else that of `make`, which is stored if there is room."""
        if not self._most_bytes:
            return make()
        entry = (
            self._folder
            / f"{hashlib.sha256(repr((code_version(), key)).encode()).hexdigest()[:32]}{_SUFFIX}"
        )
        with suppress(OSError, ValueError):
            return self._read(entry)
        pixels = np.ascontiguousarray(make())
        shape = np.array(
            [*pixels.shape, *[0] * _SHAPE.shape[0]][: _SHAPE.shape[0]], _SHAPE.base
        ).tobytes()
        with suppress(OSError), self._storing:
            self._sound.discard(entry.name)
            self._folder.mkdir(
                0o700, parents=True, exist_ok=True
            )  # The entries are copies of the user's pictures.
            entry.unlink(missing_ok=True)
            if self._take_room(pixels.size + len(shape) + _CHECKSUM_BYTES):
                _write(
                    entry,
                    [pixels.data, shape, zlib.crc32(shape, zlib.crc32(pixels.data)).to_bytes(4)],
                )
        return pixels

    def _read(self, entry: Path) -> np.ndarray:
        """Read and not mapped: mapped pages would count as the process's memory, and a cut file would kill it."""
        stored = memoryview(entry.read_bytes())
        content, checksum = stored[:-_CHECKSUM_BYTES], stored[-_CHECKSUM_BYTES:]
        if entry.name not in self._sound:
            if zlib.crc32(content).to_bytes(_CHECKSUM_BYTES) != checksum:
                raise ValueError
            _mark_used(entry)
            self._sound.add(entry.name)
        shape = np.frombuffer(content[-_SHAPE.itemsize :], _SHAPE.base).tolist()
        return np.frombuffer(content[: -_SHAPE.itemsize], np.uint8).reshape(
            [side for side in shape if side]
        )

    def _take_room(self, size: int) -> bool:
        if self._room < size <= self._most_bytes and not self._is_full:
            self._make_room(size)
        if fits := size <= self._room:
            self._room -= size
        return fits

    def _make_room(self, size: int) -> None:
        """Drop the entries unused for longest, but none that was used since this opened.

        Otherwise a set larger than the cache would push out each entry just before the next pass wants it.
        """
        entries = {path: path.stat() for path in self._folder.glob(_ENTRIES)}
        wanted = max(size, int(_RECOUNT_SHARE * self._most_bytes))
        free = self._most_bytes - sum(entry.st_size for entry in entries.values())
        free = min(free, shutil.disk_usage(self._folder).free - _SPARED_BYTES)
        for path, entry in sorted(entries.items(), key=lambda item: item[1].st_mtime_ns):
            if free >= wanted or entry.st_mtime_ns >= self._opened:
                break
            path.unlink(missing_ok=True)
            free += entry.st_size
        self._room, self._is_full = min(free, wanted), free < wanted


@cache
def code_version() -> str:
    """A digest of the code, the photographs and the libraries that make the pixels, so that nobody has to raise it."""
    digest = hashlib.sha256(f"{np.__version__} {cv2.__version__} {PIL.__version__}".encode())
    package = Path(__file__).parents[1]
    for pattern in (
        "corruptions/*.py",
        "corruptions/frost/*",
        "images/*.py",
        "data/cache.py",
        "data/near_copies.py",
    ):
        for file in sorted(package.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _write(entry: Path, parts: list[bytes | memoryview]) -> None:
    """For the user alone, whoever else may enter the folder."""
    try:
        with open(entry, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.writelines(parts)
    except OSError:
        entry.unlink(missing_ok=True)
        raise
    _mark_used(entry)


@cache
def _tidy(folder: Path) -> None:
    """Once in a process: drop the copies of pictures that are no longer in use, and hide the rest from others."""
    for entry in folder.glob(_ENTRIES):
        with suppress(OSError):
            status = entry.stat()
            if status.st_mtime_ns < time.time_ns() - _LIFE_IN_NANOSECONDS:
                entry.unlink()
            elif status.st_mode & 0o077:
                entry.chmod(0o600)


def _mark_used(entry: Path) -> None:
    now = time.time_ns()  # The file system's own clock can lag behind this one.
    os.utime(entry, ns=(now, now))

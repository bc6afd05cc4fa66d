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
_NAME_LENGTH = 32
_ENTRY_PATTERN = "[0-9a-f]" * _NAME_LENGTH + _SUFFIX

# An entry's shape is five lengths, with zeros for the axes that it lacks.
_SHAPE_AXES = 5
_SHAPE_DTYPE = np.dtype("<u4")
_SHAPE_BYTES = _SHAPE_AXES * _SHAPE_DTYPE.itemsize
_CHECKSUM_BYTES = 4

# Other processes write here too, so the folder is counted again after this much of its cap.
_RECOUNT_SHARE = 0.05
_SPARED_BYTES = 2_000_000_000  # Of the disk, for the run's own files and for everything else.
_LIFE_IN_NANOSECONDS = 7 * 24 * 3600 * 10**9

# The entries are copies of the user's pictures, so nobody else may read them.
_PRIVATE_FOLDER = 0o700
_PRIVATE_FILE = 0o600
_OTHERS_PERMISSIONS = 0o077

# The files of the package on which the cached pixels depend.
_PIXEL_SOURCES = (
    "corruptions/*.py",
    "corruptions/frost/*",
    "images/*.py",
    "data/cache.py",
    "data/near_copies.py",
    "data/split.py",
)


class Cache:
    """A folder of uint8 arrays, with a cap on its size.

    An entry is raw pixels, their shape and a CRC-32. So one that is damaged or half written is
    simply made again. A cache that cannot be read or written costs time, and never a result.
    """

    def __init__(self, folder: Path, most_bytes: int) -> None:
        self._folder = folder
        self._most_bytes = most_bytes
        self._opened_at = time.time_ns()
        self._write_lock = threading.Lock()
        self._verified: set[str] = set()  # The entries whose checksums have been found right.
        self._room = 0  # The bytes that may be written before the folder is counted again.
        self._is_full = not most_bytes
        if most_bytes:
            with suppress(OSError):
                _tidy(folder)

    @classmethod
    def from_environment(cls) -> "Cache":
        gigabytes = os.environ.get("KERAS_VAC_CACHE_GB") or _DEFAULT_GIGABYTES
        if not gigabytes.replace(".", "", 1).isdecimal():
            raise InputError(
                f"KERAS_VAC_CACHE_GB is {gigabytes!r}. "
                "Set it to a number of gigabytes, or to 0 for no cache."
            )
        cache_home = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
        folder = Path(os.environ.get("KERAS_VAC_CACHE") or cache_home / "keras-vac")
        # `Path.expanduser` raises for a user who has no home.
        folder = Path(os.path.expanduser(folder))  # noqa: PTH111
        return cls(folder, int(float(gigabytes) * 1e9))

    def fetch(self, key: tuple[str | int, ...], make: Callable[[], np.ndarray]) -> np.ndarray:
        """The array stored under `key`, or else `make()`, which is stored if there is room."""
        if not self._most_bytes:
            return make()
        entry = self._entry_for(key)
        with suppress(OSError, ValueError):
            return self._read(entry)
        pixels = np.ascontiguousarray(make())
        with suppress(OSError), self._write_lock:
            self._store(entry, pixels)
        return pixels

    def _entry_for(self, key: tuple[str | int, ...]) -> Path:
        versioned_key = repr((code_version(), key))
        name = hashlib.sha256(versioned_key.encode()).hexdigest()[:_NAME_LENGTH]
        return self._folder / f"{name}{_SUFFIX}"

    def _read(self, entry: Path) -> np.ndarray:
        # Not mapped: the pages would count as the process's memory, and a cut file would kill it.
        stored = memoryview(entry.read_bytes())
        content = stored[:-_CHECKSUM_BYTES]
        checksum = stored[-_CHECKSUM_BYTES:]
        if entry.name not in self._verified:
            if zlib.crc32(content).to_bytes(_CHECKSUM_BYTES) != checksum:
                raise ValueError
            _mark_used(entry)
            self._verified.add(entry.name)
        shape = _unpack_shape(content[-_SHAPE_BYTES:])
        return np.frombuffer(content[:-_SHAPE_BYTES], np.uint8).reshape(shape)

    def _store(self, entry: Path, pixels: np.ndarray) -> None:
        self._verified.discard(entry.name)
        self._folder.mkdir(_PRIVATE_FOLDER, parents=True, exist_ok=True)
        entry.unlink(missing_ok=True)
        if self._take_room(pixels.size + _SHAPE_BYTES + _CHECKSUM_BYTES):
            _write(entry, pixels)

    def _take_room(self, size: int) -> bool:
        """Reserve `size` bytes, and return whether that could be done."""
        if self._room < size <= self._most_bytes and not self._is_full:
            self._make_room(size)
        if size > self._room:
            return False
        self._room -= size
        return True

    def _make_room(self, size: int) -> None:
        """Drop the entries unused for longest, but none that was used since this opened.

        Otherwise a set larger than the cache would push out each entry just before the next pass
        wants it.
        """
        statuses = {entry: entry.stat() for entry in self._folder.glob(_ENTRY_PATTERN)}
        wanted = max(size, int(_RECOUNT_SHARE * self._most_bytes))
        free_in_cache = self._most_bytes - sum(status.st_size for status in statuses.values())
        free_on_disk = shutil.disk_usage(self._folder).free - _SPARED_BYTES
        free = min(free_in_cache, free_on_disk)
        oldest_first = sorted(statuses, key=lambda entry: statuses[entry].st_mtime_ns)
        for entry in oldest_first:
            if free >= wanted or statuses[entry].st_mtime_ns >= self._opened_at:
                break
            entry.unlink(missing_ok=True)
            free += statuses[entry].st_size
        self._room = min(free, wanted)
        self._is_full = free < wanted


@cache
def code_version() -> str:
    """A digest of the code, the photographs and the libraries that make the pixels.

    So nobody has to raise a version number by hand.
    """
    digest = hashlib.sha256(f"{np.__version__} {cv2.__version__} {PIL.__version__}".encode())
    package = Path(__file__).parents[1]
    for pattern in _PIXEL_SOURCES:
        for file in sorted(package.glob(pattern)):
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _pack_shape(shape: tuple[int, ...]) -> bytes:
    padded = shape + (0,) * _SHAPE_AXES
    return np.array(padded[:_SHAPE_AXES], _SHAPE_DTYPE).tobytes()


def _unpack_shape(packed: memoryview) -> list[int]:
    padded = np.frombuffer(packed, _SHAPE_DTYPE).tolist()
    return [length for length in padded if length]


def _write(entry: Path, pixels: np.ndarray) -> None:
    shape = _pack_shape(pixels.shape)
    checksum = zlib.crc32(shape, zlib.crc32(pixels.data))
    try:
        with open(entry, "xb", opener=_open_private) as file:
            file.writelines([pixels.data, shape, checksum.to_bytes(_CHECKSUM_BYTES)])
    except OSError:
        entry.unlink(missing_ok=True)
        raise
    _mark_used(entry)


def _open_private(path: str, flags: int) -> int:
    """For the user alone, whoever else may enter the folder."""
    return os.open(path, flags, _PRIVATE_FILE)


@cache
def _tidy(folder: Path) -> None:
    """Once in a process: drop the entries that are no longer in use, and make the rest private."""
    for entry in folder.glob(_ENTRY_PATTERN):
        with suppress(OSError):
            status = entry.stat()
            if status.st_mtime_ns < time.time_ns() - _LIFE_IN_NANOSECONDS:
                entry.unlink()
            elif status.st_mode & _OTHERS_PERMISSIONS:
                entry.chmod(_PRIVATE_FILE)


def _mark_used(entry: Path) -> None:
    now = time.time_ns()  # The file system's own clock can lag behind this one.
    os.utime(entry, ns=(now, now))

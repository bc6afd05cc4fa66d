"""Decoding each image file once: to find the bad ones, and to digest and sketch the others."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console, progress, thread_count
from keras_vac.data.cache import Cache
from keras_vac.data.near_copies import DECODED_SIDE, sketch_of
from keras_vac.data.split import digest, pixel_digest
from keras_vac.images.decode import decode

_CHECKED_AT_ONCE = 256
_MOST_FAULTS_SHOWN = 50
_SLOW_TO_DECODE = 200_000  # Bytes.


def readable(paths: Sequence[Path], skip_bad_files: bool) -> dict[Path, str]:
    """The digest of each good file's pixels. Bad files are named, and refused or skipped."""
    cache = Cache.from_environment()
    digests = {}

    def check(path: Path) -> str | None:
        """Record the file's digest, or return what is wrong with it."""
        try:
            digests[path] = _cached_description(cache, "pixel digest", path, _digest_pixels)
        except InputError as error:
            return f"{path} ({error})"
        return None

    faults = []
    with (
        progress("Checking files", len(paths)) as advance,
        ThreadPoolExecutor(thread_count()) as pool,
    ):
        for start in range(0, len(paths), _CHECKED_AT_ONCE):
            chunk = paths[start : start + _CHECKED_AT_ONCE]
            faults += [fault for fault in pool.map(check, chunk) if fault]
            advance(len(chunk))
    if faults:
        _refuse_or_skip(faults, len(paths), skip_bad_files)
    return digests


def _refuse_or_skip(faults: list[str], file_count: int, skip_bad_files: bool) -> None:
    count = f"{len(faults)} of {file_count} files"
    if skip_bad_files and len(faults) < file_count:
        console.print("\n  ".join([f"Skipping {count}:", *faults]))
        return
    shown = "; ".join(faults[:_MOST_FAULTS_SHOWN])
    if len(faults) > _MOST_FAULTS_SHOWN:
        shown += f"; and {len(faults) - _MOST_FAULTS_SHOWN} more"
    advice = "Fix or remove them"
    if not skip_bad_files:
        advice += ", or pass --skip_bad_files"
    raise InputError(f"Cannot read {count}: {shown}. {advice}.")


def sketch_of_file(path: Path, cache: Cache) -> str | None:
    """None for a file that cannot be read, which `readable` names."""
    try:
        return _cached_description(cache, "sketch", path, _sketch)
    except InputError:
        return None


def _digest_pixels(source: Path | bytes) -> str:
    return pixel_digest(decode(source))


def _sketch(source: Path | bytes) -> str:
    return sketch_of(decode(source, DECODED_SIDE))


def _cached_description(
    cache: Cache, purpose: str, path: Path, describe: Callable[[Path | bytes], str]
) -> str:
    """`describe(path)`. That of a large file is cached, under the very bytes it was made from."""
    with suppress(OSError):  # Decoding names the fault.
        if path.stat().st_size > _SLOW_TO_DECODE:
            content = path.read_bytes()
            key = (purpose, digest(content))
            stored = cache.fetch(key, lambda: np.frombuffer(describe(content).encode(), np.uint8))
            return stored.tobytes().decode()
    return describe(path)

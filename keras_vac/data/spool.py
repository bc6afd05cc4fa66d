"""Random access to data that arrive as a stream."""

import tempfile
import threading
import weakref
from collections.abc import Callable

import numpy as np

from keras_vac.data.split import digest


class Spool:
    """Records in a temporary file, which `unpack` turns into pictures. Memory holds only their offsets."""

    def __init__(self, unpack: Callable[[bytes], np.ndarray]) -> None:
        self.unpack = unpack
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = [0]
        self._lock = threading.Lock()

    def append(self, record: bytes) -> None:
        self._file.seek(self._offsets[-1])
        self._offsets.append(self._offsets[-1] + self._file.write(record))

    def __getitem__(self, index: int) -> np.ndarray:
        return self.unpack(self._record(index))

    def _record(self, index: int) -> bytes:
        with self._lock:
            self._file.seek(self._offsets[index])
            return self._file.read(self._offsets[index + 1] - self._offsets[index])


class EncodedSpool(Spool):
    """Known by its files' bytes alone, since decoding all of a large data set would take as long as an epoch."""

    def digests(self, rows: list[int]) -> list[str]:
        return [digest(self._record(row)) for row in rows]

    pixel_digests = digests

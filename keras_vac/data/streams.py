"""Random access to data that arrive as a stream, such as a user's `tf.data.Dataset`."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac.data.arrays import class_numbers, pixel_scale, to_uint8, with_channel_axis
from keras_vac.data.split import Split, digest
from keras_vac.images.framing import is_batch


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


_ENDLESS = -1  # tf.data.INFINITE_CARDINALITY


def from_dataset(dataset: Any) -> Split:
    """Read it once, so that every model and cell sees the same images even if it shuffles or augments."""
    length = int(dataset.cardinality())
    if length == _ENDLESS:
        raise InputError(
            "The dataset repeats without end. Give it without .repeat(), or cut it with .take()."
        )
    spool = Spool(lambda record: np.load(io.BytesIO(record)))
    labels, lowest, highest = [], np.inf, -np.inf
    with progress("Reading the dataset", length if length > 0 else None) as advance:
        for element in dataset.as_numpy_iterator():
            images, element_labels = _as_batch(element)
            lowest, highest = (
                np.minimum(lowest, float(images.min())),
                np.maximum(highest, float(images.max())),
            )
            labels.append(element_labels)
            for image in images:
                np.save(
                    record := io.BytesIO(),
                    image if image.dtype == np.uint8 else image.astype(np.float32),
                )
                spool.append(record.getvalue())
            advance(1)
    if not labels:
        raise InputError("The dataset is empty. Give one that yields (images, labels).")

    scale = pixel_scale(lowest, highest, images.dtype, "The dataset")
    spool.unpack = lambda record: to_uint8(np.load(io.BytesIO(record)), scale)
    class_names = getattr(dataset, "class_names", None)  # image_dataset_from_directory sets this.
    names = None if class_names is None else tuple(class_names)
    return Split.of(
        spool, class_numbers(np.concatenate(labels), "The dataset's labels", names), names
    )


def _as_batch(element: Any) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(element, Mapping):
        element = (
            element.get("image", element.get("images")),
            element.get("label", element.get("labels")),
        )
    if not isinstance(element, tuple) or len(element) < 2 or any(part is None for part in element):
        raise InputError(
            'The dataset must yield (images, labels), or dicts with "image" and "label". Map it to that.'
        )
    images, labels = np.asarray(element[0]), np.asarray(element[1])
    if not is_batch(images.shape) or labels.ndim == 0:
        images, labels = images[None], labels[None]
    if len(images) != len(labels):
        raise InputError(
            f"The dataset has a batch of {len(images)} images and {len(labels)} labels. Give one each."
        )
    return with_channel_axis(images, "The dataset's images"), labels

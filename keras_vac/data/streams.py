"""Random access to data that arrive as a stream, such as a user's `tf.data.Dataset`."""

import io
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Protocol, SupportsInt, TypeGuard

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Picture
from keras_vac.data.arrays import class_numbers, pixel_scale, to_uint8, with_channel_axis
from keras_vac.data.split import Split, digest
from keras_vac.images.framing import is_batch

_ENDLESS = -1  # tf.data.INFINITE_CARDINALITY


class Spool:
    """Records in a temporary file, which `unpack` turns into pictures.

    Memory holds only their offsets.
    """

    def __init__(self, unpack: Callable[[bytes], Picture]) -> None:
        self.unpack = unpack
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._offsets = [0]
        self._lock = threading.Lock()

    def append(self, record: bytes) -> None:
        end = self._offsets[-1]
        self._file.seek(end)
        written = self._file.write(record)
        self._offsets.append(end + written)

    def __getitem__(self, index: int) -> Picture:
        return self.unpack(self._record(index))

    def _record(self, index: int) -> bytes:
        start = self._offsets[index]
        end = self._offsets[index + 1]
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


class EncodedSpool(Spool):
    """A spool of image files."""

    def digests(self, rows: list[int]) -> list[str]:
        return [digest(self._record(row)) for row in rows]

    def pixel_digests(self, rows: list[int]) -> list[str]:
        """Those of the bytes: decoding all of a large data set would take as long as an epoch."""
        return self.digests(rows)


class Dataset(Protocol):
    """What is used of a `tf.data.Dataset`, so that this package need not import TensorFlow."""

    def cardinality(self) -> SupportsInt: ...

    def as_numpy_iterator(self) -> Iterator[object]: ...


def is_dataset(data: object) -> TypeGuard[Dataset]:
    return hasattr(data, "element_spec")


def from_dataset(dataset: Dataset) -> Split:
    """Read it once, so that every model and cell sees the same images.

    That holds even if it shuffles or augments.
    """
    length = _known_length(dataset)
    spool = Spool(_load_array)
    label_batches = []
    lowest = np.inf
    highest = -np.inf
    with progress("Reading the dataset", length) as advance:
        for element in dataset.as_numpy_iterator():
            images, labels = _as_batch(element)
            # Unlike `min` and `max`, these pass a NaN on.
            lowest = np.minimum(lowest, float(images.min()))
            highest = np.maximum(highest, float(images.max()))
            label_batches.append(labels)
            for image in images:
                spool.append(_dump_array(image))
            advance(1)
    if not label_batches:
        raise InputError("The dataset is empty. Give one that yields (images, labels).")

    # The scale is known only once every pixel has been seen.
    scale = pixel_scale(lowest, highest, images.dtype, "The dataset")
    spool.unpack = lambda record: to_uint8(_load_array(record), scale)
    class_names = _class_names_of(dataset)
    labels = class_numbers(np.concatenate(label_batches), "The dataset's labels", class_names)
    return Split.of(spool, labels, class_names)


def _known_length(dataset: Dataset) -> int | None:
    """The number of elements, if tf.data can tell. An endless dataset is refused."""
    length = int(dataset.cardinality())
    if length == _ENDLESS:
        raise InputError(
            "The dataset repeats without end. Give it without .repeat(), or cut it with .take()."
        )
    return length if length > 0 else None


def _class_names_of(dataset: Dataset) -> tuple[str, ...] | None:
    names = getattr(dataset, "class_names", None)  # image_dataset_from_directory sets this.
    if names is None:
        return None
    return tuple(names)


def _dump_array(image: np.ndarray) -> bytes:
    if image.dtype != np.uint8:
        image = image.astype(np.float32)
    file = io.BytesIO()
    np.save(file, image)
    return file.getvalue()


def _load_array(record: bytes) -> np.ndarray:
    return np.load(io.BytesIO(record))


def _as_batch(element: object) -> tuple[np.ndarray, np.ndarray]:
    """An element's images and labels. One example becomes a batch of one."""
    if isinstance(element, Mapping):
        element = (
            element.get("image", element.get("images")),
            element.get("label", element.get("labels")),
        )
    if not isinstance(element, tuple) or len(element) < 2 or any(part is None for part in element):
        raise InputError(
            'The dataset must yield (images, labels), or dicts with "image" and "label". '
            "Map it to that."
        )
    images = np.asarray(element[0])
    labels = np.asarray(element[1])
    if not is_batch(images.shape) or labels.ndim == 0:
        images = images[None]
        labels = labels[None]
    if len(images) != len(labels):
        raise InputError(
            f"The dataset has a batch of {len(images)} images and {len(labels)} labels. "
            "Give one each."
        )
    return with_channel_axis(images, "The dataset's images"), labels

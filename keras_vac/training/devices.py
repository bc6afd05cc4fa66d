"""What a run trains on. `cluster.py` has TensorFlow's several devices and machines."""

import os
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

import keras

from keras_vac._utils.errors import InputError
from keras_vac.training.batches import Batch


class Devices(Protocol):
    """`replicas` devices of one kind, over `workers` machines, of which this is number `worker`."""

    device: str
    worker: int
    workers: int
    replicas: int
    is_chief: bool

    def scope(self) -> AbstractContextManager[None]:
        """Variables that are made within it live on every device."""

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        """Run `task` on the chief alone. Every worker gets its result, or its refusal."""

    def fit(self, model: keras.Model, batches: Iterable[Batch], **options: object) -> None:
        """`options` are those of `keras.Model.fit`."""


class OneDevice:
    worker = 0
    workers = 1
    replicas = 1
    is_chief = True

    def __init__(self) -> None:
        if os.environ.get("TF_CONFIG"):
            raise InputError(
                "TF_CONFIG is set, and only TensorFlow trains on several machines. "
                "Unset KERAS_BACKEND."
            )
        first = keras.distribution.list_devices()[0]  # Such as "gpu:0".
        self.device: str = first.split(":")[0].upper()

    def scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        return task() or b""

    def fit(self, model: keras.Model, batches: Iterable[Batch], **options: object) -> None:
        model.fit(batches, verbose=0, shuffle=False, **options)


def find_devices() -> Devices:
    if keras.backend.backend() != "tensorflow":
        return OneDevice()
    from keras_vac.training.cluster import Cluster

    return Cluster()

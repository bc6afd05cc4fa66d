"""What stands in for a `Cluster` on backends other than TensorFlow."""

import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import keras

from keras_vac.errors import InputError


class OneDevice:
    worker, workers, replicas, is_chief = 0, 1, 1, True

    def __init__(self) -> None:
        if os.environ.get("TF_CONFIG"):
            raise InputError("TF_CONFIG is set, and only TensorFlow trains on several machines. Unset KERAS_BACKEND.")
        self.device: str = keras.distribution.list_devices()[0].split(":")[0].upper()

    def scope(self) -> AbstractContextManager[None]:
        return nullcontext()

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        return task() or b""

    def fit(self, model: keras.Model, batches: Any, **options: Any) -> None:
        model.fit(batches, verbose=0, shuffle=False, **options)

"""The devices and machines that a run trains on."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError, first_line
from keras_vac.training.multi_worker_fit import fit_together

_DONE, _REFUSED = b"+", b"-"


class Cluster:
    """Several machines if `TF_CONFIG` names them; otherwise every device of the best kind on this one.

    Make it before any other use of TensorFlow, which cannot join a cluster once it has started.
    """

    def __init__(self) -> None:
        self.worker, self.workers = _place_in_cluster()
        if self.workers > 1:
            print(f"Worker {self.worker + 1} of {self.workers}, waiting for the others", flush=True)
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        self.device = devices[0].device_type
        if self.workers == 1:
            several = len(devices) > 1
            self.strategy = tf.distribute.MirroredStrategy(devices) if several else tf.distribute.get_strategy()
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.is_chief = self.worker == 0

    def scope(self) -> AbstractContextManager[None]:
        return self.strategy.scope()

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        """Run `task` on the chief alone. Every worker gets its result or its refusal, with no shared disk."""
        if self.workers == 1:
            return task() or b""
        try:
            message = _DONE + (task() or b"") if self.is_chief else b""
        except InputError as error:
            message = _REFUSED + str(error).encode()
        size = int(self._chiefs(np.array([len(message)], np.int64))[0])
        words = np.frombuffer(message.ljust(size + -size % 8, b"\0"), np.int64)
        message = self._chiefs(words).tobytes()[:size]
        if message.startswith(_REFUSED):
            raise InputError(message[1:].decode())
        return message[1:]

    def _chiefs(self, words: np.ndarray) -> np.ndarray:
        """A sum over the replicas, to which only the first adds anything."""
        values = self.strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant(words if replica.replica_id_in_sync_group == 0 else np.zeros_like(words))
        )
        return self.strategy.reduce("SUM", values, axis=None).numpy()

    def fit(self, model: keras.Model, batches: tf.data.Dataset, **options: Any) -> None:
        if self.workers == 1:
            model.fit(batches, verbose=0, shuffle=False, **options)
        else:
            fit_together(self.strategy, self.replicas // self.workers, model, batches, **options)


def _place_in_cluster() -> tuple[int, int]:
    """This worker's number, the chief's being 0, and the number of workers."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config.get("cluster"):
            return 0, 1
        tasks = [(job, index) for job in ("chief", "worker") for index in range(len(config["cluster"].get(job, ())))]
        return tasks.index((config["task"]["type"], int(config["task"]["index"]))), len(tasks)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"TF_CONFIG names no worker of its cluster ({first_line(error)}). It should look like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error

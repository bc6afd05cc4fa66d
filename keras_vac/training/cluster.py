"""The devices and machines that a run trains on under TensorFlow."""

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

# The first byte of the chief's message.
_DONE = b"+"
_REFUSED = b"-"
_WORD_BYTES = 8


class Cluster:
    """Several machines if `TF_CONFIG` names them, or else every device of the best kind here.

    Make it before any other use of TensorFlow, which cannot join a cluster once it has started.
    """

    def __init__(self) -> None:
        self.worker, self.workers = _place_in_cluster()
        if self.workers > 1:
            print(f"Worker {self.worker + 1} of {self.workers}, waiting for the others", flush=True)
            self.strategy = tf.distribute.MultiWorkerMirroredStrategy()
        elif len(_local_devices()) > 1:
            self.strategy = tf.distribute.MirroredStrategy(_local_devices())
        else:
            self.strategy = tf.distribute.get_strategy()
        self.device: str = _local_devices()[0].device_type
        self.replicas: int = self.strategy.num_replicas_in_sync
        self.is_chief = self.worker == 0

    def scope(self) -> AbstractContextManager[None]:
        return self.strategy.scope()

    def from_chief(self, task: Callable[[], bytes | None]) -> bytes:
        """The workers need share no disk."""
        if self.workers == 1:
            return task() or b""
        message = b""
        if self.is_chief:
            message = _result_or_refusal(task)
        message = self._broadcast(message)
        if message.startswith(_REFUSED):
            raise InputError(message.removeprefix(_REFUSED).decode())
        return message.removeprefix(_DONE)

    def fit(self, model: keras.Model, batches: tf.data.Dataset, **options: Any) -> None:
        if self.workers == 1:
            model.fit(batches, verbose=0, shuffle=False, **options)
        else:
            fit_together(self.strategy, self.replicas // self.workers, model, batches, **options)

    def _broadcast(self, message: bytes) -> bytes:
        """The chief's message, which travels as its size and then as whole words."""
        (size,) = self._from_first_replica(np.array([len(message)], np.int64)).tolist()
        padding = -size % _WORD_BYTES
        words = np.frombuffer(message.ljust(size + padding, b"\0"), np.int64)
        return self._from_first_replica(words).tobytes()[:size]

    def _from_first_replica(self, words: np.ndarray) -> np.ndarray:
        """A sum over the replicas, to which only the first adds anything."""

        def term(replica: tf.distribute.experimental.ValueContext) -> tf.Tensor:
            if replica.replica_id_in_sync_group == 0:
                return tf.constant(words)
            return tf.constant(np.zeros_like(words))

        terms = self.strategy.experimental_distribute_values_from_function(term)
        return self.strategy.reduce("SUM", terms, axis=None).numpy()


def _result_or_refusal(task: Callable[[], bytes | None]) -> bytes:
    try:
        return _DONE + (task() or b"")
    except InputError as error:
        return _REFUSED + str(error).encode()


def _local_devices() -> list[tf.config.LogicalDevice]:
    return tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")


def _place_in_cluster() -> tuple[int, int]:
    """This worker's number, the chief's being 0, and the number of workers."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG") or "{}")
        if not config.get("cluster"):
            return 0, 1
        tasks = []
        for job in ("chief", "worker"):
            addresses = config["cluster"].get(job, ())
            tasks += [(job, index) for index in range(len(addresses))]
        own_task = (config["task"]["type"], int(config["task"]["index"]))
        return tasks.index(own_task), len(tasks)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"TF_CONFIG names no worker of its cluster ({first_line(error)}). It should look like "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        ) from error

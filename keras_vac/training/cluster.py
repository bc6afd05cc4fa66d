"""The devices and machines that a run trains on."""

import json
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_vac.errors import InputError, first_line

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
            self._fit_together(model, batches, **options)

    def _fit_together(
        self,
        model: keras.Model,
        batches: tf.data.Dataset,
        *,
        validation_data: tf.data.Dataset | None,
        callbacks: list[keras.callbacks.Callback],
        initial_epoch: int,
        epochs: int,
        steps_per_epoch: int,
    ) -> None:
        """`model.fit` fails under MultiWorkerMirroredStrategy, so this loop drives its steps and callbacks."""
        strategy, local = self.strategy, self.replicas // self.workers
        with strategy.scope():  # Metrics are made on first use, which must not be inside a replica.
            images, labels = (tf.zeros((1, *spec.shape[1:]), spec.dtype) for spec in batches.element_spec)
            logits = model(images)
            model.compute_loss(images, labels, logits)
            model.compute_metrics(images, labels, logits)

        @tf.function(input_signature=batches.element_spec, autograph=False)
        def train_step(images: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
            def share_of(replica: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, tf.Tensor]:
                first = replica.replica_id_in_sync_group % local
                return images[first::local], labels[first::local]

            logs = strategy.run(model.train_step, [strategy.experimental_distribute_values_from_function(share_of)])
            return {name: strategy.reduce("MEAN", value, axis=None) for name, value in logs.items()}

        predict = tf.function(lambda images: model(images, training=False), reduce_retracing=True, autograph=False)
        hooks = keras.callbacks.CallbackList(callbacks, model=model, epochs=epochs, steps=steps_per_epoch, verbose=0)
        hooks.on_train_begin()
        iterator = iter(batches)
        for epoch in range(initial_epoch, epochs):
            model.reset_metrics()
            hooks.on_epoch_begin(epoch)
            for step in range(steps_per_epoch):
                hooks.on_train_batch_begin(step)
                logs = train_step(*next(iterator))
                hooks.on_train_batch_end(step, logs)
            self._average_statistics(model)
            if validation_data is not None:  # Every worker scores all of it, and so reaches the same verdict.
                right = [np.argmax(predict(images), 1) == np.argmax(labels, 1) for images, labels in validation_data]
                logs["val_accuracy"] = np.concatenate(right).mean()
            hooks.on_epoch_end(epoch, logs)
        hooks.on_train_end()

    def _average_statistics(self, model: keras.Model) -> None:
        """Each worker's batch norms follow its own shard. Their mean is the model that is validated and saved."""
        statistics = [weight for weight in model.non_trainable_weights if weight.dtype == "float32"]
        if statistics:
            own = tf.constant(np.concatenate([weight.numpy().ravel() for weight in statistics]))
            copies = self.strategy.experimental_distribute_values_from_function(lambda replica: own)
            mean = self.strategy.reduce("MEAN", copies, axis=None).numpy()
            ends = np.cumsum([np.prod(weight.shape, dtype=int) for weight in statistics])
            for weight, values in zip(statistics, np.split(mean, ends[:-1]), strict=True):
                weight.assign(values.reshape(weight.shape))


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

"""`model.fit` fails under MultiWorkerMirroredStrategy, so this loop drives steps and callbacks."""

from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf


def fit_together(
    strategy: tf.distribute.Strategy,
    local_replicas: int,
    model: keras.Model,
    batches: tf.data.Dataset,
    *,
    validation_data: tf.data.Dataset | None,
    callbacks: list[keras.callbacks.Callback],
    initial_epoch: int,
    epochs: int,
    steps_per_epoch: int,
) -> None:
    """`batches` are this worker's own, and are shared out among its `local_replicas`."""
    with strategy.scope():
        _build_metrics(model, batches)
    train_step = _train_step(strategy, local_replicas, model, batches)

    @tf.function(reduce_retracing=True, autograph=False)
    def predict(images: tf.Tensor) -> tf.Tensor:
        return model(images, training=False)

    hooks = keras.callbacks.CallbackList(
        callbacks, model=model, epochs=epochs, steps=steps_per_epoch, verbose=0
    )
    hooks.on_train_begin()
    iterator = iter(batches)
    for epoch in range(initial_epoch, epochs):
        model.reset_metrics()
        hooks.on_epoch_begin(epoch)
        for step in range(steps_per_epoch):
            hooks.on_train_batch_begin(step)
            logs = train_step(*next(iterator))
            hooks.on_train_batch_end(step, logs)
        _average_statistics(strategy, model)
        if validation_data is not None:
            # Every worker scores all of it, and so reaches the same verdict.
            logs["val_accuracy"] = _accuracy(predict, validation_data)
        hooks.on_epoch_end(epoch, logs)
    hooks.on_train_end()


def _build_metrics(model: keras.Model, batches: tf.data.Dataset) -> None:
    """They are made on first use, which must not be inside a replica."""
    images, labels = (tf.zeros((1, *spec.shape[1:]), spec.dtype) for spec in batches.element_spec)
    logits = model(images)
    model.compute_loss(images, labels, logits)
    model.compute_metrics(images, labels, logits)


def _train_step(
    strategy: tf.distribute.Strategy,
    local_replicas: int,
    model: keras.Model,
    batches: tf.data.Dataset,
) -> Callable[[tf.Tensor, tf.Tensor], dict[str, tf.Tensor]]:
    @tf.function(input_signature=batches.element_spec, autograph=False)
    def train_step(images: tf.Tensor, labels: tf.Tensor) -> dict[str, tf.Tensor]:
        def share_of(replica: tf.distribute.experimental.ValueContext) -> tuple[tf.Tensor, ...]:
            first = replica.replica_id_in_sync_group % local_replicas
            return images[first::local_replicas], labels[first::local_replicas]

        shares = strategy.experimental_distribute_values_from_function(share_of)
        logs = strategy.run(model.train_step, [shares])
        return {name: strategy.reduce("MEAN", value, axis=None) for name, value in logs.items()}

    return train_step


def _accuracy(predict: Callable[[tf.Tensor], tf.Tensor], batches: tf.data.Dataset) -> float:
    is_right = []
    for images, labels in batches:
        is_right.append(np.argmax(predict(images), axis=1) == np.argmax(labels, axis=1))
    return np.concatenate(is_right).mean()


def _average_statistics(strategy: tf.distribute.Strategy, model: keras.Model) -> None:
    """Each worker's batch norms have its own shard's. Their mean is validated and saved."""
    statistics = [weight for weight in model.non_trainable_weights if weight.dtype == "float32"]
    if not statistics:
        return
    own = tf.constant(np.concatenate([weight.numpy().ravel() for weight in statistics]))
    copies = strategy.experimental_distribute_values_from_function(lambda replica: own)
    mean = strategy.reduce("MEAN", copies, axis=None).numpy()
    ends = np.cumsum([np.prod(weight.shape, dtype=int) for weight in statistics])
    for weight, values in zip(statistics, np.split(mean, ends[:-1]), strict=True):
        weight.assign(values.reshape(weight.shape))

"""`model.fit` fails under MultiWorkerMirroredStrategy, so this loop drives its steps and callbacks."""

import keras
import numpy as np
import tensorflow as tf


def fit_together(
    strategy: tf.distribute.Strategy,
    local: int,
    model: keras.Model,
    batches: tf.data.Dataset,
    *,
    validation_data: tf.data.Dataset | None,
    callbacks: list[keras.callbacks.Callback],
    initial_epoch: int,
    epochs: int,
    steps_per_epoch: int,
) -> None:
    """`local` is the number of replicas on each worker."""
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
        _average_statistics(strategy, model)
        if validation_data is not None:  # Every worker scores all of it, and so reaches the same verdict.
            right = [np.argmax(predict(images), 1) == np.argmax(labels, 1) for images, labels in validation_data]
            logs["val_accuracy"] = np.concatenate(right).mean()
        hooks.on_epoch_end(epoch, logs)
    hooks.on_train_end()


def _average_statistics(strategy: tf.distribute.Strategy, model: keras.Model) -> None:
    """Each worker's batch norms follow its own shard. Their mean is the model that is validated and saved."""
    statistics = [weight for weight in model.non_trainable_weights if weight.dtype == "float32"]
    if statistics:
        own = tf.constant(np.concatenate([weight.numpy().ravel() for weight in statistics]))
        copies = strategy.experimental_distribute_values_from_function(lambda replica: own)
        mean = strategy.reduce("MEAN", copies, axis=None).numpy()
        ends = np.cumsum([np.prod(weight.shape, dtype=int) for weight in statistics])
        for weight, values in zip(statistics, np.split(mean, ends[:-1]), strict=True):
            weight.assign(values.reshape(weight.shape))

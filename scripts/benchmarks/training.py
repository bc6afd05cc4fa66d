"""What the curriculum and the robust recipe add to training, and a step beside PyTorch's."""

import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures
from benchmarks.timing import Work, warmed_up
from keras_vac._utils.startup import start_keras
from keras_vac.training.resolving import resolve_settings

if TYPE_CHECKING:
    import keras

_BATCH_SIZE = 128
_LEARNING_RATE = 0.01
_MOMENTUM = 0.9
_WEIGHT_DECAY = 5e-4
_EPOCHS = 200


def _compiled(name: str) -> "keras.Model":
    start_keras()
    import keras

    from keras_vac.training.optimizers import TorchSGD

    model = vac.models.build(name, image_size=32, num_classes=10)
    optimizer = TorchSGD(_LEARNING_RATE, _MOMENTUM, nesterov=True, decay=_WEIGHT_DECAY)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, jit_compile=False)
    return model


def _batch() -> tuple[np.ndarray, np.ndarray]:
    return pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE)


def mean_mix() -> dict[float, float]:
    """Each sigma's share of all the images of the paper's CIFAR-10 run."""
    return vac.Schedule.named("unordered", _EPOCHS).probabilities(0)


def quick_cnn_epoch(steps: int, with_curriculum: bool) -> Work:
    """At the schedule's mean mix of blurs."""
    model = _compiled("quick_cnn")
    import tensorflow as tf

    dataset = tf.data.Dataset.from_tensors(_batch()).repeat()
    curriculum = None
    if with_curriculum:
        mix = mean_mix()
        curriculum = vac.BlurCurriculum(schedule=vac.Schedule.from_function(lambda epoch: mix))
        dataset = curriculum.apply(dataset)
    return _next_epoch(model, dataset.prefetch(2), steps, curriculum)


def recipe_epoch(steps: int, **choices: object) -> Work:
    """With the network, pipeline and precision that `keras-vac train` would use."""
    start_keras()
    from keras_vac.data.arrays import from_arrays
    from keras_vac.training.batches import Batches
    from keras_vac.training.compiling import Compiler
    from keras_vac.training.dataset_feed import DatasetFeed
    from keras_vac.training.hardware import execution_for
    from keras_vac.training.new_network import Scratch
    from keras_vac.training.objectives.labels import label_loss

    settings = resolve_settings({"data": "pictures", "epochs": _EPOCHS, **choices}, (32, 32))
    count = steps * _BATCH_SIZE
    split = from_arrays(pictures(count, 32), labels(count))
    feed = DatasetFeed(Batches(split, 10, settings))
    execution = execution_for(settings, "CPU", 1, steps)
    model = Scratch(settings.model, 10).model(settings, split, execution.precision)
    loss = label_loss(settings, 10, scores_each_class=False)
    compiler = Compiler(steps, execution, feed.prepared, loss)
    return _next_epoch(compiler(model, settings), feed.training(0), steps, feed.curriculum)


def _next_epoch(
    model: "keras.Model",
    dataset: Iterable[object],
    steps: int,
    curriculum: "keras.callbacks.Callback | None",
) -> Work:
    """The work of one more epoch of a long `fit`, which waits on a thread between epochs.

    A `fit` for each turn would time its ending, where tf.data can wait seconds for its tuner.
    """
    import keras

    barrier = threading.Barrier(2)

    def pause(epoch: int, logs: object) -> None:
        barrier.wait()  # An epoch has ended.
        barrier.wait()  # The next may begin.

    def run_epoch() -> None:
        barrier.wait()  # It may begin.
        barrier.wait()  # It has ended.

    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=pause)]
    if curriculum:
        callbacks.append(curriculum)

    def fit() -> None:
        model.fit(
            dataset,
            epochs=_EPOCHS,
            steps_per_epoch=steps,
            callbacks=callbacks,
            shuffle=False,
            verbose=0,
        )

    threading.Thread(target=fit, daemon=True).start()
    barrier.wait()  # The first epoch has ended.
    return warmed_up(run_epoch)


def resnet_step() -> Work:
    model = _compiled("preact_resnet18")
    images, targets = _batch()
    return warmed_up(lambda: model.train_on_batch(images, targets))


def torch_resnet_step() -> Work:
    import torch

    from benchmarks.torch_resnet import preact_resnet18

    model = preact_resnet18()
    optimizer = torch.optim.SGD(
        model.parameters(), _LEARNING_RATE, _MOMENTUM, weight_decay=_WEIGHT_DECAY, nesterov=True
    )
    channels_last = torch.tensor(pictures(_BATCH_SIZE, 32)) / 255
    images = channels_last.permute(0, 3, 1, 2).contiguous()
    targets = torch.tensor(labels(_BATCH_SIZE))

    def step() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model(images), targets)
        loss.backward()
        optimizer.step()

    return warmed_up(step)


def short_fit(with_curriculum: bool) -> Work:
    """A whole `fit` of two steps, with the making of its dataset."""
    model = _compiled("quick_cnn")
    import tensorflow as tf

    source = tf.data.Dataset.from_tensors(_batch()).repeat(2)

    def fit() -> None:
        dataset = source
        callbacks = []
        if with_curriculum:
            curriculum = vac.BlurCurriculum(schedule=vac.Schedule([(1, 2)]))
            dataset = curriculum.apply(source)
            callbacks.append(curriculum)
        model.fit(dataset, callbacks=callbacks, shuffle=False, verbose=0)

    return warmed_up(fit)

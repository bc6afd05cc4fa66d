"""What the curriculum and the robust recipe add to training, and a training step beside PyTorch's."""

import threading
from typing import Any

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures
from benchmarks.referee import Work, warmed_up
from keras_vac._utils.startup import start_keras
from keras_vac.training.resolving import resolve_settings

_BATCH_SIZE, _RATE, _MOMENTUM, _DECAY = 128, 0.01, 0.9, 5e-4
_EPOCHS = 200


def _compiled(name: str) -> Any:
    start_keras()
    import keras

    from keras_vac.training.optimizers import TorchSGD

    model = vac.models.build(name, image_size=32, num_classes=10)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(TorchSGD(_RATE, _MOMENTUM, nesterov=True, decay=_DECAY), loss, jit_compile=False)
    return model


def mean_mix() -> dict[float, float]:
    """Each sigma's share of all the images of the paper's CIFAR-10 run."""
    return vac.Schedule.named("unordered", _EPOCHS).probabilities(0)


def quick_cnn_epoch(steps: int, with_curriculum: bool) -> Work:
    """At the schedule's mean mix of blurs."""
    model = _compiled("quick_cnn")
    import tensorflow as tf

    batch = pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE)
    dataset, curriculum = tf.data.Dataset.from_tensors(batch).repeat(), None
    if with_curriculum:
        mix = mean_mix()
        curriculum = vac.BlurCurriculum(schedule=vac.Schedule.from_function(lambda epoch: mix))
        dataset = curriculum.apply(dataset)
    return _next_epoch(model, dataset.prefetch(2), steps, curriculum)


def recipe_epoch(steps: int, **choices: Any) -> Work:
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
    split = from_arrays(pictures(steps * _BATCH_SIZE, 32), labels(steps * _BATCH_SIZE))
    feed, execution = (
        DatasetFeed(Batches(split, 10, settings)),
        execution_for(settings, "CPU", 1, steps),
    )
    model = Scratch(settings.model, 10).model(settings, split, execution.precision)
    loss = label_loss(settings, 10, scores_each_class=False)
    compiled = Compiler(steps, execution, feed.prepared, loss)(model, settings)
    return _next_epoch(compiled, feed.training(0), steps, feed.curriculum)


def _next_epoch(model: Any, dataset: Any, steps: int, curriculum: Any) -> Work:
    """Of one long `fit`. A `fit` for each turn would time its ending, where tf.data can wait seconds for its tuner."""
    import keras

    turn = threading.Barrier(2)

    def take_turn(*_: object) -> None:
        turn.wait()
        turn.wait()

    callbacks = [
        keras.callbacks.LambdaCallback(on_epoch_end=take_turn),
        *([curriculum] if curriculum else []),
    ]
    options = {
        "epochs": _EPOCHS,
        "steps_per_epoch": steps,
        "callbacks": callbacks,
        "shuffle": False,
        "verbose": 0,
    }
    threading.Thread(target=model.fit, args=[dataset], kwargs=options, daemon=True).start()
    turn.wait()
    return warmed_up(take_turn)


def resnet_step() -> Work:
    model, batch = (
        _compiled("preact_resnet18"),
        (pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE)),
    )
    return warmed_up(lambda: model.train_on_batch(*batch))


def torch_resnet_step() -> Work:
    import torch

    from benchmarks.torch_resnet import preact_resnet18

    model = preact_resnet18()
    optimizer = torch.optim.SGD(
        model.parameters(), _RATE, _MOMENTUM, weight_decay=_DECAY, nesterov=True
    )
    images = (torch.tensor(pictures(_BATCH_SIZE, 32)) / 255).permute(0, 3, 1, 2).contiguous()
    targets = torch.tensor(labels(_BATCH_SIZE))

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), targets).backward()
        optimizer.step()

    return warmed_up(step)


def short_fit(with_curriculum: bool) -> Work:
    """A whole `fit` of two steps, with the making of its dataset."""
    model = _compiled("quick_cnn")
    import tensorflow as tf

    source = tf.data.Dataset.from_tensors(
        (pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE))
    ).repeat(2)

    def fit() -> None:
        curricula = [vac.BlurCurriculum(schedule=vac.Schedule([(1, 2)]))] * with_curriculum
        model.fit(
            curricula[0].apply(source) if curricula else source,
            callbacks=curricula,
            shuffle=False,
            verbose=0,
        )

    return warmed_up(fit)

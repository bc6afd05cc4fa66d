"""Training with and without the curriculum, and a training step beside PyTorch's."""

import threading
from typing import Any

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures
from benchmarks.referee import Work, warmed_up
from keras_vac.cli.startup import start_keras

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
    """The next epoch of one long `fit`, at the schedule's mean mix of blurs.

    A `fit` for each turn would time its ending instead, where tf.data can wait seconds for its own tuner.
    """
    model = _compiled("quick_cnn")
    import keras
    import tensorflow as tf

    turn = threading.Barrier(2)

    def take_turn(*_: object) -> None:
        turn.wait()
        turn.wait()

    batch = pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE)
    dataset = tf.data.Dataset.from_tensors(batch).repeat()
    callbacks = [keras.callbacks.LambdaCallback(on_epoch_end=take_turn)]
    if with_curriculum:
        mix = mean_mix()
        callbacks.append(vac.BlurCurriculum(schedule=vac.Schedule.from_function(lambda epoch: mix)))
        dataset = callbacks[-1].apply(dataset)
    options = {"epochs": _EPOCHS, "steps_per_epoch": steps, "callbacks": callbacks, "shuffle": False, "verbose": 0}
    threading.Thread(target=model.fit, args=[dataset.prefetch(2)], kwargs=options, daemon=True).start()
    turn.wait()
    return warmed_up(take_turn)


def resnet_step() -> Work:
    model, batch = _compiled("preact_resnet18"), (pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE))
    return warmed_up(lambda: model.train_on_batch(*batch))


def torch_resnet_step() -> Work:
    import torch

    from benchmarks.torch_resnet import preact_resnet18

    model = preact_resnet18()
    optimizer = torch.optim.SGD(model.parameters(), _RATE, _MOMENTUM, weight_decay=_DECAY, nesterov=True)
    images = (torch.tensor(pictures(_BATCH_SIZE, 32)) / 255).permute(0, 3, 1, 2).contiguous()
    targets = torch.tensor(labels(_BATCH_SIZE))

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), targets).backward()
        optimizer.step()

    return warmed_up(step)

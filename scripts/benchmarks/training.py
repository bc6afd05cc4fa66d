"""Training with and without the curriculum, and a training step beside PyTorch's."""

from typing import Any

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures
from benchmarks.referee import Work, warmed_up
from keras_vac.cli.startup import start_keras

_BATCH_SIZE, _RATE, _MOMENTUM, _DECAY = 128, 0.01, 0.9, 5e-4


def _compiled(name: str) -> Any:
    start_keras()
    import keras

    from keras_vac.training.optimizers import TorchSGD

    model = vac.models.build(name, image_size=32, num_classes=10)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(TorchSGD(_RATE, _MOMENTUM, nesterov=True, decay=_DECAY), loss, jit_compile=False)
    return model


def quick_cnn_epoch(steps: int, with_curriculum: bool) -> Work:
    """One epoch that passes through the whole schedule, in the shares of a long run."""
    model = _compiled("quick_cnn")
    import tensorflow as tf

    batch = pictures(_BATCH_SIZE, 32).astype(np.float32), labels(_BATCH_SIZE)
    dataset = tf.data.Dataset.from_tensors(batch).repeat(steps)
    callbacks = [vac.BlurCurriculum(sigma_max=2)] if with_curriculum else []
    dataset = (callbacks[0].apply(dataset) if callbacks else dataset).prefetch(2)
    return warmed_up(lambda: model.fit(dataset, callbacks=callbacks, shuffle=False, verbose=0))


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

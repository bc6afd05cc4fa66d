"""Batched `Damage` and a ResNet-50's training step, on whichever device Keras has."""

import numpy as np

import keras_vac as vac
from benchmarks.pictures import labels, pictures
from benchmarks.timing import Work, warmed_up
from keras_vac._utils.startup import start_keras
from keras_vac.training.resolving import resolve_settings


def batched_damage(count: int, side: int) -> Work:
    """The pictures start on the device, as in a training step, and only their mean comes back."""
    start_keras()
    import keras

    from keras_vac.augment.batched_damage.layer import BatchedDamage

    damage = vac.augment.Damage()
    inputs = keras.Input((side, side, 3))
    damaged = BatchedDamage(damage.share, damage.families, seed=0)(inputs, training=True)
    model = keras.Model(inputs, keras.ops.mean(damaged, axis=(1, 2, 3)))
    model.compile(jit_compile=True)
    images = keras.ops.convert_to_tensor(pictures(count, side).astype(np.float32))
    return warmed_up(lambda: model.predict_on_batch(images))


def training_step(network: str, count: int, side: int) -> Work:
    """In the precision, and with the compiler, that `train` chooses for the device."""
    start_keras()
    import keras

    from keras_vac.training.devices import find_devices
    from keras_vac.training.hardware import execution_for

    settings = resolve_settings({"data": "pictures", "model": network}, (side, side))
    execution = execution_for(settings, find_devices().device, replicas=1, steps_per_epoch=1)
    keras.config.set_dtype_policy(execution.precision)
    model = vac.models.build(network, image_size=side, num_classes=10)
    keras.config.set_dtype_policy("float32")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd", loss, jit_compile=execution.xla)
    images = keras.ops.convert_to_tensor(pictures(count, side).astype(np.float32))
    return warmed_up(lambda: model.train_on_batch(images, labels(count)))

"""The two models that an owner might bring, trained in plain Keras on the good pictures."""

from pathlib import Path

import keras
from owners import networks
from owners.pictures import Pictures

from keras_vac.training.cpu import with_fast_layers

_CROSS_ENTROPY = "sparse_categorical_crossentropy"
_BATCH_SIZE = 32


def fine_tuned_resnet(pictures: Pictures, file: Path) -> None:
    """Every layer learns, for 150 steps, as in a short fine-tuning script."""
    model = _with_new_head("timm/resnet18.a1_in1k", pictures, frozen=False)
    epochs = 3
    steps = epochs * len(pictures.labels) // _BATCH_SIZE
    schedule = keras.optimizers.schedules.CosineDecay(2e-3, steps)
    model.compile(keras.optimizers.AdamW(schedule), _CROSS_ENTROPY, metrics=["accuracy"])
    with with_fast_layers(model):  # Only for speed.
        model.fit(pictures.images.astype("float32"), pictures.labels, epochs=epochs, verbose=2)
    model.save(file)


def frozen_mobilenet(pictures: Pictures, file: Path) -> None:
    """The transfer-learning tutorial's: only the head learns."""
    model = _with_new_head("timm/mobilenetv3_small_100.lamb_in1k", pictures, frozen=True)
    model.compile("adam", _CROSS_ENTROPY, metrics=["accuracy"])
    model.fit(pictures.images.astype("float32"), pictures.labels, epochs=10, verbose=2)
    model.save(file)


def _with_new_head(name: str, pictures: Pictures, frozen: bool) -> keras.Model:
    keras.utils.set_random_seed(0)
    side = pictures.images.shape[1]
    return networks.with_new_head(name, side, int(pictures.labels.max()) + 1, frozen)


STARTS = {"resnet": fine_tuned_resnet, "mobilenet": frozen_mobilenet}

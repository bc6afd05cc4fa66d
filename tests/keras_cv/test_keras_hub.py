"""KerasHub's own tasks. It needs the same older Keras as KerasCV, and shares its environment."""

import keras
import keras_hub
import numpy as np
import pytest
from keras_hub import layers, models
from scipy import special

import keras_vac as vac
from keras_vac.formats.opening import open_model

SCALING = {"image_size": (16, 16), "scale": 1 / 127.5, "offset": -1.0, "interpolation": "bicubic"}


def vit():
    backbone = models.ViTBackbone((16, 16, 3), 4, 1, 2, 8, 16)
    preprocessor = models.ViTImageClassifierPreprocessor(layers.ViTImageConverter(**SCALING))
    return models.ViTImageClassifier(backbone, 3, preprocessor=preprocessor)


def resnet():
    backbone = models.ResNetBackbone([64], [3], [64, 8], [1, 1], [1, 2], "basic_block")
    converter = layers.ResNetImageConverter(**SCALING)
    preprocessor = models.ResNetImageClassifierPreprocessor(converter)
    return models.ResNetImageClassifier(backbone, 3, preprocessor=preprocessor)


@pytest.mark.parametrize("output", ["served", "m.tflite", "m.onnx"])
@pytest.mark.parametrize("make", [vit, resnet])
def test_a_task_exports_with_its_own_answers(make, output, pictures, tmp_path):
    keras.utils.set_random_seed(0)
    task = make()
    task.save(tmp_path / "task.keras")
    images = pictures(3)[0].astype(np.float32)
    file = vac.export(tmp_path / "task.keras", tmp_path / output)
    ours = special.softmax(open_model(file).model(images), axis=1)
    np.testing.assert_allclose(ours, special.softmax(task.predict(images), axis=1), atol=1e-4)


def test_a_hardened_task_is_still_one(pictures, tmp_path):
    keras.utils.set_random_seed(0)
    task = vit()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    task.compile(optimizer=keras.optimizers.Adam(0.01), loss=loss)
    task.fit(*pictures(96), epochs=4, batch_size=32)
    task.save(tmp_path / "task.keras")
    options = {"steps": 80, "batch_size": 16, "learning_rate": 0.01, "test_limit": 6}
    run = vac.harden(tmp_path / "task.keras", pictures(180, seed=1), tmp_path / "run", **options)
    hardened = keras.saving.load_model(run / "model.keras")
    assert isinstance(hardened, keras_hub.models.ViTImageClassifier)
    images, labels = pictures(12, seed=2)
    assert (hardened.predict(images).argmax(axis=1) == labels).all()

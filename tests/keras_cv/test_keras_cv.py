"""Needs the keras-cv extra, so `bootstrap.py check-keras-cv` runs it in its own environment."""

import json

import keras
import keras_cv
import numpy as np
import pytest
import tensorflow as tf

import keras_vac as vac
from keras_vac.data.split import Split
from keras_vac.training.batches import Batches
from keras_vac.training.dataset_feed import DatasetFeed
from keras_vac.training.resolving import resolve_settings


def test_the_curriculum_in_a_keras_cv_pipeline(colour_model):
    images = np.random.default_rng(0).uniform(0, 255, (8, 16, 16, 3)).astype("float32")
    dataset = tf.data.Dataset.from_tensor_slices(
        {"images": images, "labels": np.eye(3, dtype="f4")[[0, 1] * 4]}
    )
    curriculum, seen = vac.BlurCurriculum(schedule=vac.Schedule([(1, 2), (1, 0)], replay=False)), []

    def to_pair(batch):
        tf.numpy_function(lambda pixels: seen.append(pixels.std()), [batch["images"]], [])
        return batch["images"], batch["labels"]

    dataset = curriculum.apply(dataset.batch(8).map(keras_cv.layers.RandomFlip()))
    model = colour_model()
    model.compile("sgd", keras.losses.CategoricalCrossentropy(from_logits=True))
    model.fit(
        dataset.map(keras_cv.layers.CutMix()).map(to_pair),
        epochs=2,
        callbacks=[curriculum],
        shuffle=False,
    )
    assert seen == pytest.approx([vac.gaussian_blur(images, 2).std(), images.std()], rel=0.15)


@pytest.mark.parametrize("name", ["FourierMix", "AugMix", "GridMask"])
def test_a_layer_changes_the_batches(name, pictures):
    def first_batches(augment):
        settings = resolve_settings(
            {"data": "d", "batch_size": 12, "augment": augment, "curriculum": "none"}, (16, 16)
        )
        dataset = DatasetFeed(Batches(Split.of(*pictures(12), None), 3, settings)).training(0)
        return next(dataset.as_numpy_iterator())

    (plain, _), (images, labels) = first_batches(()), first_batches((f"keras_cv.{name}",))
    assert images.shape == plain.shape and np.abs(images - plain).mean() > 1
    assert images.min() >= 0 and 100 < images.max() <= 255.01
    np.testing.assert_allclose(labels.sum(1), 1, atol=1e-5)


def test_train_with_a_layer(npz, tmp_path, command, refusal):
    train = "train", f"--data={npz}", f"--output={tmp_path}", "--epochs=1"
    assert "Did you mean 'keras_cv.GridMask'" in refusal(*train, "--augment=keras_cv.GridMasc")
    assert "no default strength" in refusal(*train, "--augment=keras_cv.RandomHue")
    assert command(*train, "--augment=keras_cv.FourierMix,mixup")[0] == 0
    assert json.loads((tmp_path / "config.json").read_text())["settings"]["augment"] == [
        "keras_cv.FourierMix",
        "mixup",
    ]

"""Smaller early pictures, another precision, damage on the device, and the report's budget."""

import json

import keras
import numpy as np
import pytest
from keras import layers

import keras_vac as vac
from keras_vac.training import plan, precision
from keras_vac.training.folder import RunWriter
from keras_vac.training.reporting import cells_for


class Watcher(layers.Layer):
    """Notes the side and the type of what it is traced with in training."""

    def __init__(self, seen=None, **options):
        super().__init__(**options)
        self.note = (seen if seen is not None else []).append

    def call(self, maps, training=False):
        if training:
            self.note((maps.shape[1], keras.backend.standardize_dtype(maps.dtype)))
        return maps

    def get_config(self):
        return layers.Layer.get_config(self)


def small_cnn(side, *middle, ending=None):
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential([keras.Input((side, side, 3)), layers.Conv2D(4, 4, 4), *middle])
    images = keras.Input((side, side, 3))
    maps = backbone(layers.Rescaling(1 / 255)(images))
    features = (ending or layers.GlobalAveragePooling2D())(maps)
    return keras.Model(images, layers.Dense(3, "softmax")(features))


def train(model, data, output, **settings):
    classifier = vac.Classifier(model, (0, 255), resize="squash")
    usual = {"epochs": 4, "learning_rate": 0.01, "limit": 24, "batch_size": 8, "keep": "last"}
    return vac.train(data, output, model=classifier, recipe="robust-finetune", **usual | settings)


def hardware_of(run):
    return json.loads((run / "config.json").read_text())["hardware"]


def assert_resumes_to_the_same_weights(fit, whole, folder, monkeypatch, before_resuming=None):
    save = RunWriter.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunWriter, "save", save_and_stop)
        fit(folder)
    if before_resuming:
        before_resuming()
    resumed = vac.load_model(fit(folder)).get_weights()
    assert all(map(np.array_equal, resumed, vac.load_model(whole).get_weights()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("side", "make_middle", "make_ending", "sides"),
    [
        (128, list, None, {24, 32}),
        (96, list, None, {24}),
        (128, list, layers.Flatten, {32}),
        (128, lambda: [layers.Reshape((32, 32, 4))], None, {32}),
        (128, lambda: [layers.Resizing(8, 8)], None, {32}),
    ],
    ids=["pools", "small", "flattens", "reshapes", "resizes"],
)
def test_early_pictures_are_smaller_only_where_the_model_takes_any_size(
    side, make_middle, make_ending, sides, npz, tmp_path
):
    seen = []
    ending = make_ending() if make_ending else None
    model = small_cnn(side, Watcher(seen), *make_middle(), ending=ending)
    train(model, npz, tmp_path)
    assert {side for side, _ in seen} == sides
    assert seen[-1][0] == max(sides)
    with pytest.raises(ValueError, match="shape"):
        model(np.zeros((1, 64, 64, 3)))


@pytest.mark.slow
def test_a_run_that_stops_among_the_small_pictures_resumes(npz, tmp_path, monkeypatch):
    def fit(output):
        return train(small_cnn(128), npz, output)

    assert_resumes_to_the_same_weights(fit, fit(tmp_path / "whole"), tmp_path / "cut", monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_a_users_model_trains_in_half_precision_and_keeps_its_types(half, npz, tmp_path):
    seen = []
    model = small_cnn(16, layers.BatchNormalization(), Watcher(seen, name="watcher"))
    images = np.random.default_rng(0).uniform(0, 255, (4, 16, 16, 3))
    before = model(images)
    with keras.saving.custom_object_scope({"Watcher": Watcher}):
        run = train(model, npz, tmp_path, precision=f"mixed_{half}", epochs=8)
        result = vac.load_model(run)
    assert {dtype for _, dtype in seen} == {half}
    assert hardware_of(run)["precision"] == f"mixed_{half}"
    np.testing.assert_array_equal(model(images), before)
    assert precision.precision_of(result) == precision.precision_of(model) == "float32"
    assert np.abs(result(images) - before).max() > 0.01


def test_a_model_that_overflows_in_half_precision_keeps_its_own(capsys):
    model = keras.Sequential([keras.Input((1000,)), layers.Dense(1000), layers.Dense(3)])
    inputs = np.random.default_rng(0).normal(size=(8, 1000)).astype(np.float32)

    def usable(scale, was_asked_for=False):
        def logits():
            return model(scale * inputs)

        return precision.usable_precision(model, logits, "mixed_float16", was_asked_for)

    assert usable(1) == "mixed_float16"
    assert usable(1e6) == "float32"
    assert "does not bear mixed_float16" in capsys.readouterr().err
    with pytest.raises(vac.InputError, match="Leave --precision out"):
        usable(1e6, was_asked_for=True)


@pytest.mark.slow
def test_an_accelerator_damages_in_its_step_and_a_resumed_run_goes_on_so(
    npz, tmp_path, monkeypatch
):
    def never(*_):
        raise AssertionError("The host has damaged a training picture.")

    def fit(output):
        return train(small_cnn(16), npz, output, epochs=2, limit=12, batch_size=12)

    monkeypatch.setattr(vac.augment.Damage, "change", never)
    decide = plan._damages_on_the_device
    monkeypatch.setattr(plan, "_damages_on_the_device", lambda *_: True)
    whole = fit(tmp_path / "whole")
    assert hardware_of(whole)["damage_on_device"]

    def on_a_cpu_again():
        monkeypatch.setattr(plan, "_damages_on_the_device", decide)

    assert_resumes_to_the_same_weights(fit, whole, tmp_path / "cut", monkeypatch, on_a_cpu_again)


@pytest.mark.parametrize(
    ("test_images", "trained_images", "cells"),
    [(500, 17_408, 3), (1000, 128_000, 12), (75, 12_800, 15), (10, 12_800, 38), (3, 100, 75)],
)
def test_the_report_scores_fewer_cells_after_a_shorter_run(test_images, trained_images, cells):
    assert cells_for(test_images, trained_images) == cells

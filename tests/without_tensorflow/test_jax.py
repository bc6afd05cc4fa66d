import csv
import json
import tomllib
from importlib.util import find_spec
from pathlib import Path

import keras
import numpy as np
import pytest
from scipy.special import softmax

import keras_vac as vac
from keras_vac.augment.shift_and_flip import ShiftAndFlip
from keras_vac.training.folder import RunWriter

ROOT = Path(__file__).parents[2]


def test_this_environment_is_the_documented_one():
    assert keras.backend.backend() == "jax" and find_spec("tensorflow") is None
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = (ROOT / "requirements-jax.txt").read_text().splitlines()
    ours = [line for line in needed if not line.startswith(("tensor", "importlib-resources"))]
    assert ours == [line for line in listed if not line.startswith(("#", "jax"))]


def test_a_run_is_trained_and_scored(trained_run, npz, command, tmp_path):
    assert json.loads((trained_run / "config.json").read_text())["hardware"]["backend"] == "jax"
    sigmas = [
        float(row["blur_sigma"]) for row in csv.DictReader((trained_run / "history.csv").open())
    ]
    assert sigmas[0] == 2 and 1 < sigmas[1] < 2 and 0 < np.mean(sigmas[2:]) < 0.5
    assert not any("blur" in layer.name for layer in vac.load_model(trained_run).layers)
    status, _, _ = command(
        "evaluate",
        trained_run,
        trained_run / "model.keras",
        f"--data={npz}",
        f"--output={tmp_path}",
    )
    scored = json.loads((tmp_path / "results.json").read_text())["models"].values()
    assert status == 0 and [model["clean"]["error"] for model in scored] == [0, 0]
    assert all(model["corruptions"]["cells"] == 75 for model in scored)


@pytest.mark.parametrize(
    "flags",
    [["--keep=best"], ["--recipe=robust", "--augment=randaugment,detail_swap,mixup"]],
    ids=["on device", "on host"],
)
def test_a_stopped_run_resumes_to_the_same_weights(flags, npz, command, tmp_path, monkeypatch):
    train = ["train", f"--data={npz}", "--epochs=3", "--batch_size=43", "--limit=96", *flags]
    assert "keras-vac export" in command(*train, f"--output={tmp_path / 'whole'}")[1]
    save = RunWriter.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(RunWriter, "save", save_and_stop)
        assert command(*train, f"--output={tmp_path / 'cut'}")[0] == 130
    assert "Resuming after epoch 1" in command(*train, f"--output={tmp_path / 'cut'}")[1]
    for cut, whole in zip(
        *(vac.load_model(tmp_path / name).get_weights() for name in ("cut", "whole")), strict=True
    ):
        np.testing.assert_array_equal(cut, whole)


@pytest.mark.parametrize(("crop", "mode"), [("shift", "constant"), ("nudge", "reflect")])
def test_the_device_draws_every_shift_and_flip(crop, mode):
    image = np.arange(1.0, 10 * 12 + 1).reshape(10, 12, 1)
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode)
    windows = [
        padded[top : top + 10, left : left + 12][:, ::way]
        for top, left in np.ndindex(3, 3)
        for way in (1, -1)
    ]
    drawn = np.asarray(
        ShiftAndFlip(crop, True, seed=0)(np.repeat(image[None], 400, axis=0), training=True)
    )
    assert {window.tobytes() for window in drawn} == {
        window.astype(np.float32).tobytes() for window in windows
    }


def linear_model():
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(2, use_bias=False)]
    )


def test_an_attack_on_a_linear_model_moves_each_pixel_against_its_weight():
    model, images = linear_model(), np.full((1, 4, 4, 3), 100.0)
    (kernel,) = model.get_weights()
    expected = images + 3 * np.sign(kernel[:, 1] - kernel[:, 0]).reshape(images.shape)
    np.testing.assert_allclose(vac.attacks.fgsm(model, images, [0], 3), expected)
    np.testing.assert_allclose(vac.attacks.pgd(model, images, [0], 3), expected)


def test_adversarial_training_takes_the_steps_of_the_closed_form():
    model, images = linear_model(), np.full((1, 4, 4, 3), 0.5)
    (kernel,) = model.get_weights()
    trainer = vac.methods.AdversarialTraining(model, value_range=(0, 1))
    trainer.compile(
        keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    )
    trainer.fit(images, np.zeros(1, int), epochs=3, verbose=0)
    for _ in range(3):
        slope = kernel[:, 1] - kernel[:, 0]
        moved = images.ravel() + 0.1 * slope / np.linalg.norm(slope)
        kernel = kernel - 0.1 * np.outer(moved, softmax(moved @ kernel) - [1, 0])
    np.testing.assert_allclose(model.get_weights()[0], kernel, atol=1e-5)


def test_what_needs_tensorflow_is_refused_before_training(trained_run, npz, refusal, tmp_path):
    output = f"--output={tmp_path / 'out'}"
    assert "needs tensorflow" in refusal("export", trained_run, output)
    assert "needs tensorflow_datasets" in refusal("train", "--data=cifar10", output)
    assert "TensorFlow" in refusal("train", f"--data={npz}", "--tensorboard", output)
    assert not (tmp_path / "out").exists()


def test_a_model_is_hardened(colour_model, pictures, tmp_path):
    model = keras.Sequential(
        [colour_model(bias=(3, 0, 0)), keras.layers.Dropout(0.1), keras.layers.Softmax()]
    )
    model.build((None, 16, 16, 3))
    weights = model.get_weights()
    run = vac.harden(model, pictures(90), tmp_path, steps=160, test_limit=3)
    assert all(map(np.array_equal, model.get_weights(), weights))

    # The model's bias calls everything blue once the light falls below about two fifths.
    images, labels = pictures(90, seed=1)
    dim = images * np.linspace(0.2, 0.5, 90, dtype=np.float32)[:, None, None, None]
    before = np.mean(np.argmax(model(dim), 1) != labels)
    after = np.mean(np.argmax(vac.load_model(run)(dim), 1) != labels)
    assert after < before - 0.05

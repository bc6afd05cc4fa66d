import os

import numpy as np
import pytest
from PIL import Image

from keras_vac._utils.startup import start_keras
from keras_vac.cli.main import main

# The same kernels here as in the commands that tests start, so that their weights can be compared.
start_keras()

COLOURS = {"blue": (30, 60, 220), "green": (40, 200, 60), "red": (220, 40, 30)}


def coloured_pictures(count, size=(16, 16), seed=0):
    """Noisy blue, green and red pictures, in turn, and their labels."""
    labels = np.arange(count) % 3
    noise = np.random.default_rng(seed).integers(-25, 26, (count, *size, 3))
    return (np.array(list(COLOURS.values()))[labels, None, None] + noise).astype(np.uint8), labels


@pytest.fixture(scope="session", autouse=True)
def no_cache():
    """Tests generate what they score, and leave the user's cache alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KERAS_VAC_CACHE_GB", "0")
        yield


@pytest.fixture(scope="session")
def pictures():
    return coloured_pictures


@pytest.fixture(scope="session")
def photos():
    """Fill a folder with a subfolder of noisy PNGs for each class."""

    def write(root, names=COLOURS, count=5, seed=0):
        for index, image in enumerate(coloured_pictures(count * len(names), seed=seed)[0]):
            (folder := root / list(names)[index % len(names)]).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{seed}-{index}.png")
        return root

    return write


@pytest.fixture(scope="session")
def landscape():
    """Make a smooth 48 px picture of its own, tinted for its class. Its frames are near copies."""

    def make(seed, label, frame=0):
        coarse = Image.fromarray(np.random.default_rng(seed).integers(60, 160, (7, 7), np.uint8))
        scene = coarse.resize(
            (48, 48), Image.Resampling.BICUBIC, (0.01 * frame, 0, 6.8 + 0.01 * frame, 7)
        )
        noise = np.random.default_rng([seed, frame]).normal(0, 2, (48, 48, 3))
        return Image.fromarray(
            (np.asarray(scene)[..., None] + noise + 60 * np.eye(3)[2 - label]).astype(np.uint8)
        )

    return make


@pytest.fixture(scope="session")
def npz(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "colours.npz"
    (x_train, y_train), (x_test, y_test) = coloured_pictures(96), coloured_pictures(30, seed=1)
    np.savez(
        path,
        x_train=x_train,
        y_train=y_train,
        x_test=x_test,
        y_test=y_test,
        class_names=list(COLOURS),
    )
    return path


@pytest.fixture(scope="session")
def trained_run(npz, tmp_path_factory):
    """A finished run that tells the three colours apart. Tests must not change it."""
    folder = tmp_path_factory.mktemp("runs") / "colours"
    with pytest.raises(SystemExit) as stop:
        main(
            [
                "train",
                f"--data={npz}",
                f"--output={folder}",
                "--epochs=10",
                "--batch_size=16",
                "--learning_rate=0.02",
            ]
        )
    assert not stop.value.code
    return folder


@pytest.fixture
def command(capsys):
    """Run `keras-vac` in this process. Returns its exit status, output and errors."""

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([os.fspath(argument) for argument in arguments])
        return stop.value.code or 0, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(command, monkeypatch):
    """Run a command that must be refused, and return its one line."""
    # Or a slow machine would log its progress before a refusal that comes in mid-run.
    monkeypatch.setattr("keras_vac._utils.progress._SECONDS_BETWEEN_LOG_LINES", float("inf"))

    def run(*arguments):
        status, _, errors = command(*arguments)
        assert status == 2
        assert len(errors.splitlines()) == 1, errors
        return errors

    return run


@pytest.fixture(scope="session")
def colour_model():
    """Make a Keras model whose logits are the mean blue, green and red, times `gain`."""
    import keras

    def make(size=(16, 16), gain=0.05, activation=None, bias=(0, 0, 0)):
        layers = [
            keras.layers.Rescaling(1 / 256),
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(3, activation),
        ]
        model = keras.Sequential([keras.Input((*size, 3)), *layers])
        model.set_weights([np.eye(3)[::-1] * gain * 256, np.array(bias)])
        return model

    return make

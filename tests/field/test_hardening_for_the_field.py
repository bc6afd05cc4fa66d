"""A plain Keras model that tells bars from their direction, and two cameras that fool it."""

import csv
import json

import keras
import numpy as np
import pytest
from huggingface_hub import constants
from keras import layers
from PIL import Image
from scipy import ndimage

import keras_vac as vac
from keras_vac.data.folder import files_of
from keras_vac.training.monitor import Monitor
from keras_vac.training.objectives.teachers_features import TeachersFeatures
from keras_vac.training.preparing import set_up
from keras_vac.training.request import request_for
from keras_vac.training.user_model import open_for_training

pytestmark = pytest.mark.slow

CLASSES = ("across", "down")
QUICK = {"steps": 160, "epochs": 4, "batch_size": 16, "learning_rate": 0.02, "test_limit": 8}


def bars(count, seed):
    """On a mottled ground. By day the first class is also reddish, and the second bluish."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    ground = ndimage.zoom(random.normal(0, 30, (count, 5, 5, 1)), (1, 3.2, 3.2, 1), order=1)
    phases = random.uniform(0, 2 * np.pi, (count, 1, 1, 1))
    stripes = 40 * np.sin(np.arange(16)[:, None, None] * 2.6 + phases).repeat(16, axis=2)
    stripes[labels == 1] = stripes[labels == 1].swapaxes(1, 2)
    return 128 + ground + stripes + np.zeros(3), labels


def by_day(count, seed):
    images, labels = bars(count, seed)
    tints = np.array([[30, 0, -30], [-30, 0, 30]])[labels, None, None]
    return (images + tints).clip(0, 255).astype(np.uint8), labels


def by_night(count, seed):
    images, labels = bars(count, seed)
    return (images * [0.3, 0.55, 0.8]).astype(np.uint8), labels


def save(folder, images, labels, with_labels=True):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        home = folder / CLASSES[label] if with_labels else folder
        home.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(home / f"{number}.png")


def error(file, images, labels):
    scores = keras.saving.load_model(file)(images.astype(np.float32))
    return np.mean(np.argmax(scores, axis=1) != labels)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("owner")
    for seed, (split, count) in enumerate({"train": 120, "val": 40, "test": 20}.items()):
        save(folder / "photos" / split, *by_day(count, seed))
    save(folder / "night", *by_night(110, seed=3), with_labels=False)

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Rescaling(1 / 64, -2),
            layers.Conv2D(12, 3, use_bias=False),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.GlobalAveragePooling2D(),
            layers.Dense(2, "softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(*by_day(120, seed=0), epochs=6, verbose=0)
    model.save(folder / "start.keras")
    teacher().save(folder / "teacher.keras")
    return folder


def teacher():
    """It compares the steps down a picture with those across it, and so cannot be fooled."""
    kernel = np.zeros((2, 2, 3, 4), np.float32)
    kernel[0, 0] = 1
    kernel[1, 0, :, :2] = -1
    kernel[0, 1, :, 2:] = -1
    kernel[..., 1::2] *= -1
    sums = np.array([[1, -1], [1, -1], [-1, 1], [-1, 1]], np.float32)
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Rescaling(1 / 255),
            layers.Conv2D(4, 2, activation="relu", use_bias=False),
            layers.GlobalAveragePooling2D(),
            layers.UnitNormalization(),
            layers.Dense(2, use_bias=False),
        ]
    )
    model.set_weights([kernel, 5 * sums])
    return model


def fill_in(file):
    with file.open(newline="") as stream:
        header, *rows = csv.reader(stream)
    for row in rows:
        row[1] = CLASSES[int(row[0].rpartition("/")[2].removesuffix(".png")) % 2]
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([header, *rows])
    return rows


def test_from_no_labels_to_thirty(home, tmp_path, command, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    run = tmp_path / "hard"
    flags = [f"--{name}={value}" for name, value in QUICK.items()]
    flags += [f"--data={home / 'photos'}", f"--output={run}", f"--field={home / 'night'}"]
    status, printed, notes = command("harden", home / "start.keras", *flags)
    assert status == 0
    assert "Going on without a teacher" in notes

    fresh = by_night(200, seed=4)
    assert error(home / "start.keras", *fresh) > 0.4
    assert error(run / "model.keras", *fresh) < 0.1
    assert error(run / "model.keras", *by_day(200, seed=5)) == 0

    assert "nothing is claimed" in " ".join(printed.split())
    after = json.loads((run / "results.json").read_text())["models"]["after"]
    assert "field" not in after
    before = {one.file: one.class_name for one in vac.predict(home / "start.keras", home / "night")}
    now = {one.file: one.class_name for one in vac.predict(run, home / "night")}
    with (run / "changed.csv").open(newline="") as stream:
        changed = list(csv.DictReader(stream))
    assert len(changed) > 25
    for row in changed:
        assert row["before"] == CLASSES[int(before[row["file"]])] != row["after"]
        assert row["after"] == now[row["file"]]
    assert "Changed answers in the field" in (run / "report.html").read_text()

    rows = fill_in(run / "to_label.csv")
    assert [row[2] for row in rows] == ["test"] * 20 + ["train"] * 10
    scored = vac.evaluate(run, home / "photos", ["clean"], field={"night": run / "to_label.csv"})
    assert scored.to_dict()["models"]["hard"]["field"]["night"]["images"] == 20

    filled = (run / "to_label.csv").read_bytes()
    more = [f"--field={run / 'to_label.csv'}", "--overwrite"]
    status, printed, _ = command("harden", home / "start.keras", *flags, *more)
    assert status == 0
    assert "10 of them labelled, and 20 labelled ones to test on" in printed
    assert "on 20 labelled pictures that were kept from training" in " ".join(printed.split())
    assert (run / "to_label.csv").read_bytes() == filled


def test_a_run_with_a_teacher_resumes_to_the_same_weights(home, tmp_path, monkeypatch):
    def harden(name):
        options = {"field": [home / "night"], "teacher": home / "teacher.keras", **QUICK}
        options["learning_rate"] = 0.002  # The model must still trail when they are weighed.
        return vac.harden(home / "start.keras", home / "photos", tmp_path / name, **options)

    begin = Monitor.on_epoch_begin

    def stop(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt
        begin(self, epoch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Monitor, "on_epoch_begin", stop)
        harden("cut")
    resumed = keras.saving.load_model(harden("cut") / "model.keras")
    whole = keras.saving.load_model(harden("whole") / "model.keras")
    for first, second in zip(resumed.get_weights(), whole.get_weights(), strict=True):
        np.testing.assert_array_equal(first, second)

    with (tmp_path / "cut/history.csv").open(newline="") as stream:
        weights = [row["teacher_weight"] for row in csv.DictReader(stream)]
    assert weights[0] == ""
    assert min(map(float, weights[1:])) > 0.9
    assert error(tmp_path / "cut/model.keras", *by_night(200, seed=4)) < 0.1


def test_what_cannot_work_is_refused_before_any_training(home, tmp_path, refusal):
    flags = [home / "start.keras", f"--data={home / 'photos'}"]
    output = f"--output={tmp_path / 'run'}"
    night = f"--field={home / 'night'}"
    assert "no folder or CSV file" in refusal("harden", *flags, output, "--field=nihgt")
    assert "among the field" in refusal("harden", *flags, night, f"--output={home / 'night/run'}")
    assert "--curriculum" in refusal("harden", *flags, output, night, "--curriculum=vac")
    assert "neither a folder" in refusal("harden", *flags, output, night, "--teacher=nobody")
    assert "robust-finetune" in refusal("train", flags[1], output, night, "--recipe=quick")
    assert not (tmp_path / "run").exists()


def test_a_large_validation_photograph_in_the_field_is_left_out(landscape, colour_model, tmp_path):
    for number in range(36):
        split = ("train", "val", "test")[number // 12]
        folder = tmp_path / "photos" / split / str(number % 3)
        folder.mkdir(parents=True, exist_ok=True)
        landscape(number, number % 3).save(folder / f"{number}.png")
    (tmp_path / "night").mkdir()
    for number in (12, 24, 50):
        landscape(number, number % 3).save(tmp_path / f"night/{number}.jpg", quality=95)

    given = {"recipe": "harden", "model": colour_model(), "teacher": "none"}
    request = request_for(
        tmp_path / "photos", tmp_path / "run", given | {"field": tmp_path / "night"}
    )
    field = set_up(request, opened=open_for_training(request)).field
    assert [file.name for file in files_of(field.train)] == ["50.jpg"]


@pytest.mark.parametrize("width", [5, 40_000])
def test_the_map_to_a_teachers_features_is_a_ridge_regression(width):
    random = np.random.default_rng(0)
    own = random.normal(size=(30, width)).astype(np.float32)
    teachers = own[:, :3] + 7
    objective = TeachersFeatures.fitted(own, teachers, count=30, weight=1.0)
    centred = own - own.mean(axis=0)
    residuals = teachers - own @ objective.kernel - objective.bias
    # At the optimum, the penalty's gradient balances the squared error's.
    penalty = 0.3 * 30 * centred.var() * objective.kernel
    np.testing.assert_allclose(centred.T @ residuals, penalty, atol=1e-3)

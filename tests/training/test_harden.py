import json
import shutil

import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax

import keras_vac as vac
from keras_vac.training.checkpoint import Monitor
from keras_vac.training.inputs import read_inputs
from keras_vac.training.recipes import resolve_settings
from keras_vac.training.start import Start
from keras_vac.training.teaching import Anchored, fit_head

# A red lamp: it is so strong that a plain model calls everything red.
LAMP = (
    "def lamp(images, severity, random):\n    return images // 4 + (images[..., :1] * 0 + 1) * np.uint8([150, 0, 0])\n"
)
QUICK = {"epochs": 1, "limit": 24, "test_limit": 3, "batch_size": 8}


def results(run):
    return json.loads((run / "results.json").read_text())


def test_a_run_is_hardened_against_the_users_corruption_and_resumes(trained_run, npz, tmp_path, command, monkeypatch):
    (tmp_path / "mine.py").write_text(f"import numpy as np\n{LAMP}")
    before, begin = (trained_run / "model.keras").read_bytes(), Monitor.on_epoch_begin
    flags = f"--data={npz}", f"--against={tmp_path}/mine.py:lamp", "--epochs=5", "--batch_size=8", "--test_limit=9"

    def stop(self, epoch, logs=None):
        if epoch == 2:
            raise KeyboardInterrupt
        begin(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "on_epoch_begin", stop)
        assert command("harden", trained_run, *flags, f"--output={tmp_path / 'hard'}")[0] == 130
    status, output, _ = command("harden", trained_run, *flags, f"--output={tmp_path / 'hard'}")
    assert status == 0 and "Resuming after epoch 2" in output and "Clean error went from 0.0% to 0.0% on 30" in output
    assert (trained_run / "model.keras").read_bytes() == before

    old, new = results(tmp_path / "hard")["models"].values()
    assert new["conditions"]["lamp"]["mean_error"] < old["conditions"]["lamp"]["mean_error"] / 2
    assert {"lamp", "fog"} <= set(new["trained_on"]["overlap"]) and "trained_on" not in old
    assert "†" in output and "Fog†" in (tmp_path / "hard/report.html").read_text()
    assert "after,trained_on,overlap,lamp" in (tmp_path / "hard/results.csv").read_text()


def test_a_transformer_is_spared_unless_its_run_began_from_scratch(npz, tmp_path):
    run = vac.train(npz, tmp_path / "run", model="quick_vit", epochs=1, limit=24)
    shutil.copy(run / "model.keras", tmp_path / "bare.keras")

    def rate(model):
        settings, _ = read_inputs(
            {"data": str(npz), "recipe": "harden"}, None, False, None, Start(model, {}, tmp_path), ()
        )
        return settings.learning_rate

    assert (rate(run), rate(run / "model.keras"), rate(tmp_path / "bare.keras")) == (1e-3, 1e-3, 1e-5)
    onward = vac.train(npz, tmp_path / "onward", model=run, epochs=1, limit=24)
    assert rate(onward) == 1e-3


def nested_and_frozen():
    body = keras.Sequential([keras.Input((16, 16, 3)), layers.Conv2D(4, 3), layers.BatchNormalization()])
    body.trainable = False
    images = keras.Input((16, 16, 3))
    x = layers.GlobalAveragePooling2D()(body(layers.Lambda(lambda x: x - 0.5)(images), training=False))
    return keras.Model(images, layers.Dense(3, "softmax")(layers.Dropout(0.1)(x)))


def test_a_model_in_memory_keeps_its_make_and_is_left_as_it_was(npz, tmp_path):
    model, images = nested_and_frozen(), np.load(npz)["x_test"].astype(np.float32)
    weights, config = model.get_weights(), model.to_json()
    mine = vac.Classifier(model, value_range=(0, 1), class_names=["red", "green", "blue"], resize="squash")
    assert vac.harden(mine, npz, tmp_path, against=["low_light"], anchor=0.1, **QUICK) == tmp_path
    assert model.to_json() == config and all(map(np.array_equal, model.get_weights(), weights))

    hardened = keras.saving.load_model(tmp_path / "model.keras", safe_mode=False)
    assert not hardened.layers[2].trainable and hardened.layers[2].layers[1].momentum == 0.99
    assert not np.array_equal(hardened.get_weights()[0], weights[0])
    served = vac.evaluate(tmp_path, (images, np.argmax(hardened(images / 255), 1)), "clean", score_seen=True)
    (entry,) = served.to_dict()["models"].values()
    assert (entry["clean"]["error"], entry["input"]["resize"]) == (0, "squash")


def test_a_grey_one_unit_file_and_a_rise_in_clean_error_is_said_first(pictures, tmp_path, command):
    model = keras.Sequential([keras.Input((16, 16)), layers.Flatten(), layers.Dense(1, "sigmoid")])
    model.set_weights([np.full((256, 1), 4 / 256), np.array([-4 * 115 / 255])])  # Only green's luma is above 115.
    model.save(tmp_path / "mine.keras")
    (x, y), (x_test, y_test) = pictures(48), pictures(30, seed=1)
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y != 1, x_test=x_test, y_test=y_test == 1)  # Mislabelled.
    flags = f"--data={tmp_path / 'data.npz'}", f"--output={tmp_path / 'hard'}", "--value_range=0,1", "--test_limit=3"
    status, output, _ = command("harden", tmp_path / "mine.keras", *flags, "--epochs=2", "--learning_rate=0.05")
    assert status == 0 and 0 < output.index("Warning: clean error rose beyond noise") < output.index("Error, %")
    assert vac.load_model(tmp_path / "hard").output_shape == (None, 1)
    reopened = vac.evaluate({"m": tmp_path / "hard/model.keras"}, (x_test, y_test == 1), "clean").to_dict()
    assert reopened["models"]["m"]["input"]["value_range"] == [0, 1]


def test_unlabelled_pictures_are_taught_by_the_models_own_answers(trained_run, photos, tmp_path):
    for file in list(photos(tmp_path / "sorted", count=8, seed=9).glob("*/*")):
        file.rename(tmp_path / "sorted" / file.name)
        if not any(file.parent.iterdir()):
            file.parent.rmdir()
    run = vac.harden(trained_run, tmp_path / "sorted", tmp_path / "hard", **QUICK | {"epochs": 4, "batch_size": 4})
    assert "no labels" in results(run)["notice"]
    assert [model["clean"]["error"] for model in results(run)["models"].values()] == [0, 0]
    assert json.loads((run / "config.json").read_text())["class_names"] == ["blue", "green", "red"]


def test_train_goes_on_from_a_run_with_one_steered_corruption(trained_run, npz, tmp_path, command):
    flags = f"--data={npz}", f"--output={tmp_path}", "--epochs=1", "--learning_rate=0", "--limit=12", "--steer=damage"
    assert command("train", f"--model={trained_run}", "--augment=motion_blur", *flags)[0] == 0
    np.testing.assert_array_equal(*(vac.load_model(run).get_weights()[0] for run in (tmp_path, trained_run)))
    assert json.loads((tmp_path / "config.json").read_text())["trained_on"]["damage"] == ["motion_blur"]
    assert "share_at_sigma_2" in (tmp_path / "history.csv").read_text()


@pytest.mark.parametrize(
    ("model", "flag", "message"),
    [
        ("", "--equalize", "would change your model's layers"),
        ("", "--image_size=32", "takes 16×16"),
        ("", "--against=nite", "Unknown corruption"),
        ("", "--output={run}", "stays as it is"),
        ("/../nowhere", "--epochs=1", "no model at"),
    ],
)
def test_refusals(model, flag, message, trained_run, npz, tmp_path, refusal):
    flags = f"--data={npz}", f"--output={tmp_path / 'hard'}", "--overwrite", flag.format(run=trained_run)
    assert message in refusal("harden", f"{trained_run}{model}", *flags)
    assert not (tmp_path / "hard").exists()


def test_the_fitted_head_is_a_minimum_of_the_penalised_loss():
    random, model = np.random.default_rng(0), keras.Sequential([keras.Input((5,)), layers.Dense(3)])
    labels = random.integers(3, size=400)
    features = (40 + 7 * (random.normal(size=(400, 5)) + np.eye(3, 5)[labels])).astype(np.float32)
    fit_head(model, features, labels)
    centred, kernel = features - features.mean(0), model.get_weights()[0]
    slope = centred.T @ (softmax(model(features), axis=1) - np.eye(3)[labels]) / 400
    np.testing.assert_allclose(slope, -0.03 * centred.var(0).mean() * kernel, atol=0.01)


def test_the_anchor_adds_the_features_mean_squared_gap():
    loss = Anchored(keras.losses.CategoricalCrossentropy(from_logits=True), class_count=2, weight=0.5)
    assert float(loss(np.float32([[1, 0, 1, 1]]), np.float32([[0, 0, 2, 4]]))) == pytest.approx(np.log(2) + 0.5 * 5)


def test_robust_suits_itself_to_a_pretrained_model_but_an_older_run_keeps_its_settings():
    def resolved(earlier=None, **choices):
        return resolve_settings({"data": "d", **choices}, (200, 200), earlier)

    cnn, vit = (
        resolved(recipe="robust", model=name) for name in ("timm/resnet18.a1_in1k", "google/vit-base-patch16-224")
    )
    assert cnn.recipe == vit.recipe == "robust-finetune" and vit.learning_rate < cnn.learning_rate / 10
    assert resolved(recipe="robust-finetune", image_size=128).image_size == (126, 126)
    assert resolved({"settings": {}}, recipe="robust", model=cnn.model).equalize
    assert resolved({"settings": {}}, model=cnn.model).learning_rate == 5e-4 < resolved(model=cnn.model).learning_rate
    then = {"choices": {"epochs": 2}, "settings": vars(resolved(epochs=2, learning_rate=7))}
    assert (resolved(then, epochs=2).learning_rate, resolved(then, epochs=3).learning_rate) == (7, 0.05)

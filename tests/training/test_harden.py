import json
import shutil
from types import SimpleNamespace

import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax

import keras_vac as vac
from keras_vac.data.split import Split
from keras_vac.images.framing import Framing
from keras_vac.records.config import ImageCounts
from keras_vac.training.head import fit_head
from keras_vac.training.judging import Judge
from keras_vac.training.monitor import Monitor
from keras_vac.training.objectives.base import JointLoss, Reading
from keras_vac.training.objectives.labels import Labels
from keras_vac.training.objectives.own_answers import OwnAnswers, OwnFeatures
from keras_vac.training.preparing import set_up
from keras_vac.training.rate_trial import bearable_rate
from keras_vac.training.relative_adam import RelativeAdam
from keras_vac.training.request import request_for
from keras_vac.training.resolving import Facts, OwnModel, resolve_settings
from keras_vac.training.user_model import open_for_training

# A red lamp: it is so strong that a plain model calls everything red.
LAMP = """
def lamp(images, severity, random):
    return images // 4 + np.uint8([150, 0, 0])
"""


def results(run):
    return json.loads((run / "results.json").read_text())


@pytest.mark.slow
def test_a_run_is_hardened_against_the_users_corruption_and_resumes(
    trained_run, npz, tmp_path, command, monkeypatch
):
    (tmp_path / "mine.py").write_text(f"import numpy as np\n{LAMP}")
    before, begin = (trained_run / "model.keras").read_bytes(), Monitor.on_epoch_begin
    flags = (
        f"--data={npz}",
        f"--against={tmp_path}/mine.py:lamp",
        "--epochs=5",
        "--batch_size=8",
        "--test_limit=9",
    )

    def stop(self, epoch, logs=None):
        if epoch == 3:
            raise KeyboardInterrupt
        begin(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "on_epoch_begin", stop)
        status, output, _ = command("harden", trained_run, *flags, f"--output={tmp_path / 'hard'}")
    assert status == 130 and "s left" in output
    rate = output.partition("Learning rate: ")[2].split()[0]
    status, output, _ = command("harden", trained_run, *flags, f"--output={tmp_path / 'hard'}")
    assert (
        status == 0
        and "Resuming after epoch 3" in output
        and "Clean error went from 0.0% to 0.0% on 30" in output
    )
    found = json.loads((tmp_path / "hard/config.json").read_text())["outcome"]["learning_rate"]
    assert f"{found:.2g}" == rate and "Learning rate" not in output
    assert (trained_run / "model.keras").read_bytes() == before

    old, new = results(tmp_path / "hard")["models"].values()
    assert new["conditions"]["lamp"]["mean_error"] < old["conditions"]["lamp"]["mean_error"] / 2
    assert {"lamp", "fog"} <= set(new["trained_on"]["overlap"]) and "trained_on" not in old
    assert "†" in output and "Fog†" in (tmp_path / "hard/report.html").read_text()
    assert "after,trained_on,overlap,lamp" in (tmp_path / "hard/results.csv").read_text()


@pytest.mark.slow
def test_train_spares_a_transformer_unless_its_run_began_from_scratch(npz, tmp_path):
    run = vac.train(npz, tmp_path / "run", model="quick_vit", epochs=1, limit=24)
    shutil.copy(run / "model.keras", tmp_path / "bare.keras")

    def rate(model):
        request = request_for(npz, tmp_path / "next", {"model": model, "recipe": "robust-finetune"})
        return set_up(request, None, open_for_training(request)).settings.learning_rate

    assert (rate(run), rate(run / "model.keras"), rate(tmp_path / "bare.keras")) == (
        1e-3,
        1e-3,
        None,
    )
    onward = vac.train(npz, tmp_path / "onward", model=run, epochs=1, limit=24)
    assert rate(onward) == 1e-3


@pytest.mark.slow
def test_train_goes_on_from_a_run_with_one_steered_corruption(trained_run, npz, tmp_path, command):
    flags = (
        f"--data={npz}",
        f"--output={tmp_path}",
        "--epochs=1",
        "--learning_rate=0",
        "--limit=12",
        "--steer=damage",
    )
    assert command("train", f"--model={trained_run}", "--augment=motion_blur", *flags)[0] == 0
    np.testing.assert_array_equal(
        *(vac.load_model(run).get_weights()[0] for run in (tmp_path, trained_run))
    )
    assert json.loads((tmp_path / "config.json").read_text())["trained_on"]["damage"] == [
        "motion_blur"
    ]
    assert "share_at_sigma_2" in (tmp_path / "history.csv").read_text()


def test_train_holds_out_validation_pictures_of_a_folder_but_not_of_arrays(photos, npz, tmp_path):
    def counts(data, **settings):
        return set_up(request_for(data, tmp_path / "run", settings)).data.counts()

    folder = photos(tmp_path / "photos", count=25)
    assert counts(folder) == ImageCounts(train=54, validation=6, test=15)
    assert (
        counts(folder, validate=False).validation
        == counts(folder, recipe="cifar10").validation
        == 0
    )
    assert counts(npz).validation == counts(photos(tmp_path / "few", count=2)).validation == 0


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
@pytest.mark.slow
def test_refusals(model, flag, message, trained_run, npz, tmp_path, refusal):
    flags = (
        f"--data={npz}",
        f"--output={tmp_path / 'hard'}",
        "--overwrite",
        flag.format(run=trained_run),
    )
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


def test_the_joint_loss_is_its_closed_form_and_a_wrong_start_teaches_no_answer():
    logits = np.float32([[2 * np.log(3), 0], [0, 5]])
    reading = Reading(logits, features=np.float32([[1, 1], [5, 5]]), labels=np.array([0, 0]))
    cross_entropy = keras.losses.CategoricalCrossentropy(from_logits=True)
    labels = Labels.of(reading, cross_entropy, is_labelled=True, scores_each_class=False)
    answers = OwnAnswers.of(reading, weight=0.5)
    features = OwnFeatures.of(reading, weight=2)
    loss = JointLoss(labels, [answers, features])
    targets = np.hstack([labels.targets, answers.targets, features.targets]).astype(np.float32)
    divergence = 0.75 * np.log(1.5) + 0.25 * np.log(0.5)
    expected = np.log(2) + np.array([0.5 * 4 * divergence + 2 * 5 / 4, 0])
    np.testing.assert_allclose(
        loss.call(targets, np.float32([[0, 0, 2, 4], [0, 0, 5, 5]])), expected, rtol=1e-5
    )


def test_relative_adam_is_keras_adam_at_each_tensors_own_scale():
    random = np.random.default_rng(0)
    for size in (0.001, 10):
        values = size * random.choice([-1.0, 1.0], (4, 3)).astype(np.float32)
        ours, theirs = keras.Variable(values), keras.Variable(values)
        relative = RelativeAdam(0.5, peak=0.02, decay=0)
        adam = keras.optimizers.Adam(0.01 * size, beta_2=0.99, epsilon=1e-8, global_clipnorm=1)
        for gradient in random.normal(size=(5, 4, 3)).astype(np.float32):
            relative.apply([keras.ops.array(gradient)], [ours])
            adam.apply([keras.ops.array(gradient)], [theirs])
        np.testing.assert_allclose(ours.numpy() - values, theirs.numpy() - values, atol=1e-5 * size)


@pytest.mark.parametrize("edge", [4e-5, 2e-4, 5e-3])
def test_the_trial_follows_what_a_model_bears_over_two_orders(edge):
    assert bearable_rate(lambda rate: 3 + (rate / edge) ** 2) == pytest.approx(edge, rel=0.35)
    assert edge / 3 <= bearable_rate(lambda rate: 2 if rate <= edge else np.nan) <= edge


def test_the_length_is_counted_in_steps():
    def settings(images, **choices):
        own = OwnModel((96, 96), "float32", {}, False, is_small=False, suits_the_recipes=False)
        return resolve_settings(
            {"data": "d", "recipe": "harden", **choices}, (96, 96), None, Facts(own, bool, images)
        )

    assert [settings(images).steps for images in (200, 3200, 200_000)] == [400, 663, 4000]
    assert settings(200).distil == 0
    assert settings(200, epochs=16).steps is None
    assert (settings(200).optimizer, settings(200, learning_rate=1e-3).optimizer) == (
        "relative",
        "adamw",
    )


@pytest.mark.parametrize(
    ("side", "is_transformer", "choices", "expected"),
    [
        (128, False, {}, (0.75, 0.9)),
        (96, False, {}, (1, 0.7)),
        (128, True, {}, (1, 0.7)),
        (128, False, {"field": ("night",)}, (1, 0.7)),
        (128, False, {"tune": 1.0, "damage_share": 0.5}, (1, 0.5)),
    ],
    ids=["large", "small", "transformer", "field", "chosen"],
)
def test_only_a_cnn_for_large_pictures_gets_the_short_cuts(side, is_transformer, choices, expected):
    size = (side, side)
    own = OwnModel(size, "float32", {}, is_transformer, is_small=False, suits_the_recipes=False)
    given = {"data": "d", "recipe": "harden", **choices}
    settings = resolve_settings(given, size, None, Facts(own, bool, 1000))
    assert (settings.tune, settings.damage_share) == expected


def test_robust_suits_itself_to_a_pretrained_model():
    def resolved(**choices):
        return resolve_settings({"data": "d", **choices}, (200, 200))

    cnn, vit = (
        resolved(recipe="robust", model=name)
        for name in ("timm/resnet18.a1_in1k", "google/vit-base-patch16-224")
    )
    assert (
        cnn.recipe == vit.recipe == "robust-finetune" and vit.learning_rate < cnn.learning_rate / 10
    )
    assert (
        resolved(recipe="robust", model="acme/resnet50-dinosaurs").learning_rate
        == cnn.learning_rate
    )
    assert resolved(recipe="robust-finetune", model="vit_tiny").learning_rate == cnn.learning_rate
    assert resolved(recipe="robust-finetune", image_size=128).image_size == (126, 126)


@pytest.mark.parametrize("knows_by_heart", [True, False])
def test_pictures_that_the_start_knows_by_heart_are_damaged_in_a_mirror(knows_by_heart):
    images = np.zeros((60, 8, 8, 3), np.uint8)
    images[:, :, 0] = 255
    labels = np.arange(60) % 2
    validation = Split.of(images, labels, None)
    are_mirrored = []

    def logits_of(split, label):
        is_mirrored = split.picture(0)[0, 0, 0] == 0
        is_wrong = (np.arange(60) < 12) & is_mirrored & knows_by_heart
        return np.eye(2)[labels ^ is_wrong]

    def logits(damaged):
        are_mirrored.extend(damaged[:, 0, 0, 0] == 0)
        return np.zeros((len(damaged), 2))

    predictor = SimpleNamespace(
        logits_of=logits_of, logits=logits, framing=Framing((8, 8)), batch_size=250
    )
    data = SimpleNamespace(validation=validation, validation_is_seen=True, is_labelled=True)
    no_damage = SimpleNamespace(steered=lambda images, strengths, random: images)
    Judge(predictor, data, no_damage, seed=0)
    assert set(are_mirrored) == {knows_by_heart}

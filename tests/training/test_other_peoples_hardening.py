"""Tiny models in plain Keras, hardened, and then used as their owners' programs would use them."""

import json
from importlib.resources import files

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from PIL import Image, ImageFilter

import keras_vac as vac
from keras_vac.training.harm import Answers, clean_fault, survives_a_mirror
from keras_vac.training.judging import Verdict

pytestmark = pytest.mark.slow
NAMES = ["bag", "boot", "shirt", "trouser"]
_FASHION_CLASSES = [8, 9, 0, 1]
QUICK = {"steps": 120, "epochs": 4, "test_limit": 2}


@pytest.fixture(scope="module")
def garments():
    """600 pictures to train on and 1,000 that are held out, at 14 px in RGB."""
    sample = np.load(files("keras_vac") / "data/sample/fashion_mnist.npz")
    rows = np.flatnonzero(np.isin(sample["y_train"], _FASHION_CLASSES))[:1600]
    images = (
        sample["x_train"][rows]
        .reshape(-1, 14, 2, 14, 2, 1)
        .mean(axis=(2, 4))
        .astype(np.uint8)
        .repeat(3, 3)
    )
    labels = np.array([_FASHION_CLASSES.index(label) for label in sample["y_train"][rows].ravel()])
    return (images[:600], labels[:600]), (images[600:], labels[600:])


def as_folder(root, images, labels, names=NAMES):
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / names[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / names[label] / f"{number}.png")
    return root


def fitted(model, images, labels, epochs=12, loss="sparse_categorical_crossentropy"):
    model.compile(keras.optimizers.Adam(5e-3), loss, metrics=["accuracy"])
    model.fit(images, labels, epochs=epochs, verbose=0)
    return model


def small_cnn(units=4, activation="softmax", shape=(14, 14, 3)):
    keras.utils.set_random_seed(0)
    body = [
        layers.Conv2D(8, 3, activation="relu"),
        layers.MaxPooling2D(),
        layers.Flatten(),
        layers.Dropout(0.2),
    ]
    return keras.Sequential([keras.Input(shape), *body, layers.Dense(units, activation)])


def errors(model, images, labels, scale=255):
    """On clean pictures, and on faint and noisy ones."""
    damaged = np.concatenate(
        [vac.corrupt(images, name, 5) for name in ("contrast", "impulse_noise", "brightness")]
    )
    return [
        np.mean(np.argmax(model(batch / scale), 1) != np.resize(labels, len(batch)))
        for batch in (images, damaged)
    ]


def assert_improved(before, after, held_out, scale=255):
    (clean_before, damaged_before), (clean, damaged) = (
        errors(model, *held_out, scale) for model in (before, after)
    )
    assert clean < clean_before + 0.015 and damaged < 0.85 * damaged_before


@pytest.fixture(scope="module")
def owner(garments, tmp_path_factory):
    """A folder with the flat `photos`, and `model.keras`, which trained on them and takes 0-1."""
    folder = tmp_path_factory.mktemp("owner")
    images, labels = garments[0]
    as_folder(folder / "photos", images, labels)
    fitted(small_cnn(), images / 255, labels).save(folder / "model.keras")
    return folder


def test_a_file_that_takes_0_to_1_with_the_flat_folder_that_it_trained_on(
    owner, garments, tmp_path, command
):
    flags = f"--data={owner / 'photos'}", "--steps=120", "--test_limit=2"
    status, output, notes = command(
        "harden", owner / "model.keras", *flags, f"--output={tmp_path / 'hard'}"
    )
    assert status == 0 and "Feeding the model 0-1 (--value_range=0,1)" in notes
    before, after = (
        keras.saving.load_model(home / "model.keras") for home in (owner, tmp_path / "hard")
    )
    assert_improved(before, after, garments[1])
    assert after.get_compile_config() == before.get_compile_config()
    images, labels = garments[1]
    assert after.evaluate(images / 255, labels, verbose=0)[1] == pytest.approx(
        1 - errors(after, images, labels)[0]
    )

    notice = json.loads((tmp_path / "hard/results.json").read_text())["notice"]
    assert (
        notice.startswith("The clean errors cannot be compared") and "folder named test" in notice
    )
    assert not any(
        claim in output for claim in ("rose", "Clean error went", "of clean error", "test images")
    )
    later = vac.evaluate([tmp_path / "hard", owner / "model.keras"], owner / "photos", ["clean"])
    assert later.to_dict()["notice"] == notice and "not ranked" in repr(later)

    assert (
        command("harden", owner / "model.keras", *flags, f"--output={tmp_path / 'again'}")[0] == 0
    )
    assert all(
        map(np.array_equal, after.get_weights(), vac.load_model(tmp_path / "again").get_weights())
    )


def test_the_tutorials_frozen_backbone_keeps_its_statistics_and_its_make(garments, tmp_path):
    (images, labels), held_out = garments
    keras.utils.set_random_seed(0)
    # Weights this small make any usual rate ruinous.
    faint = keras.initializers.RandomNormal(stddev=1e-3)
    norm = layers.BatchNormalization(momentum=0.5, epsilon=1e-9)
    stages = [
        layers.Rescaling(1 / 255),
        layers.Conv2D(8, 3, 2, use_bias=False, kernel_initializer=faint),
        norm,
    ]
    backbone = keras.Sequential(
        [keras.Input((14, 14, 3)), *stages, layers.ReLU(), layers.Flatten()]
    )
    for _ in range(30):
        backbone(images[:200], training=True)
    backbone.trainable = False
    inputs = keras.Input((14, 14, 3))
    model = keras.Model(
        inputs, layers.Dense(4, "softmax")(layers.Dropout(0.2)(backbone(inputs, training=False)))
    )
    fitted(model, images[:400], labels[:400], epochs=20)
    weights, description = model.get_weights(), model.to_json()

    run = vac.harden(model, (images[:400], labels[:400]), tmp_path, **QUICK)
    assert model.to_json() == description and all(map(np.array_equal, model.get_weights(), weights))
    hardened = keras.saving.load_model(run / "model.keras")
    assert_improved(model, hardened, held_out, scale=1)
    kept = hardened.layers[1].layers[2]
    assert not kept.trainable and kept.momentum == 0.5 and hardened.layers[2].rate == 0.2
    np.testing.assert_array_equal(kept.moving_variance, norm.moving_variance)
    assert not np.array_equal(kept.gamma, norm.gamma) and not np.array_equal(
        hardened.get_weights()[0], weights[0]
    )
    history = np.genfromtxt(run / "history.csv", delimiter=",", names=True)
    assert history["loss"].min() > 0 and history["accuracy"].min() > 0.5


def test_a_loaded_grey_model_with_one_sigmoid_and_a_dataset(garments, tmp_path):
    (images, labels), (fresh, fresh_labels) = ((x[..., :1], y % 2) for x, y in garments)
    fitted(
        small_cnn(1, "sigmoid", (14, 14, 1)), images / 255, labels, loss="binary_crossentropy"
    ).save(tmp_path / "mine.keras")
    model = keras.saving.load_model(tmp_path / "mine.keras")
    dataset = tf.data.Dataset.from_tensor_slices((images / 255, labels)).batch(32)
    hardened = keras.saving.load_model(
        vac.harden(model, dataset, tmp_path / "hard", **QUICK) / "model.keras"
    )

    def two_units(one):
        return lambda batch: np.hstack([1 - one(batch), one(batch)])

    assert hardened.loss == "binary_crossentropy"
    assert_improved(two_units(model), two_units(hardened), (fresh, fresh_labels))


def test_a_well_trained_model_with_few_of_its_pictures_loses_nothing(garments, tmp_path):
    (fresh, fresh_labels), (images, labels) = garments
    model = fitted(small_cnn(), images / 255, labels, epochs=25)
    run = vac.harden(model, (images[:60], labels[:60]), tmp_path, **QUICK)
    assert_improved(model, vac.load_model(run), (fresh, fresh_labels))


def test_a_loss_of_the_owners_own_stays_in_the_file(owner, garments, tmp_path):
    def focal(labels, probabilities):
        return keras.losses.sparse_categorical_crossentropy(labels, probabilities) ** 2

    model = keras.saving.load_model(owner / "model.keras")
    model.compile("sgd", focal)
    model.save(tmp_path / "mine.keras")
    run = vac.harden(tmp_path / "mine.keras", garments[0], tmp_path / "hard", **QUICK)
    assert keras.saving.load_model(run / "model.keras", {"focal": focal}).loss is focal


def test_outputs_in_another_order_stop_it_with_the_names_that_work(
    owner, garments, tmp_path, refusal, command
):
    names = ["tote", "ankle boot", "top", "jeans"]
    data = as_folder(tmp_path / "photos", *garments[0], names)
    flags = f"--data={data}", f"--output={tmp_path / 'hard'}"
    assert "--class_names='tote,ankle boot,top,jeans'" in refusal(
        "harden", owner / "model.keras", *flags
    )
    assert not (tmp_path / "hard").exists()
    flags += (f"--class_names={','.join(names)}", "--steps=120", "--test_limit=2")
    assert command("harden", owner / "model.keras", *flags)[0] == 0
    assert_improved(
        vac.load_model(owner / "model.keras"), vac.load_model(tmp_path / "hard"), garments[1]
    )


def test_a_missing_class_and_a_model_at_chance_are_refused(owner, garments, tmp_path):
    images, labels = garments[0]
    named = vac.Classifier(owner / "model.keras", class_names=NAMES)
    with pytest.raises(vac.InputError, match=r"lack 1 of the model's 4 classes \('boot'\)"):
        vac.harden(
            named,
            as_folder(tmp_path / "photos", images[labels != 1], labels[labels != 1]),
            tmp_path / "hard",
        )
    with pytest.raises(vac.InputError, match="near chance"):
        vac.harden(named, (images, np.random.default_rng(0).permutation(labels)), tmp_path / "hard")
    assert not (tmp_path / "hard").exists()


def test_unlabelled_pictures_teach_if_they_are_good_and_are_refused_if_not(
    owner, garments, tmp_path
):
    model = vac.Classifier(owner / "model.keras", value_range=(0, 1))
    changes = {
        "good": lambda picture: picture,
        "dark": lambda picture: picture.point(lambda level: level // 5),
        "blurred": lambda picture: picture.filter(ImageFilter.GaussianBlur(2)),
    }
    for name, change in changes.items():
        (tmp_path / name).mkdir()
        for number, image in enumerate(garments[0][0][:300]):
            change(Image.fromarray(image)).save(tmp_path / name / f"{number}.png")
    for name in ("dark", "blurred"):
        with pytest.raises(vac.InputError, match=f"These pictures are .*{name}"):
            vac.harden(model, tmp_path / name, tmp_path / "hard")
    run = vac.harden(model, tmp_path / "good", tmp_path / "hard", **QUICK)
    assert "no labels" in json.loads((run / "results.json").read_text())["notice"]
    assert_improved(vac.load_model(owner / "model.keras"), vac.load_model(run), garments[1])


@pytest.mark.parametrize(
    ("rate", "reason"), [(0, "beats the start"), (30, "raise the error"), (1e38, "NaN")]
)
def test_no_model_is_written_unless_one_beats_the_start(rate, reason, owner, tmp_path, command):
    flags = f"--data={owner / 'photos'}", f"--output={tmp_path}", "--steps=8", "--value_range=0,1"
    status, _, message = command("harden", owner / "model.keras", *flags, f"--learning_rate={rate}")
    assert status == 1 and "No model was written" in message and reason in message
    if rate == 0:  # A flat folder, which the start may have trained on.
        assert "never seen in val/" in message
    assert {path.name for path in tmp_path.iterdir()} <= {".lock"}


def test_the_advice_for_two_heads_and_for_lambda_layers_works(owner, garments, tmp_path, refusal):
    mine = keras.saving.load_model(owner / "model.keras")
    inputs = keras.Input((14, 14, 3))
    scores = mine(layers.Lambda(lambda x: x / 255)(inputs))
    keras.Model(inputs, scores).save(tmp_path / "lambda.keras")
    keras.Model(mine.inputs[0], [mine.outputs[0], mine.layers[2].output]).save(
        tmp_path / "two.keras"
    )
    flags = f"--data={owner / 'photos'}", f"--output={tmp_path / 'hard'}"

    assert "keras.Model(model.inputs[0], model.outputs[0])" in refusal(
        "harden", tmp_path / "two.keras", *flags
    )
    two = keras.saving.load_model(tmp_path / "two.keras")
    keras.Model(two.inputs[0], two.outputs[0]).save(tmp_path / "one.keras")
    assert vac.harden(tmp_path / "one.keras", owner / "photos", tmp_path / "one", **QUICK)

    assert "safe_mode=False), and pass that model to vac.harden" in refusal(
        "harden", tmp_path / "lambda.keras", *flags
    )
    trusted = keras.saving.load_model(tmp_path / "lambda.keras", safe_mode=False)
    run = vac.harden(trusted, owner / "photos", tmp_path / "hard", **QUICK)
    assert_improved(
        trusted, keras.saving.load_model(run / "model.keras", safe_mode=False), garments[1], scale=1
    )


def test_a_sigmoid_for_each_class_stays_one(garments, tmp_path):
    (images, labels), held_out = garments
    model = fitted(
        small_cnn(activation="sigmoid"), images / 255, np.eye(4)[labels], loss="binary_crossentropy"
    )
    hardened = vac.load_model(vac.harden(model, (images, labels), tmp_path, **QUICK))
    assert_improved(model, hardened, held_out)
    assert np.abs(hardened(held_out[0] / 255) - np.eye(4)[held_out[1]]).mean() < 0.06


def answers(labels, wrong):
    return Answers(np.eye(3)[(labels + wrong) % 3], labels)


def test_a_gain_within_noise_does_not_beat_the_start():
    labels = np.arange(750) % 3
    places = np.arange(750)

    def verdict(first_mistake, last_mistake):
        damaged = answers(labels, (first_mistake <= places) & (places < last_mistake))
        return Verdict("some weights", damaged, damaged)

    start = verdict(0, 100)
    # 17 mended against 10 spoilt has a chance of 0.12 by the binomial law, and 17 against 7, 0.03.
    assert not verdict(17, 110).beats_the_start(start)
    assert verdict(17, 107).beats_the_start(start)
    assert verdict(0, 0).beats_the_start(verdict(0, 3))
    assert not start.beats_the_start(start)


def test_a_candidate_that_gains_over_all_but_loses_a_class_is_worse():
    labels = np.repeat([0, 1, 2], [100, 100, 4])
    start = answers(labels, np.arange(204) < 30)
    assert "'rare' from 0% to 100%" in clean_fault(
        start, answers(labels, labels == 2), ["a", "b", "rare"], slack=2
    )
    assert clean_fault(start, answers(labels, np.arange(204) < 32), "abc", slack=2) is None
    assert "from 14.7% to 16.2%" in clean_fault(
        start, answers(labels, np.arange(204) < 33), "abc", slack=2
    )
    assert survives_a_mirror(start, start) and not survives_a_mirror(
        start, answers(labels, labels == 1)
    )

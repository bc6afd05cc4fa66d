"""Attacks and Grad-CAM, against linear models, for which both have a closed form."""

import keras
import numpy as np
import pytest
from PIL import Image

import keras_vac as vac
from keras_vac.evaluation import explain
from keras_vac.results.schema import first_fault

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.normal(0, 0.004, (8 * 8 * 3, 2))
KERNEL -= KERNEL.mean(0)
IMAGES = RANDOM.integers(0, 256, (80, 8, 8, 3), np.uint8)
LABELS = (IMAGES.reshape(80, -1) @ KERNEL).argmax(1)
LABELS[:8] = 1 - LABELS[:8]


def linear(gain=1):
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2, use_bias=False)]
    )
    model.set_weights([gain * KERNEL])
    return model


def worst_case(epsilon):
    towards_class_1 = np.sign(KERNEL[:, 1] - KERNEL[:, 0]).reshape(8, 8, 3)
    away = towards_class_1 * (1 - 2 * LABELS)[:, None, None, None]
    return np.clip(IMAGES + epsilon * away, 0, 255)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    return vac.export(vac.Classifier(linear(), (0, 255)), tmp_path_factory.mktemp("linear"))


@pytest.mark.parametrize("attack", [vac.attacks.fgsm, vac.attacks.pgd])
@pytest.mark.slow
def test_attacks_reach_the_corner_of_the_ball_within_the_pixel_range(attack, exported):
    # With a gain of 1000, float32's softmax is exactly 1, and cross-entropy's gradient exactly 0.
    for model in (exported, linear(1000), vac.Classifier(linear(255), value_range=(0, 1))):
        np.testing.assert_array_equal(attack(model, IMAGES, LABELS, 8), worst_case(8))


@pytest.mark.slow
def test_pgd_stays_in_the_ball_of_a_real_network_and_raises_its_loss(trained_run, pictures):
    images, labels = pictures(6)
    model = vac.load_model(trained_run)
    attacked = vac.attacks.pgd(trained_run, images, labels, 4)
    assert np.abs(attacked - images).max() == 4
    loss = keras.losses.sparse_categorical_crossentropy
    before = loss(labels, model(images), from_logits=True)
    after = loss(labels, model(attacked), from_logits=True)
    assert np.all(after > before)


@pytest.mark.slow
def test_success_rates_count_only_images_that_were_right(exported):
    results = vac.evaluate({"m": exported}, (IMAGES, LABELS), ["fgsm", "pgd"], batch_size=32)
    flipped = [
        (worst_case(epsilon).reshape(80, -1) @ KERNEL).argmax(1)[8:] != LABELS[8:]
        for epsilon in (2, 8)
    ]
    assert 0 < flipped[0].mean() < flipped[1].mean() < 1
    for suite in ("fgsm", "pgd"):
        block = results.to_dict()["models"]["m"][suite]
        assert block["images"] == 72
        assert block["success_rates"] == pytest.approx(100 * np.mean(flipped, axis=1))
    assert first_fault(results.to_dict()) is None
    assert "PGD 8/255" in str(results)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((lambda images: np.asarray(images)[:, 0, :2, 0], IMAGES, LABELS, 2), "No gradient"),
        ((linear, IMAGES - 1.0, LABELS, 2), "0-255"),
        ((linear, IMAGES, LABELS, -1), "epsilon"),
        ((linear, IMAGES, LABELS + 1, 2), "from 0 to 1"),
        ((linear, IMAGES[:, :4], LABELS, 2), "Resize first"),
    ],
)
def test_bad_attacks(arguments, message):
    model, *rest = arguments
    with pytest.raises(vac.InputError, match=message):
        vac.attacks.fgsm(linear() if model is linear else model, *rest)


def test_grad_cam_of_a_pooled_linear_head_is_its_class_activation_map():
    keras.utils.set_random_seed(0)
    backbone = keras.Sequential([keras.layers.Conv2D(5, 3, strides=(1, 2), activation="relu")])
    head = keras.layers.Dense(3)
    model = keras.Sequential(
        [keras.Input((8, 8, 3)), backbone, keras.layers.GlobalAveragePooling2D(), head]
    )
    head.kernel.assign(np.random.default_rng(0).uniform(-0.5, 1, (5, 3)))
    images = IMAGES[:6]
    classes = np.arange(6) % 3
    features = backbone(images.astype("f4"))
    maps = np.einsum("nhwc,cn->nhw", features, head.kernel.numpy()[:, classes]).clip(0)
    expected = maps / np.maximum(maps.max((1, 2), keepdims=True), 1e-9)
    assert expected.std() > 0.1
    np.testing.assert_allclose(vac.grad_cam(model, images, classes), expected, atol=1e-5)
    np.testing.assert_array_equal(
        vac.grad_cam(model, images), vac.grad_cam(model, images, np.argmax(model(images), 1))
    )


@pytest.mark.parametrize("class_token", [True, False])
@pytest.mark.slow
def test_grad_cam_of_a_vit_whose_block_adds_nothing_is_each_patchs_logit(class_token):
    keras.utils.set_random_seed(0)
    embedding = vac.layers.PatchEmbedding(6, 4, class_token=class_token)
    block = vac.layers.EncoderBlock(2, 8)
    head = keras.layers.Dense(3)
    model = keras.Sequential(
        [keras.Input((4, 8, 3)), embedding, block, keras.layers.GlobalAveragePooling1D(), head]
    )
    block.set_weights([np.zeros(weight.shape) for weight in block.weights])
    images = IMAGES[:20, :4]
    patch_tokens = embedding(images.astype("f4")).numpy()[:, -2:]
    patch_logits = patch_tokens @ head.kernel.numpy()[:, 1]
    maps = patch_logits.clip(0)[:, None]
    assert maps.any()
    expected = maps / np.maximum(maps.max((1, 2), keepdims=True), 1e-9)
    np.testing.assert_allclose(vac.grad_cam(model, images, np.ones(20)), expected, atol=1e-4)


@pytest.mark.slow
def test_explain_draws_a_cnn_beside_a_vit(
    trained_run, npz, exported, tmp_path, command, refusal, monkeypatch
):
    drawn = {}
    save = explain.save_explanations

    def record_and_save(explanations, condition, output):
        drawn.update(explanations)
        save(explanations, condition, output)

    monkeypatch.setattr(explain, "save_explanations", record_and_save)
    vac.models.build("quick_vit", image_size=16, num_classes=3).save(tmp_path / "vit.keras")
    flags = (
        f"--data={npz}",
        "--corruption=fog",
        "--severity=5",
        "--limit=2",
        f"--output={tmp_path / 'maps'}",
    )
    assert command("explain", trained_run, tmp_path / "vit.keras", *flags)[0] == 0
    width, height = Image.open(tmp_path / "maps/grad_cam.png").size
    assert width > height  # Three columns, two rows.
    assert list(drawn) == ["colours", "vit"]
    shown = drawn["colours"]
    clean_images = {image.tobytes() for image in np.load(npz)["x_test"]}
    assert clean_images.isdisjoint(image.tobytes() for image in shown.images)
    answers = [["blue", "green", "red"].index(answer) for answer in shown.answers]
    np.testing.assert_allclose(
        shown.maps, vac.grad_cam(trained_run, shown.images, answers), atol=1e-5
    )
    assert "needs the Keras one" in refusal("explain", exported, *flags)

import math

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage, special

import keras_vac as vac
from keras_vac.layers.convolutions import Smoothing
from keras_vac.methods.superloss import lambert_w

CROSS_ENTROPY = keras.losses.SparseCategoricalCrossentropy(from_logits=True)


def small_cnn():
    layers = [keras.layers.Conv2D(4, 3, name="conv"), keras.layers.BatchNormalization()]
    head = [keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
    return keras.Sequential([keras.Input((16, 16, 3)), *layers, *head])


def test_lambert_w_is_scipys():
    negative = -1 / math.e + np.logspace(-4, -0.5, 60)
    positive = np.logspace(-3, 4, 60)
    x = np.concatenate([negative, positive]).astype("f4")
    expected = special.lambertw(x.astype(float)).real
    np.testing.assert_allclose(lambert_w(tf.constant(x)), expected, atol=3e-5)
    assert float(lambert_w(tf.constant(-1 / math.e))) == pytest.approx(-1, abs=1e-3)


@pytest.mark.parametrize("regularisation", [1, 0.25])
@pytest.mark.parametrize("one_hot", [False, True])
def test_superloss_and_its_gradient(regularisation, one_hot):
    random = np.random.default_rng(0)
    logits = random.normal(0, 3, (60, 10)).astype("f4")
    labels = random.integers(10, size=60)
    excess = special.logsumexp(logits, axis=1) - logits[np.arange(60), labels] - math.log(10)
    beta = np.maximum(-2 / math.e + 1e-12, excess / regularisation)
    weights = np.exp(-special.lambertw(0.5 * beta).real)

    loss = vac.methods.SuperLoss(regularisation, reduction=None)
    loss = keras.losses.deserialize(keras.losses.serialize(loss))
    scores = tf.constant(logits)
    with tf.GradientTape() as tape:
        tape.watch(scores)
        values = loss(np.eye(10)[labels] if one_hot else labels, scores)
    np.testing.assert_allclose(
        values, excess * weights + regularisation * np.log(weights) ** 2, rtol=2e-3, atol=1e-4
    )
    plain = special.softmax(logits, axis=1) - np.eye(10)[labels]
    np.testing.assert_allclose(tape.gradient(values, scores), weights[:, None] * plain, atol=3e-3)


def test_smoothing_is_a_3x3_gaussian():
    features = np.random.default_rng(0).random((2, 6, 9, 4), "f4")
    layer = Smoothing()
    layer(features)
    layer.sigma.assign(0.7)
    expected = ndimage.gaussian_filter(features, 0.7, mode="constant", radius=1, axes=(1, 2))
    np.testing.assert_allclose(layer(features), expected, atol=1e-6)


@pytest.mark.slow
def test_smoothing_sits_between_each_main_path_convolution_and_what_follows():
    model = vac.methods.with_smoothing(
        vac.models.build("preact_resnet18", image_size=8, num_classes=2)
    )
    smoothed = {
        layer.name.removesuffix("_smoothing")
        for layer in model.layers
        if isinstance(layer, Smoothing)
    }
    assert len(smoothed) == 17 and not any("shortcut" in name for name in smoothed)
    names = [layer.name for layer in model.layers]
    assert names[names.index("stage1_block0_norm2") - 1] == "stage1_block0_conv1_smoothing"


@pytest.mark.slow
def test_cbs_decays_as_published_and_stays_in_the_saved_model(pictures, tmp_path):
    images, labels = pictures(12)
    plain = small_cnn()
    model = vac.methods.with_smoothing(plain)
    model.compile("sgd", CROSS_ENTROPY)
    options = {"callbacks": [vac.methods.SmoothingCurriculum()], "verbose": 0}
    history = model.fit(images, labels, epochs=200, initial_epoch=189, **options)
    sigmas = history.history["smoothing_sigma"]
    assert sigmas == pytest.approx([0.9**37] + [0.9**38] * 5 + [0.9**39] * 5)
    # The last of six steps begins at epoch 166 of 200.
    model.fit(images, labels, batch_size=4, epochs=2, **options)
    assert float(model.get_layer("conv_smoothing").sigma) == pytest.approx(0.9**33)

    model.get_layer("conv_smoothing").sigma.assign(0.8)
    model.save(tmp_path / "cbs.keras")
    exported = vac.export(vac.Classifier(tmp_path / "cbs.keras", (0, 255)), tmp_path)
    served = tf.saved_model.load(str(exported)).signatures["serve_images"]
    logits = served(images=tf.constant(images, tf.float32))["logits"]
    np.testing.assert_allclose(logits, model(images), rtol=1e-4, atol=1e-4)
    assert np.abs(logits - plain(images)).max() > 0.01


@pytest.mark.slow
def test_fixres_trains_small_and_then_only_the_classifier(pictures):
    images, labels = pictures(12)
    model = small_cnn()
    small = vac.methods.at_resolution(model, 14)
    assert small.layers[-1].input_shape == (None, 14, 14, 3)

    def changed_by_fitting(trained):
        before = model.get_weights()
        trained.compile("sgd", CROSS_ENTROPY)
        trained.fit(images, labels, verbose=0)
        return [
            not np.array_equal(old, new)
            for old, new in zip(before, model.get_weights(), strict=True)
        ]

    assert changed_by_fitting(small)[0]
    vac.methods.freeze_features(model)
    assert changed_by_fitting(model) == [False] * 6 + [True] * 2


def test_fixres_shrinks_as_pillow_does():
    images = np.random.default_rng(0).uniform(0, 255, (1, 12, 20, 1)).astype("f4")
    identity = keras.layers.Conv2D(1, 1, kernel_initializer="ones")
    model = keras.Sequential([keras.Input(images.shape[1:]), identity])
    shrunk = vac.methods.at_resolution(model, (5, 9))(images)
    expected = Image.fromarray(images[0, :, :, 0]).resize((9, 5), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(shrunk[0, :, :, 0], expected, atol=1e-3)


def test_adversarial_training_steps_on_the_linear_models_worst_image():
    random = np.random.default_rng(0)
    kernel = random.normal(0, 1e-3, (48, 2))
    images = random.uniform(40, 200, (1, 4, 4, 3)).astype("f4")
    model = keras.Sequential(
        [keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(2, use_bias=False)]
    )
    model.set_weights([kernel])
    trainer = vac.methods.AdversarialTraining(model)
    trainer.compile(keras.optimizers.SGD(1e-6), CROSS_ENTROPY)
    trainer.fit(images, np.array([0]), verbose=0)

    away = kernel[:, 1] - kernel[:, 0]
    worst = images.ravel() + 25.5 * away / np.linalg.norm(away)
    step = 1e-6 * np.outer(worst, special.softmax(worst @ kernel) - [1, 0])
    np.testing.assert_allclose(kernel - model.get_weights()[0], step, rtol=1e-3)
    edge = trainer.perturbed(np.full_like(images, 255), np.array([0])).numpy()
    assert edge.min() < 255 == edge.max()


@pytest.mark.parametrize(
    "method", [vac.methods.with_smoothing, lambda model: vac.methods.at_resolution(model, 8)]
)
def test_a_transformer_is_refused(method):
    with pytest.raises(vac.InputError, match="convolutional networks"):
        method(vac.models.build("quick_vit", image_size=16, num_classes=2))

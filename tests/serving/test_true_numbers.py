"""A model that cannot give a true number is refused, and the rest are served as `predict` answers."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_vac as vac

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3)).astype(np.float32)
DATA = IMAGES, np.arange(6) % 3


def network(*first, size=16):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input((size, size, 3)), *first, layers.Flatten(), layers.Dense(3)]
    )


def served(folder, images=IMAGES):
    return tf.saved_model.load(str(folder / "1")).signatures["serve_images"](
        images=tf.constant(images)
    )["logits"]


def assert_refused(model, message, tmp_path):
    for use in (
        lambda: vac.evaluate(model, DATA, "clean"),
        lambda: vac.export(vac.Classifier(model, (0, 255)), tmp_path / "out"),
    ):
        with pytest.raises(vac.InputError, match=message):
            use()


def test_a_live_random_layer(tmp_path):
    model, archive = network(layers.RandomFlip()), keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serve", lambda x: model(x, training=True), [tf.TensorSpec((None, 16, 16, 3))]
    )
    archive.write_out(str(tmp_path / "live"), verbose=False)
    assert_refused(tmp_path / "live", r"other answers each time.*\.keras file", tmp_path)
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    np.testing.assert_allclose(served(tmp_path), model.predict(IMAGES, verbose=0), atol=1e-3)


@pytest.mark.parametrize(("bias", "message"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_scores_that_are_no_numbers(bias, message, colour_model, tmp_path):
    assert_refused(colour_model(bias=(0, bias, 0)), message, tmp_path)


def test_a_picture_that_has_no_answer_is_not_served_as_the_first_class(tmp_path):
    def by_share(images):
        return tf.reduce_sum(images, (1, 2)) / tf.reduce_sum(images, (1, 2, 3))[:, None]

    vac.export(vac.Classifier(by_share, image_size=16), tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no answer"):
        served(tmp_path, 0 * IMAGES)
    with pytest.raises(vac.InputError, match="NaN"):
        vac.evaluate(tmp_path, (IMAGES * (DATA[1] > 0)[:, None, None, None], DATA[1]), "clean")


class Task(keras.Model):
    """Like KerasHub's: a Functional model whose `predict` first applies a layer that is not in its graph."""

    def __init__(self, body, preprocessor):
        super().__init__(body.inputs[0], body.outputs[0])
        self.preprocessor = preprocessor

    def predict(self, x, **options):
        return super().predict(self.preprocessor(x), **options)


def test_a_tasks_preprocessor_is_applied(tmp_path):
    task = Task(network(), layers.Rescaling(1 / 255, -0.5))
    expected = task.predict(IMAGES, verbose=0)
    vac.export(task, tmp_path)
    np.testing.assert_allclose(served(tmp_path), expected, atol=1e-5)
    assert (
        vac.evaluate({"m": task}, (IMAGES, expected.argmax(1)), "clean").to_dict()["models"]["m"][
            "clean"
        ]["error"]
        == 0
    )


@pytest.mark.parametrize("adapted", [False, True])
def test_a_normalization_built_in_half_precision(adapted, tmp_path):
    def build():
        norm = (
            layers.Normalization()
            if adapted
            else layers.Normalization(mean=[123.7] * 3, variance=[3409.9] * 3)
        )
        model = network(norm)
        if adapted:
            norm.set_weights([np.full(3, 123.7), np.full(3, 3409.9), np.array(1)])
            norm.finalize_state()
        return model

    exact = build()
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = build()
    finally:
        keras.config.set_dtype_policy("float32")
    before = model(IMAGES)
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    np.testing.assert_allclose(served(tmp_path), exact(IMAGES), atol=1e-5)
    assert model(IMAGES).numpy().tobytes() == before.numpy().tobytes()


def test_grouped_convolutions_need_no_xla_and_can_still_be_attacked(tmp_path, monkeypatch):
    model = network(layers.Rescaling(1 / 255), layers.Conv2D(8, 3), layers.Conv2D(8, 3, groups=4))
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    assert b"_XlaMustCompile" not in (tmp_path / "1/saved_model.pb").read_bytes()
    np.testing.assert_allclose(served(tmp_path), model(IMAGES), atol=1e-4)
    labels = np.argmax(model(IMAGES), 1)
    assert (
        np.mean(
            vac.attacks.fgsm(tmp_path, IMAGES, labels, 2)
            == vac.attacks.fgsm(model, IMAGES, labels, 2)
        )
        > 0.99
    )

    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    program = f"""
import tensorflow as tf
loaded = tf.saved_model.load({str(tmp_path / "1")!r})
print(*loaded.signatures["serve_images"](images=tf.ones((1, 16, 16, 3)))["logits"][0].numpy())
"""
    output = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    np.testing.assert_allclose(
        np.array(output.split(), float), model(np.ones((2, 16, 16, 3)))[0], atol=1e-4
    )


@pytest.mark.parametrize(("most_constants", "lone"), [(0, 2), (10**6, 1)])
def test_a_lone_image_is_doubled_only_for_kernels_that_are_variables(
    most_constants, lone, monkeypatch, tmp_path
):
    """oneDNN has only its reference code for those on AVX2."""
    monkeypatch.setattr("keras_vac.serving.traced._MOST_CONSTANTS", most_constants)

    class CountsImages(layers.Layer):
        def call(self, logits):
            return (
                0 * logits
                + tf.cast(tf.shape(logits)[0], tf.float32) * tf.constant([0.0, 1, 0])
                + [1.5, 0, 0]
            )

    model = keras.Sequential([network(layers.Conv2D(2, 3)), CountsImages()])
    model.build((None, 16, 16, 3))
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    assert [served(tmp_path, IMAGES[:count]).numpy()[:, 1].tolist() for count in (1, 3)] == [
        [lone],
        [3, 3, 3],
    ]
    assert (
        vac.evaluate({"m": model}, (IMAGES[:1], [1]), "clean").to_dict()["models"]["m"]["clean"][
            "error"
        ]
        == 0
    )


def test_tf32_is_off_while_scoring_and_recorded():
    is_on, states = tf.config.experimental.tensor_float_32_execution_enabled, set()
    results = vac.evaluate(
        {"m": lambda images: states.add(is_on()) or images[:, 0, 0]}, DATA, "clean"
    ).to_dict()
    assert (states, is_on(), results["models"]["m"]["tf32"]) == ({False}, True, False)

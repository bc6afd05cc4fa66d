"""A model that cannot give a true number is refused. The rest are served as `predict` answers."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import keras_vac as vac

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 16, 16, 3)).astype(np.float32)
LABELS = np.arange(6) % 3
PRINT_LOGITS_OF_ONES = """
import sys

import tensorflow as tf

loaded = tf.saved_model.load(sys.argv[1])
outputs = loaded.signatures["serve_images"](images=tf.ones((1, 16, 16, 3)))
print(*outputs["logits"][0].numpy())
"""


def network(*first, size=16):
    keras.utils.set_random_seed(0)
    return keras.Sequential(
        [keras.Input((size, size, 3)), *first, layers.Flatten(), layers.Dense(3)]
    )


def served(folder, images=IMAGES):
    loaded = tf.saved_model.load(str(folder / "1"))
    return loaded.signatures["serve_images"](images=tf.constant(images))["logits"].numpy()


def scored(model, images, labels):
    return vac.evaluate({"m": model}, (images, labels), "clean").to_dict()["models"]["m"]


def assert_refused(model, message, tmp_path):
    with pytest.raises(vac.InputError, match=message):
        vac.evaluate(model, (IMAGES, LABELS), "clean")
    with pytest.raises(vac.InputError, match=message):
        vac.export(vac.Classifier(model, (0, 255)), tmp_path / "out")


@pytest.mark.slow
def test_a_live_random_layer(tmp_path):
    model = network(layers.RandomFlip())
    archive = keras.export.ExportArchive()
    archive.track(model)
    spec = tf.TensorSpec((None, 16, 16, 3))
    archive.add_endpoint("serve", lambda x: model(x, training=True), [spec])
    archive.write_out(str(tmp_path / "live"), verbose=False)
    assert_refused(tmp_path / "live", r"other answers each time.*\.keras file", tmp_path)

    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    np.testing.assert_allclose(served(tmp_path), model.predict(IMAGES, verbose=0), atol=1e-3)


@pytest.mark.parametrize(("bias", "message"), [(np.nan, "NaN"), (np.inf, "infinite")])
def test_scores_that_are_no_numbers(bias, message, colour_model, tmp_path):
    assert_refused(colour_model(bias=(0, bias, 0)), message, tmp_path)


@pytest.mark.slow
def test_a_picture_that_has_no_answer_is_not_served_as_the_first_class(tmp_path):
    def by_share(images):
        return tf.reduce_sum(images, (1, 2)) / tf.reduce_sum(images, (1, 2, 3))[:, None]

    vac.export(vac.Classifier(by_share, image_size=16), tmp_path)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no answer"):
        served(tmp_path, np.zeros_like(IMAGES))

    some_black = IMAGES.copy()
    some_black[LABELS == 0] = 0
    with pytest.raises(vac.InputError, match="NaN"):
        vac.evaluate(tmp_path, (some_black, LABELS), "clean")


class Task(keras.Model):
    """Like KerasHub's: a Functional model whose `predict` first applies a layer outside it."""

    def __init__(self, body, preprocessor):
        super().__init__(body.inputs[0], body.outputs[0])
        self.preprocessor = preprocessor

    def predict(self, x, **options):
        return super().predict(self.preprocessor(x), **options)


@pytest.mark.slow
def test_a_tasks_preprocessor_is_applied(tmp_path):
    body = network()
    task = Task(body, layers.Rescaling(1 / 255, -0.5))
    expected = task.predict(IMAGES, verbose=0)
    vac.export(task, tmp_path)
    np.testing.assert_allclose(served(tmp_path), expected, atol=1e-5)

    answers = expected.argmax(axis=1)
    assert np.any(answers != np.argmax(body(IMAGES), axis=1))
    entry = scored(task, IMAGES, answers)
    assert entry["clean"]["error"] == 0
    assert entry["input"]["value_range"] == [0, 255]


def normalised_network(adapted):
    mean = np.full(3, 123.7)
    variance = np.full(3, 3409.9)
    if not adapted:
        return network(layers.Normalization(mean=mean.tolist(), variance=variance.tolist()))
    norm = layers.Normalization()
    model = network(norm)
    norm.set_weights([mean, variance, np.array(1)])
    norm.finalize_state()
    return model


@pytest.mark.parametrize("adapted", [False, True])
@pytest.mark.slow
def test_a_normalization_built_in_half_precision(adapted, tmp_path):
    exact = normalised_network(adapted)
    keras.config.set_dtype_policy("mixed_bfloat16")
    try:
        model = normalised_network(adapted)
    finally:
        keras.config.set_dtype_policy("float32")
    before = model(IMAGES)
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    np.testing.assert_allclose(served(tmp_path), exact(IMAGES), atol=1e-5)
    assert model(IMAGES).numpy().tobytes() == before.numpy().tobytes()


@pytest.mark.slow
def test_grouped_convolutions_need_no_xla_and_can_still_be_attacked(tmp_path, monkeypatch):
    model = network(layers.Rescaling(1 / 255), layers.Conv2D(8, 3), layers.Conv2D(8, 3, groups=4))
    folder = vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    assert b"_XlaMustCompile" not in (folder / "saved_model.pb").read_bytes()
    np.testing.assert_allclose(served(tmp_path), model(IMAGES), atol=1e-4)

    labels = np.argmax(model(IMAGES), axis=1)
    against_export = vac.attacks.fgsm(tmp_path, IMAGES, labels, 2)
    against_model = vac.attacks.fgsm(model, IMAGES, labels, 2)
    assert np.mean(against_export != IMAGES) > 0.9
    assert np.mean(against_export == against_model) > 0.99

    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    arguments = [sys.executable, "-c", PRINT_LOGITS_OF_ONES, folder]
    output = subprocess.run(arguments, capture_output=True, text=True, check=True).stdout
    expected = model(np.ones((2, 16, 16, 3)))[0]
    np.testing.assert_allclose(np.array(output.split(), float), expected, atol=1e-4)


class CountsImages(layers.Layer):
    """Its logits are 1.5, the size of the batch, and 0."""

    def call(self, logits):
        count = tf.cast(tf.shape(logits)[0], tf.float32)
        return 0 * logits + tf.stack([1.5, count, 0.0])


@pytest.mark.parametrize(("most_constants", "lone_batch"), [(0, 2), (10**6, 1)])
@pytest.mark.slow
def test_a_lone_image_is_doubled_only_for_kernels_that_are_variables(
    most_constants, lone_batch, monkeypatch, tmp_path
):
    """oneDNN has only its reference code for those on AVX2."""
    monkeypatch.setattr("keras_vac.serving.constants._MOST_CONSTANTS", most_constants)
    model = keras.Sequential([network(layers.Conv2D(2, 3)), CountsImages()])
    model.build((None, 16, 16, 3))
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    assert served(tmp_path, IMAGES[:1])[:, 1].tolist() == [lone_batch]
    assert served(tmp_path, IMAGES[:3])[:, 1].tolist() == [3, 3, 3]
    # The Keras model's kernels are always variables, so its answer is the second class.
    assert scored(model, IMAGES[:1], [1])["clean"]["error"] == 0


def test_tf32_is_off_while_scoring_and_recorded():
    is_enabled = tf.config.experimental.tensor_float_32_execution_enabled
    while_scoring = set()

    def model(images):
        while_scoring.add(is_enabled())
        return images[:, 0, 0]

    entry = scored(model, IMAGES, LABELS)
    assert while_scoring == {False}
    assert is_enabled()
    assert entry["tf32"] is False

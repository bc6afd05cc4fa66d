"""Files that `tf-keras`, which is Keras 2, writes; held to its own answers."""

import json
import shutil
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tf_keras import layers

import keras_vac as vac
from keras_vac.formats.compilation import save_compiled_like
from keras_vac.formats.keras2.files import replace_weights

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

SHAPE = (12, 12, 3)
IMAGES = np.random.default_rng(0).uniform(0, 255, (4, *SHAPE)).astype(np.float32)


def backbone(name):
    inputs = tf_keras.Input(SHAPE)
    x = layers.Conv2D(4, 3, name=f"{name}/conv", kernel_regularizer="l2")(inputs)
    x = layers.BatchNormalization(name=f"{name}/bn")(x)
    x = layers.ReLU(6.0)(x)
    y = layers.DepthwiseConv2D(3, padding="same")(x)
    y = layers.BatchNormalization()(y)
    y = layers.SeparableConv2D(4, 3, padding="same", activation="swish")(y)
    return tf_keras.Model(inputs, layers.Add()([x, y]), name=name)


def teachable_machine():
    features = tf_keras.Sequential([backbone("base"), layers.GlobalAveragePooling2D()])
    head = tf_keras.Sequential(
        [layers.Dense(5, "relu", input_shape=(4,)), layers.Dense(3, tf.nn.softmax)]
    )
    return tf_keras.Sequential([tf_keras.Input(SHAPE), layers.Rescaling(1 / 255), features, head])


def transfer_tutorial():
    base = backbone("base")
    base.trainable = False
    base.layers[-3].trainable = True
    inputs = tf_keras.Input(SHAPE)
    x = tf_keras.Sequential([layers.RandomFlip(), layers.RandomRotation(0.1)])(inputs)
    x = tf_keras.applications.mobilenet_v2.preprocess_input(x)
    x = base(x, training=False)
    x = layers.Dropout(0.2)(layers.GlobalAveragePooling2D()(x))
    return tf_keras.Model(inputs, layers.Dense(3)(x))


def caffe_and_operations():
    inputs = tf_keras.Input(SHAPE)
    x = tf_keras.applications.resnet50.preprocess_input(tf.cast(inputs, tf.float32))
    shared = layers.Conv2D(3, 1, activation="hard_sigmoid")
    x = shared(x / 64) * shared(1 - x / 32)
    x = layers.LeakyReLU(0.1)(x - 0.3)
    x = tf.concat([tf.reduce_mean(x, axis=[1, 2]), x[:, 0, 1]], axis=-1)
    return tf_keras.Model(inputs, layers.Dense(3, layers.LeakyReLU(0.4))(x))


def attention():
    normalization = layers.Normalization()
    normalization.adapt(IMAGES)
    inputs = tf_keras.Input(SHAPE)
    x = layers.Reshape((9, 8))(layers.Conv2D(8, 4, 4)(normalization(inputs)))
    x = x + layers.MultiHeadAttention(2, 4)(x, layers.LayerNormalization()(x))
    return tf_keras.Model(inputs, layers.Dense(3, "gelu")(layers.Flatten()(x)))


def saved(make, file):
    tf_keras.utils.set_random_seed(0)
    model = make()
    random = np.random.default_rng(0)
    for weight in model.weights:
        if "gamma" in weight.name or "beta" in weight.name or "moving" in weight.name:
            weight.assign(random.uniform(0.5, 1.5, weight.shape))
    model.save(file)
    return model(IMAGES, training=False).numpy()


def edit_description(file, change):
    with h5py.File(file, "r+") as content:
        description = json.loads(content.attrs["model_config"])
        change(description)
        content.attrs["model_config"] = np.bytes_(json.dumps(description))


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize(
    "make", [teachable_machine, transfer_tutorial, caffe_and_operations, attention]
)
def test_it_answers_as_keras_2_does_and_saves_as_stock_keras_3(make, suffix, tmp_path):
    if (make, suffix) == (caffe_and_operations, ".keras"):
        pytest.skip("Keras 2 cannot write an ellipsis to an archive.")
    expected = saved(make, tmp_path / f"old{suffix}")
    model = vac.load_model(tmp_path / f"old{suffix}")
    np.testing.assert_allclose(model(IMAGES, training=False), expected, atol=1e-5)
    model.save(tmp_path / "new.keras")
    assert b"keras_vac" not in zipfile.ZipFile(tmp_path / "new.keras").read("config.json")
    again = keras.saving.load_model(tmp_path / "new.keras")
    np.testing.assert_allclose(again(IMAGES, training=False), expected, atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize(
    "name",
    ["MobileNetV2", "MobileNetV3Small", "EfficientNetB0", "DenseNet121", "ResNet50", "Xception"],
)
def test_the_applications_of_keras_2(name, suffix, tmp_path):
    old = getattr(tf_keras.applications, name)(
        input_shape=(75, 75, 3), weights=None, classes=3, classifier_activation=None
    )
    images = np.random.default_rng(0).uniform(0, 255, (4, 75, 75, 3)).astype(np.float32)
    for layer in old.layers:
        layer.momentum = 0.0
    old(images, training=True)  # Without true statistics, its outputs would vanish.
    old.save(tmp_path / f"old{suffix}")
    new = vac.load_model(tmp_path / f"old{suffix}")
    np.testing.assert_allclose(new(images), old(images), atol=2e-3)


def plain():
    stack = [layers.Conv2D(4, 3, input_shape=SHAPE), layers.Flatten(), layers.Dense(3)]
    model = tf_keras.Sequential(stack)
    loss = tf_keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(tf_keras.optimizers.SGD(0.25), loss, metrics=["accuracy"])
    model.evaluate(IMAGES, np.zeros(4), verbose=0)
    return model


def test_the_forms_of_2018(tmp_path):
    def age(description):
        _, *stack = description["config"]["layers"]
        stack[0]["config"]["kernel_initializer"]["config"]["dtype"] = "float32"
        description["config"] = stack

    expected = saved(plain, tmp_path / "old.h5")
    edit_description(tmp_path / "old.h5", age)
    shutil.copy(tmp_path / "old.h5", tmp_path / "old.keras")
    for name in ("old.h5", "old.keras"):
        np.testing.assert_allclose(vac.load_model(tmp_path / name)(IMAGES), expected, rtol=1e-4)


def test_an_operation_does_not_take_a_layers_name(tmp_path):
    """As in MobileNetV3, which multiplies both ways."""

    def make():
        inputs = tf_keras.Input(SHAPE)
        x = layers.Multiply(name="multiply")([inputs * 0.01, inputs * 0.001])
        return tf_keras.Model(inputs, layers.Dense(3)(layers.Flatten()(x)))

    expected = saved(make, tmp_path / "old.h5")
    keras.utils.clear_session()
    vac.load_model(tmp_path / "old.h5").save(tmp_path / "new.keras")
    keras.utils.clear_session()
    again = keras.saving.load_model(tmp_path / "new.keras")
    np.testing.assert_allclose(again(IMAGES), expected, atol=1e-5)


def test_the_operations_of_tensorflow_2_3(tmp_path):
    def make():
        inputs = tf_keras.Input(SHAPE)
        return tf_keras.Model(inputs, layers.Dense(3)(layers.Flatten()(inputs / 127.5)))

    def age(description):
        entry = description["config"]["layers"][1]
        entry["class_name"] = "TensorFlowOpLayer"
        entry["config"] = {"node_def": {"op": "RealDiv"}, "constants": {"1": 127.5}}
        entry["inbound_nodes"] = [[[*entry["inbound_nodes"][0][:3], {}]]]

    expected = saved(make, tmp_path / "old.h5")
    edit_description(tmp_path / "old.h5", age)
    np.testing.assert_allclose(vac.load_model(tmp_path / "old.h5")(IMAGES), expected, atol=1e-5)


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_the_new_file_is_compiled_as_the_old_one_was(suffix, tmp_path):
    old = tmp_path / f"old{suffix}"
    saved(plain, old)
    save_compiled_like(vac.load_model(old), old, tmp_path / "new.keras")
    new = keras.saving.load_model(tmp_path / "new.keras")
    labels = np.arange(4) % 3
    expected = tf_keras.models.load_model(old).evaluate(IMAGES, labels, verbose=0)
    assert new.evaluate(IMAGES, labels, verbose=0)[0] == pytest.approx(expected[0], rel=1e-4)
    assert list(new.evaluate(IMAGES, labels, verbose=0, return_dict=True)) == ["accuracy", "loss"]
    assert float(new.optimizer.learning_rate) == 0.25


def test_keras_2_reads_the_weights_that_are_written_back(tmp_path):
    saved(transfer_tutorial, tmp_path / "old.h5")
    model = vac.load_model(tmp_path / "old.h5")
    random = np.random.default_rng(1)
    model.set_weights([random.uniform(0.1, 1, weight.shape) for weight in model.weights])
    replace_weights(tmp_path / "old.h5", model)
    old = tf_keras.models.load_model(tmp_path / "old.h5")
    np.testing.assert_allclose(
        old(IMAGES, training=False), model(IMAGES, training=False), rtol=1e-4
    )


def test_a_refusal_names_its_own_cause(tmp_path):
    stack = [layers.Lambda(lambda x: x, name="own", input_shape=SHAPE), layers.Dense(3)]
    tf_keras.Sequential(stack).save(tmp_path / "code.h5")
    with pytest.raises(vac.InputError, match=r"'own' is a Lambda.*not run"):
        vac.load_model(tmp_path / "code.h5")

    plain().save_weights(tmp_path / "weights.h5")
    with pytest.raises(vac.InputError, match="only weights") as refusal:
        vac.load_model(tmp_path / "weights.h5")
    assert "Lambda" not in str(refusal.value)

    keras.Sequential([keras.Input(SHAPE), keras.layers.Dense(3)]).save(tmp_path / "new.h5")
    edit_description(
        tmp_path / "new.h5", lambda model: model["config"]["layers"][1]["config"].update(odd=1)
    )
    with pytest.raises(vac.InputError, match="odd") as refusal:
        vac.load_model(tmp_path / "new.h5")
    assert "Lambda" not in str(refusal.value)

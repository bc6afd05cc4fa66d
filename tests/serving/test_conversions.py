"""Networks as people build them, in every format."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from scipy import special

import keras_vac as vac
from keras_vac.formats.opening import open_model


def logits_of(file, images):
    return open_model(file).model(images.astype(np.float32))


def error_of(model, data):
    return vac.evaluate({"m": model}, data, ["clean"]).to_dict()["models"]["m"]["clean"]["error"]


def sure_network(*last):
    first = [layers.Rescaling(1 / 255), layers.Conv2D(3, 1), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((16, 16, 3)), *first, *last])
    model.set_weights([np.eye(3)[None, None], np.zeros(3), 40 * np.eye(3)[::-1], np.zeros(3)])
    return model


@pytest.mark.parametrize("ending", ["argument", "layer", "saved_model"])
def test_int8_of_a_model_that_ends_in_a_softmax(ending, pictures, tmp_path):
    last = (
        [layers.Dense(3), layers.Softmax()] if ending == "layer" else [layers.Dense(3, "softmax")]
    )
    model = sure_network(*last)
    if ending == "saved_model":
        model.export(model := tmp_path / "theirs", verbose=False)
    file = vac.export(model, tmp_path / "m.tflite", quantize="int8", data=pictures(60))
    fresh = pictures(30, seed=1)
    assert np.isfinite(logits_of(file, fresh[0])).all() and error_of(file, fresh) == 0


def test_a_file_that_quantises_poorly_is_not_written(pictures, tmp_path):
    model = sure_network(layers.Dense(3))
    # The answer hangs on differences far finer than a step of int8.
    model.layers[-1].set_weights([np.eye(3)[::-1] * 1e-3 + 1, np.zeros(3)])
    with pytest.raises(vac.InputError, match="no file was written"):
        vac.export(model, tmp_path / "m.tflite", quantize="int8", data=pictures(60))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("adapted", [False, True])
def test_a_normalization_layer_in_onnx(adapted, pictures, tmp_path):
    images = pictures(6)[0].astype(np.float32)
    norm = (
        layers.Normalization()
        if adapted
        else layers.Normalization(mean=[120, 110, 100], variance=[3600] * 3)
    )
    model = keras.Sequential(
        [keras.Input((16, 16, 3)), norm, layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(3)]
    )
    if adapted:
        norm.adapt(images)
    file = vac.export(vac.Classifier(model, (0, 255)), tmp_path / "m.onnx")
    np.testing.assert_allclose(logits_of(file, images), model(images), atol=1e-4)


def test_a_sigmoid_for_each_class_keeps_its_scores(
    colour_model, photos, pictures, tmp_path, command
):
    model = colour_model(gain=0.03, activation="sigmoid")
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "theirs", verbose=False)
    file = photos(tmp_path / "photos", count=1) / "blue/0-0.png"
    expected = np.asarray(model(pictures(1)[0].astype(np.float32)))
    exports = [vac.export(model, tmp_path / name) for name in ("ours", "ours.tflite")]
    for source in (tmp_path / "m.keras", tmp_path / "theirs", *exports):
        flags = [] if source in exports else ["--value_range=0,255"]
        _, output, notes = command("predict", source, file, *flags)
        assert (
            float(output.rpartition(",")[2]) == pytest.approx(expected.max(), abs=1e-4)
            and "several labels" in notes
        )
    served = tf.saved_model.load(str(exports[0])).signatures["serving_default"](
        image_bytes=[file.read_bytes()]
    )
    np.testing.assert_allclose(served["probabilities"], expected, atol=1e-5)
    with pytest.raises(vac.InputError, match="a sigmoid for each class"):
        vac.export(model, tmp_path / "careful", data=pictures(45), held_out=True, max_risk=20)


def test_a_tflite_file_is_run_through_its_serving_signature(pictures, tmp_path):
    module, spec = tf.Module(), [tf.TensorSpec((None, 16, 16, 3))]
    module.embed = tf.function(
        lambda images: {"out": -tf.reduce_mean(images, (1, 2))}, input_signature=spec
    )
    module.serve = tf.function(
        lambda images: {"out": tf.reduce_mean(images, (1, 2))[:, ::-1]}, input_signature=spec
    )
    tf.saved_model.save(
        module, str(tmp_path), {"embed": module.embed, "serving_default": module.serve}
    )
    converter = tf.lite.TFLiteConverter.from_saved_model(
        str(tmp_path), signature_keys=["embed", "serving_default"]
    )
    (tmp_path / "two.tflite").write_bytes(converter.convert())
    images = pictures(3)[0]
    np.testing.assert_allclose(
        logits_of(tmp_path / "two.tflite", images), images.mean((1, 2))[:, ::-1], atol=1e-3
    )


@pytest.mark.parametrize("channels_first", [True, False])
def test_an_onnx_file_with_four_symbolic_sides(channels_first, pictures, tmp_path):
    from onnx import TensorProto, helper, save

    first = helper.make_node("Identity", ["x"], ["t"])
    if not channels_first:
        first = helper.make_node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2])
    nodes = [
        first,
        helper.make_node("GlobalAveragePool", ["t"], ["p"]),
        helper.make_node("Flatten", ["p"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, list(s))]
        for n, s in (("x", "abcd"), ("y", "ae"))
    ]
    opsets = [helper.make_opsetid("", 17)]
    save(
        helper.make_model(helper.make_graph(nodes, "g", *ends), opset_imports=opsets, ir_version=8),
        tmp_path / "m.onnx",
    )
    images = pictures(3)[0]
    np.testing.assert_allclose(
        logits_of(tmp_path / "m.onnx", images), images.mean((1, 2)), atol=1e-3
    )


class Task(keras.Model):
    """Like KerasHub's: its `predict` first applies a layer that is not in its graph."""

    def predict(self, x, **options):
        return super().predict(self.preprocessor(x), **options)


@pytest.mark.parametrize(
    "wrap", [vac.BlurCurriculum().wrap, vac.methods.AdversarialTraining], ids=["blur", "attack"]
)
def test_a_wrapper_keeps_a_tasks_preprocessor(wrap, colour_model, pictures):
    body, images = colour_model(), pictures(4)[0].astype(np.float32)
    task = Task(body.inputs[0], body.outputs[0])
    task.preprocessor = layers.Rescaling(1 / 255, -0.5)
    np.testing.assert_allclose(wrap(task)(images), task.predict(images, verbose=0), atol=1e-6)


def constructors():
    stock = [
        name
        for name, made in vars(keras.applications).items()
        if name[0].isupper() and callable(made)
    ]
    return [*stock, *vac.models.names()]


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", constructors())
def test_every_network_converts_to_every_format(name, tmp_path):
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    if name[0].isupper():
        side = 75 if "ception" in name else 32
        model = getattr(keras.applications, name)(
            weights=None, input_shape=(side, side, 3), classes=5
        )
    else:
        side = 224 if "swin" in name else 32
        model = vac.models.build(name, image_size=side, num_classes=5)
    images = np.random.default_rng(0).uniform(0, 255, (2, side, side, 3)).astype(np.float32)
    scores = np.asarray(model(images))
    expected = scores if name[0].isupper() else special.softmax(scores, axis=1)
    for output in ("served", "m.tflite", "m.onnx"):
        file = vac.export(vac.Classifier(model, (0, 255)), tmp_path / output)
        np.testing.assert_allclose(
            special.softmax(logits_of(file, images), axis=1), expected, atol=5e-3
        )

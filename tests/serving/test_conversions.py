"""Networks as people build them, in every format."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from keras import layers
from onnx import TensorProto, helper
from scipy import special

import keras_vac as vac
from keras_vac.formats.opening import open_model
from keras_vac.layers.swin import SwinBlock


def logits_of(file, images):
    return open_model(file).model(images.astype(np.float32))


def error_of(model, data):
    return vac.evaluate({"m": model}, data, ["clean"]).to_dict()["models"]["m"]["clean"]["error"]


def tensor_types_in(file):
    return {details["dtype"] for details in Interpreter(str(file)).get_tensor_details()}


def sure_network(*last):
    first = [layers.Rescaling(1 / 255), layers.Conv2D(3, 1), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((16, 16, 3)), *first, *last])
    model.set_weights([np.eye(3)[None, None], np.zeros(3), 40 * np.eye(3)[::-1], np.zeros(3)])
    return model


@pytest.mark.parametrize("ending", ["argument", "layer", "saved_model"])
@pytest.mark.slow
def test_int8_of_a_model_that_ends_in_a_softmax(ending, pictures, tmp_path):
    if ending == "layer":
        model = sure_network(layers.Dense(3), layers.Softmax())
    else:
        model = sure_network(layers.Dense(3, "softmax"))
    if ending == "saved_model":
        model.export(tmp_path / "theirs", verbose=False)
        model = tmp_path / "theirs"
    file = vac.export(model, tmp_path / "m.tflite", quantize="int8", data=pictures(60))
    assert np.int8 in tensor_types_in(file)

    images, labels = pictures(30, seed=1)
    assert np.isfinite(logits_of(file, images)).all()
    assert error_of(file, (images, labels)) == 0


@pytest.mark.slow
def test_a_file_that_quantises_poorly_is_not_written(pictures, tmp_path):
    model = sure_network(layers.Dense(3))
    # The answer hangs on differences far finer than a step of int8.
    model.layers[-1].set_weights([np.eye(3)[::-1] * 1e-3 + 1, np.zeros(3)])
    with pytest.raises(vac.InputError, match="no file was written"):
        vac.export(model, tmp_path / "m.tflite", quantize="int8", data=pictures(60))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("adapted", [False, True])
@pytest.mark.slow
def test_a_normalization_layer_in_onnx(adapted, pictures, tmp_path):
    images = pictures(6)[0].astype(np.float32)
    if adapted:
        norm = layers.Normalization()
    else:
        norm = layers.Normalization(mean=[120, 110, 100], variance=[3600] * 3)
    model = keras.Sequential(
        [keras.Input((16, 16, 3)), norm, layers.Conv2D(4, 3), layers.Flatten(), layers.Dense(3)]
    )
    if adapted:
        norm.adapt(images)
    file = vac.export(vac.Classifier(model, (0, 255)), tmp_path / "m.onnx")
    np.testing.assert_allclose(logits_of(file, images), model(images), atol=1e-4)


@pytest.mark.slow
def test_a_sigmoid_for_each_class_keeps_its_scores(
    colour_model, photos, pictures, tmp_path, command
):
    model = colour_model(gain=0.03, activation="sigmoid")
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "theirs", verbose=False)
    saved_model = vac.export(model, tmp_path / "ours")
    tflite = vac.export(model, tmp_path / "ours.tflite")
    file = photos(tmp_path / "photos", count=1) / "blue/0-0.png"
    images, _ = pictures(1)
    expected = np.asarray(model(images.astype(np.float32)))

    for source, *flags in [
        (tmp_path / "m.keras", "--value_range=0,255"),
        (tmp_path / "theirs", "--value_range=0,255"),
        (saved_model,),
        (tflite,),
    ]:
        _, output, notes = command("predict", source, file, *flags)
        confidence = float(output.rpartition(",")[2])
        assert confidence == pytest.approx(expected.max(), abs=1e-4)
        assert "several labels" in notes

    loaded = tf.saved_model.load(str(saved_model))
    served = loaded.signatures["serving_default"](image_bytes=[file.read_bytes()])
    np.testing.assert_allclose(served["probabilities"], expected, atol=1e-5)
    with pytest.raises(vac.InputError, match="a sigmoid for each class"):
        vac.export(model, tmp_path / "careful", data=pictures(45), held_out=True, max_risk=20)


def grouped_cnn():
    stages = [layers.Rescaling(1 / 255), layers.Conv2D(4, 3), layers.Conv2D(4, 3, groups=2)]
    head = [layers.GlobalAveragePooling2D(), layers.Dense(3)]
    return keras.Sequential([keras.Input((16, 16, 3)), *stages, *head])


def shifted_windows():
    block = SwinBlock(heads=1, mlp_width=8, window_size=4, shifted=True)
    stages = [layers.Rescaling(1 / 255), layers.Dense(4), block, layers.Flatten(), layers.Dense(3)]
    return keras.Sequential([keras.Input((16, 16, 3)), *stages])


@pytest.mark.slow
@pytest.mark.parametrize("output", ["m.tflite", "m.onnx"])
@pytest.mark.parametrize("make", [grouped_cnn, shifted_windows])
def test_the_layers_of_convnext_and_swin_convert(make, output, pictures, tmp_path):
    model = make()
    images = pictures(3)[0].astype(np.float32)
    file = vac.export(vac.Classifier(model, (0, 255)), tmp_path / output)
    np.testing.assert_allclose(logits_of(file, images), model(images), atol=1e-3)


def test_a_tflite_file_is_run_through_its_serving_signature(pictures, tmp_path):
    def embed(images):
        return {"features": tf.tanh(tf.reduce_max(images / 255, (1, 2)) - 0.5)}

    def serve(images):
        return {"out": tf.reduce_mean(images, (1, 2))[:, ::-1]}

    spec = tf.TensorSpec((None, 16, 16, 3))
    module = tf.Module()
    module.embed = tf.function(embed, input_signature=[spec], autograph=False)
    # With an attribute named "serve", the converter would keep that signature alone.
    module.classify = tf.function(serve, input_signature=[spec], autograph=False)
    signatures = {"embed": module.embed, "serving_default": module.classify}
    tf.saved_model.save(module, str(tmp_path), signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model(
        str(tmp_path), signature_keys=list(signatures)
    )
    file = tmp_path / "two.tflite"
    file.write_bytes(converter.convert())

    images, _ = pictures(3)
    np.testing.assert_allclose(logits_of(file, images), images.mean((1, 2))[:, ::-1], atol=1e-3)


@pytest.mark.parametrize("channels_first", [True, False])
def test_an_onnx_file_with_four_symbolic_sides(channels_first, pictures, tmp_path):
    if channels_first:
        first = helper.make_node("Identity", ["images"], ["planes"])
    else:
        first = helper.make_node("Transpose", ["images"], ["planes"], perm=[0, 3, 1, 2])
    nodes = [
        first,
        helper.make_node("GlobalAveragePool", ["planes"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["means"]),
    ]
    inputs = [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["a", "b", "c", "d"])]
    outputs = [helper.make_tensor_value_info("means", TensorProto.FLOAT, ["a", "e"])]
    graph = helper.make_graph(nodes, "colours", inputs, outputs)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    file = tmp_path / "m.onnx"
    onnx.save(model, file)

    images, _ = pictures(3)
    np.testing.assert_allclose(logits_of(file, images), images.mean((1, 2)), atol=1e-3)


class Task(keras.Model):
    """Like KerasHub's: its `predict` first applies a layer that is not in its graph."""

    def predict(self, x, **options):
        return super().predict(self.preprocessor(x), **options)


@pytest.mark.parametrize(
    "wrap", [vac.BlurCurriculum().wrap, vac.methods.AdversarialTraining], ids=["blur", "attack"]
)
def test_a_wrapper_keeps_a_tasks_preprocessor(wrap, colour_model, pictures):
    body = colour_model()
    task = Task(body.inputs[0], body.outputs[0])
    task.preprocessor = layers.Rescaling(1 / 255, -0.5)
    images = pictures(4)[0].astype(np.float32)
    np.testing.assert_allclose(wrap(task)(images), task.predict(images, verbose=0), atol=1e-6)


def keras_applications():
    members = vars(keras.applications)
    return [name for name in members if name[0].isupper() and callable(members[name])]


def untrained_network(name):
    """The network, and the side of its input."""
    if name in keras_applications():
        side = 75 if "ception" in name else 32
        build = getattr(keras.applications, name)
        return build(weights=None, input_shape=(side, side, 3), classes=5), side
    side = 224 if "swin" in name else 32
    return vac.models.build(name, image_size=side, num_classes=5), side


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize("name", [*keras_applications(), *vac.models.names()])
def test_every_network_converts_to_every_format(name, tmp_path):
    keras.utils.clear_session()
    keras.utils.set_random_seed(0)
    model, side = untrained_network(name)
    images = np.random.default_rng(0).uniform(0, 255, (2, side, side, 3)).astype(np.float32)
    expected = np.asarray(model(images))
    if name not in keras_applications():  # Ours return logits.
        expected = special.softmax(expected, axis=1)
    for output in ("served", "m.tflite", "m.onnx"):
        file = vac.export(vac.Classifier(model, (0, 255)), tmp_path / output)
        probabilities = special.softmax(logits_of(file, images), axis=1)
        np.testing.assert_allclose(probabilities, expected, atol=5e-3)

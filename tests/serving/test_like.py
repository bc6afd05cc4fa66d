"""`--like`, with old files from the stock converters and programs that know only the runtimes."""

from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras
from ai_edge_litert.interpreter import Interpreter
from onnx import TensorProto, helper, numpy_helper
from scipy import special

import keras_vac as vac

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning")]

MEAN = np.array([123.675, 116.28, 103.53], np.float32)
DEVIATION = np.array([58.395, 57.12, 57.375], np.float32)


def to_tflite(function, shape, file, integers=None, samples=()):
    module = tf.Module()
    spec = tf.TensorSpec(shape, name="input_1")
    module.function = tf.function(function, input_signature=[spec], autograph=False)
    concrete = module.function.get_concrete_function()
    converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], module)
    if integers:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([one[None]] for one in samples)
        converter.inference_input_type = converter.inference_output_type = integers
    file.write_bytes(converter.convert())
    return file


def run_tflite(file, inputs):
    """As LiteRT's own example does: one picture at a time, and tensors by their places."""
    interpreter = Interpreter(str(file))
    interpreter.allocate_tensors()
    rows = []
    for one in inputs:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], one[None])
        interpreter.invoke()
        rows.append([interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()])
    return [np.concatenate(column) for column in zip(*rows, strict=True)]


def declared(file):
    interpreter = Interpreter(str(file))
    ends = interpreter.get_input_details() + interpreter.get_output_details()
    keys = ("name", "dtype", "quantization")
    forms = [[one[key] for key in keys] + one["shape_signature"].tolist() for one in ends]
    return forms, interpreter.get_signature_list()


def by_colour(x):
    return tf.reduce_mean(x, (1, 2))[:, ::-1]


def test_from_a_keras_2_file_through_harden_to_its_old_tflite(photos, pictures, tmp_path, command):
    tf_keras.utils.set_random_seed(0)
    stack = tf_keras.layers
    features = [stack.Conv2D(6, 3, input_shape=(16, 16, 3)), stack.DepthwiseConv2D(3), stack.ReLU()]
    head = [stack.GlobalAveragePooling2D(), stack.Dense(3, "softmax")]
    old = tf_keras.Sequential([tf_keras.Sequential(features), tf_keras.Sequential(head)])
    old.compile(tf_keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy")
    images, labels = pictures(96)
    old.fit(images / 255, labels, epochs=8, verbose=0)
    old.save(tmp_path / "old.h5")
    (tmp_path / "old.tflite").write_bytes(tf.lite.TFLiteConverter.from_keras_model(old).convert())

    for seed, (split, count) in enumerate({"train": 24, "val": 12, "test": 3}.items()):
        photos(tmp_path / "photos" / split, count=count, seed=seed + 1)
    run = tmp_path / "hard"
    flags = [f"--data={tmp_path / 'photos'}", f"--output={run}", "--learning_rate=0.02"]
    assert command("harden", tmp_path / "old.h5", *flags, "--steps=80", "--batch_size=16")[0] == 0
    for suffix in ("tflite", "h5"):
        like = f"--like={tmp_path}/old.{suffix}"
        status, printed, _ = command("export", run, like, f"--output={tmp_path}/new.{suffix}")
        assert status == 0
        assert "takes" in printed

    images, labels = pictures(12, seed=9)
    inputs = (0.4 + 0.2 * images / 255).astype(np.float32)  # So faint that neither is sure.
    hardened = keras.saving.load_model(run / "model.keras")(inputs)
    assert np.abs(hardened - old(inputs)).max() > 1e-3
    assert declared(tmp_path / "new.tflite") == declared(tmp_path / "old.tflite")
    (scores,) = run_tflite(tmp_path / "new.tflite", inputs)
    np.testing.assert_allclose(scores, hardened, atol=1e-4)
    (scores,) = run_tflite(tmp_path / "new.tflite", np.float32(images / 255))
    assert (scores.argmax(axis=1) == labels).all()
    in_keras_2 = tf_keras.models.load_model(tmp_path / "new.h5")(inputs)
    np.testing.assert_allclose(in_keras_2, hardened, atol=1e-4)


@pytest.mark.parametrize("integers", [tf.uint8, tf.int8])
def test_a_quantised_file_stays_in_integers(integers, colour_model, pictures, tmp_path):
    images, _ = pictures(30)
    samples = np.float32([*images, 0 * images[0], 0 * images[0] + 255]) / 127.5 - 1
    old = to_tflite(
        lambda x: tf.nn.softmax(by_colour(x) @ (3 * np.eye(3, dtype="f"))),
        (1, 16, 16, 3),
        tmp_path / "old.tflite",
        integers,
        samples,
    )
    model = colour_model(gain=0.02)
    new = vac.export(model, tmp_path / "new.tflite", like=old, data=pictures(60))
    assert declared(new) == declared(old)
    assert np.float32 not in {one["dtype"] for one in Interpreter(str(new)).get_tensor_details()}
    lowest = integers.min
    (scores,) = run_tflite(new, (images.astype(int) + lowest).astype(integers.as_numpy_dtype))
    expected = special.softmax(model(images), axis=1)
    np.testing.assert_allclose((scores.astype(int) - lowest) / 256, expected, atol=0.02)

    floats = vac.export(model, tmp_path / "floats.tflite", like=old, quantize="none")
    assert declared(floats) == declared(old)


def test_another_size_order_and_outputs(colour_model, pictures, tmp_path):
    def old_model(x):
        scores = tf.nn.softmax(tf.reduce_mean(x, (1, 2)) * 4)  # Red, green, blue.
        return tf.argmax(scores, axis=1, output_type=tf.int32), scores

    old = to_tflite(old_model, (None, 24, 20, 3), tmp_path / "old.tflite")
    model = vac.Classifier(colour_model(), class_names=["blue", "green", "red"])
    like = vac.Classifier(old, value_range=(0, 1))
    new = vac.export(model, tmp_path / "new.tflite", like=like, data=pictures(60))
    assert declared(new) == declared(old)
    images, _ = pictures(6, size=(24, 20))
    inputs = np.float32(images / 255)
    for before, after in zip(run_tflite(old, inputs), run_tflite(new, inputs), strict=True):
        np.testing.assert_allclose(after, before, atol=0.2)
    assert (
        vac.evaluate(new, (images, np.array([2, 1, 0] * 2)), "clean", score_seen=True).to_dict()[
            "models"
        ]["new.tflite"]["clean"]["error"]
        == 0
    )


def test_one_sigmoid_of_a_grey_picture_with_no_channel_axis(tmp_path):
    old = to_tflite(
        lambda x: tf.sigmoid(8 * tf.reduce_mean(x, (1, 2))[:, None] - 4),
        (1, 8, 8),
        tmp_path / "old.tflite",
    )
    model = keras.Sequential(
        [keras.Input((8, 8, 1)), keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(1)]
    )
    model.set_weights([np.array([[8.0]]), np.array([-4.0])])
    new = vac.export(vac.Classifier(model, (0, 1)), tmp_path / "new.tflite", like=old)
    assert declared(new) == declared(old)
    inputs = np.random.default_rng(0).random((3, 8, 8), np.float32) ** 2
    np.testing.assert_allclose(run_tflite(new, inputs), run_tflite(old, inputs), atol=1e-5)


def as_pytorch_writes(file):
    nodes = [
        helper.make_node("GlobalAveragePool", ["input.1"], ["pooled"]),
        helper.make_node("Flatten", ["pooled"], ["means"]),
        helper.make_node("MatMul", ["means", "kernel"], ["495"]),
    ]
    inputs = [helper.make_tensor_value_info("input.1", TensorProto.FLOAT, ["n", 3, 16, 16])]
    outputs = [helper.make_tensor_value_info("495", TensorProto.FLOAT, ["n", 3])]
    kernel = numpy_helper.from_array(np.eye(3, dtype=np.float32)[::-1].copy(), "kernel")
    graph = helper.make_graph(nodes, "old", inputs, outputs, [kernel])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7), file
    )
    return file


def test_an_onnx_file_with_its_channels_first(colour_model, pictures, tmp_path, command, refusal):
    old = as_pytorch_writes(tmp_path / "old.onnx")
    model = colour_model()
    vac.export(model, tmp_path / "ours")
    images, labels = pictures(30)
    np.savez(tmp_path / "d.npz", x_train=images, y_train=labels, x_test=images, y_test=labels)
    export = ["export", tmp_path / "ours", f"--like={old}", f"--output={tmp_path}/new.onnx"]
    # Plain colours look alike in several ranges, and a guess could be wrong.
    assert "Cannot tell what range" in refusal(*export, f"--data={tmp_path}/d.npz")
    status, printed, _ = command(*export, "--preprocess=densenet")
    assert status == 0
    assert "input.1 float32 [any, 3, 16, 16], as (RGB - [123.7, 116.3, 103.5])" in printed

    new = onnx.load(tmp_path / "new.onnx")
    onnx.checker.check_model(new, full_check=True)
    assert (new.graph.input, new.graph.output) == (
        onnx.load(old).graph.input,
        onnx.load(old).graph.output,
    )
    assert new.opset_import[0].version == 13
    inputs = ((images - MEAN) / DEVIATION).transpose(0, 3, 1, 2)
    (logits,) = onnxruntime.InferenceSession(tmp_path / "new.onnx").run(None, {"input.1": inputs})
    np.testing.assert_allclose(logits, model(images), atol=1e-3)


def test_a_saved_model_in_caffes_colours(colour_model, pictures, tmp_path):
    inputs = keras.Input((16, 16, 3), name="photo")
    means = keras.layers.GlobalAveragePooling2D()(inputs)
    old = keras.Model(inputs, keras.layers.Softmax()(means / 40))
    old.export(tmp_path / "old", verbose=False)
    model = colour_model()
    preprocess = keras.applications.resnet.preprocess_input
    like = vac.Classifier(tmp_path / "old", preprocess=preprocess)
    assert vac.export(model, tmp_path / "new", like=like) == tmp_path / "new"

    images = pictures(4)[0].astype(np.float32)
    expected = special.softmax(model(images), axis=1)
    fed = preprocess(images.copy())
    new = tf.saved_model.load(tmp_path / "new")
    np.testing.assert_allclose(new.serve(fed), expected, atol=1e-4)
    served = new.signatures["serving_default"](photo=tf.constant(fed))
    np.testing.assert_allclose(served["output_0"], expected, atol=1e-4)
    np.testing.assert_allclose(keras.layers.TFSMLayer(tmp_path / "new")(fed), expected, atol=1e-4)
    result = vac.evaluate(tmp_path / "new", pictures(9), "clean").to_dict()
    assert result["models"]["new"]["clean"]["error"] == 0


def test_what_cannot_be_copied_is_refused(colour_model, tmp_path, refusal):
    colour_model().save(tmp_path / "m.keras")
    export = ["export", tmp_path / "m.keras", "--value_range=0,255"]
    new = f"--output={tmp_path}/new.tflite"
    shape = (1, 16, 16, 3)
    two = to_tflite(lambda x: by_colour(x)[:, :2], shape, tmp_path / "two.tflite")
    assert "has 2 classes" in refusal(*export, new, f"--like={two}")
    assert "must be one too" in refusal(*export, f"--output={tmp_path}/new.onnx", f"--like={two}")
    assert "another --output" in refusal(*export, f"--output={two}", f"--like={two}")
    assert "no model at" in refusal(*export, new, "--like=absent.tflite")
    assert "has no output abstain" in refusal(*export, new, f"--like={two}", "--max_risk=5")

    def with_features(x):
        return {"logits": by_colour(x), "features": tf.reduce_max(x, (1, 2))}

    more = to_tflite(with_features, shape, tmp_path / "more.tflite")
    assert "'features'" in refusal(*export, new, f"--like={more}")
    assert not list(tmp_path.glob("new*"))


def test_a_file_of_ours_keeps_the_form_that_it_was_released_in(tmp_path):
    old = Path(__file__).parents[1] / "released/stored/hardened.tflite"
    new = vac.export(old.with_suffix(""), tmp_path / "new.tflite", like=old)
    assert declared(new) == declared(old)


def test_a_file_that_abstains_is_followed_by_one_that_does(colour_model, pictures, tmp_path):
    options = {"data": pictures(120), "held_out": True, "max_risk": 20}
    old = vac.export(colour_model(), tmp_path / "old.tflite", **options)
    with pytest.raises(vac.InputError, match="needs --max_risk"):
        vac.export(colour_model(), tmp_path / "new.tflite", like=old)
    new = vac.export(colour_model(gain=0.03), tmp_path / "new.tflite", like=old, **options)
    assert declared(new) == declared(old)
    *_, abstains = run_tflite(new, np.zeros((1, 16, 16, 3), np.float32))
    assert abstains.tolist() == [[1]]

"""Files that other tools wrote. Each model's logits are the mean blue, green and red."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper

import keras_vac as vac
from keras_vac.formats.litert_model import LiteRtModel


def scored(model, pictures):
    (entry,) = vac.evaluate(model, pictures(7), "clean").to_dict()["models"].values()
    return entry


def ece_of(entry):
    return entry["clean"]["calibration"]["ece"]


def reference_ece(gain, pictures):
    """That of the same model in NumPy. It depends on the confidences, as the error does not."""

    def model(images):
        return images.mean((1, 2))[:, ::-1] * gain

    return ece_of(scored(model, pictures))


def write_onnx(file, shape, input_type):
    pixel_axes = [2, 3] if shape[1] == 3 else [1, 2]
    nodes = [
        helper.make_node("Cast", ["input.1"], ["real"], to=TensorProto.FLOAT),
        helper.make_node("ReduceMean", ["real"], ["mean"], axes=pixel_axes, keepdims=0),
        helper.make_node("MatMul", ["mean", "weights"], ["out"]),
    ]
    images = helper.make_tensor_value_info("input.1", getattr(TensorProto, input_type), shape)
    logits = helper.make_tensor_value_info("out", TensorProto.FLOAT, [shape[0], 3])
    weights = numpy_helper.from_array(np.float32(np.eye(3)[::-1] / 100), "weights")
    graph = helper.make_graph(nodes, "colours", [images], [logits], [weights])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.save(model, file)


@pytest.mark.parametrize(
    ("shape", "input_type"),
    [
        ([1, 3, 16, 16], "FLOAT"),
        (["n", 3, "h", "w"], "FLOAT16"),
        ([4, 16, 16, 3], "UINT8"),
        ([1, 3, 16, 16], "INT8"),
    ],
)
def test_onnx_in_any_layout(shape, input_type, pictures, tmp_path):
    write_onnx(tmp_path / "m.onnx", shape, input_type)
    entry = scored(tmp_path / "m.onnx", pictures)
    assert entry["kind"] == "onnx"
    assert entry["clean"]["error"] == 0
    assert entry["input"]["size"] == [16, 16]
    assert ece_of(entry) == pytest.approx(reference_ece(1 / 100, pictures), abs=0.01)


def write_quantised_tflite(file, dtype, black, white):
    shape = (1, 3, 16, 16)
    weights = np.float32(np.eye(3)[::-1] * 3 / (white - black))
    network = tf.function(lambda x: tf.nn.softmax(tf.reduce_mean(x, (2, 3)) @ weights))
    function = network.get_concrete_function(tf.TensorSpec(shape))
    extremes = [[np.full(shape, value, np.float32)] for value in (black, white)]

    converter = tf.lite.TFLiteConverter.from_concrete_functions([function], network)
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.inference_input_type = dtype
    converter.inference_output_type = dtype
    converter.representative_dataset = lambda: iter(extremes)
    file.write_bytes(converter.convert())


@pytest.mark.parametrize(
    ("dtype", "black", "white"), [(tf.uint8, 0, 1), (tf.int8, -1, 1), (tf.int8, 0, 255)]
)
def test_a_quantised_tflite_with_a_batch_of_one(dtype, black, white, pictures, tmp_path):
    write_quantised_tflite(tmp_path / "m.tflite", dtype, black, white)
    entry = scored(tmp_path / "m.tflite", pictures)
    assert entry["clean"]["error"] == 0
    assert entry["outputs"] == "probabilities"
    assert entry["input"]["value_range"] == pytest.approx([black, white], abs=0.01)
    assert ece_of(entry) == pytest.approx(reference_ece(3 / 255, pictures), abs=1)


def test_h5_opens_and_its_code_is_not_run(colour_model, pictures, tmp_path):
    colour_model().save(tmp_path / "m.h5")
    assert scored(tmp_path / "m.h5", pictures)["clean"]["error"] == 0

    mark = tmp_path / "ran"
    # Keras stores the code of a lambda, and only the name of any other function.
    leaves_mark = keras.layers.Lambda(
        lambda x, path: (open(path, "w").close(), x)[1],  # noqa: PTH123
        arguments={"path": str(mark)},
    )
    model = keras.Sequential([keras.Input((16, 16, 3)), leaves_mark, colour_model()])
    model.save(tmp_path / "code.h5")
    mark.unlink()
    with pytest.raises(vac.InputError, match="Lambda"):
        scored(tmp_path / "code.h5", pictures)
    assert not mark.exists()


@pytest.mark.parametrize("suffix", [".tflite", ".onnx", ".h5"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_damaged_file_gets_one_line(suffix, content, npz, tmp_path, refusal):
    file = tmp_path / f"m{suffix}"
    file.write_bytes(content)
    message = refusal("evaluate", file, f"--data={npz}", f"--output={tmp_path / 'out'}")
    assert "cannot load" in message


@pytest.mark.slow
def test_a_quantised_sigmoid_for_each_class_keeps_its_scores(colour_model, tmp_path):
    model = colour_model(gain=0.02, activation="sigmoid")
    images = np.random.default_rng(0).uniform(100, 200, (1, 16, 16, 3)).astype(np.float32)
    model.export(tmp_path / "served", verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "served"))
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = lambda: ([images * gain] for gain in (0, 1, 1.25))
    converter.inference_output_type = tf.uint8
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    (scores,) = LiteRtModel(tmp_path / "m.tflite").run(images).values()
    assert scores.min() > 0.9
    np.testing.assert_allclose(scores, model(images), atol=0.01)

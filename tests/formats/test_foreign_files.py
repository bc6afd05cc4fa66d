"""Files that other tools wrote. Each model's logits are the mean blue, green and red."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper

import keras_vac as vac


def scored(model, pictures):
    (entry,) = vac.evaluate(model, pictures(7), "clean").to_dict()["models"].values()
    return entry


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ([1, 3, 16, 16], "FLOAT"),
        (["n", 3, "h", "w"], "FLOAT16"),
        ([4, 16, 16, 3], "UINT8"),
        ([1, 3, 16, 16], "INT8"),
    ],
)
def test_onnx_in_any_layout(shape, kind, pictures, tmp_path):
    nodes = [
        helper.make_node("Cast", ["input.1"], ["real"], to=TensorProto.FLOAT),
        helper.make_node(
            "ReduceMean", ["real"], ["mean"], axes=[2, 3] if shape[1] == 3 else [1, 2], keepdims=0
        ),
        helper.make_node("MatMul", ["mean", "weights"], ["out"]),
    ]
    ends = [helper.make_tensor_value_info("input.1", getattr(TensorProto, kind), shape)]
    out = [helper.make_tensor_value_info("out", TensorProto.FLOAT, [shape[0], 3])]
    weights = numpy_helper.from_array(np.float32(np.eye(3)[::-1] / 100), "weights")
    graph = helper.make_graph(nodes, "colours", ends, out, [weights])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8),
        tmp_path / "m.onnx",
    )
    entry = scored(tmp_path / "m.onnx", pictures)
    reference = scored(vac.Classifier(lambda images: images.mean((1, 2))[:, ::-1] / 100), pictures)
    assert (entry["kind"], entry["clean"]["error"], entry["input"]["size"]) == ("onnx", 0, [16, 16])
    assert entry["clean"]["calibration"]["ece"] == pytest.approx(
        reference["clean"]["calibration"]["ece"], abs=0.01
    )


@pytest.mark.parametrize(
    ("kind", "black", "white"), [(tf.uint8, 0, 1), (tf.int8, -1, 1), (tf.int8, 0, 255)]
)
def test_a_quantised_tflite_with_a_batch_of_one(kind, black, white, pictures, tmp_path):
    weights = np.float32(np.eye(3)[::-1] * 3 / (white - black))
    network = tf.function(lambda x: tf.nn.softmax(tf.reduce_mean(x, (2, 3)) @ weights))
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [network.get_concrete_function(tf.TensorSpec((1, 3, 16, 16)))], network
    )
    converter.optimizations, converter.inference_input_type, converter.inference_output_type = (
        [tf.lite.Optimize.DEFAULT],
        kind,
        kind,
    )
    converter.representative_dataset = lambda: (
        [np.full((1, 3, 16, 16), end, np.float32)] for end in (black, white)
    )
    (tmp_path / "m.tflite").write_bytes(converter.convert())
    entry = scored(tmp_path / "m.tflite", pictures)
    reference = scored(
        vac.Classifier(lambda images: images.mean((1, 2))[:, ::-1] * 3 / 255), pictures
    )
    assert (entry["clean"]["error"], entry["outputs"]) == (0, "probabilities")
    assert entry["input"]["value_range"] == pytest.approx([black, white], abs=0.01)
    assert entry["clean"]["calibration"]["ece"] == pytest.approx(
        reference["clean"]["calibration"]["ece"], abs=1
    )


def test_h5_opens_and_its_code_is_not_run(colour_model, pictures, tmp_path):
    colour_model().save(tmp_path / "m.h5")
    assert scored(tmp_path / "m.h5", pictures)["clean"]["error"] == 0
    mark = str(tmp_path / "ran")
    leaves_mark = keras.layers.Lambda(
        lambda x, path: (open(path, "w").close(), x)[1], arguments={"path": mark}
    )
    keras.Sequential([keras.Input((16, 16, 3)), leaves_mark, colour_model()]).save(
        tmp_path / "code.h5"
    )
    (tmp_path / "ran").unlink()
    with pytest.raises(vac.InputError, match="Lambda"):
        scored(tmp_path / "code.h5", pictures)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".tflite", ".onnx", ".h5"])
@pytest.mark.parametrize("content", [b"", b"version https://git-lfs.github.com/spec/v1\n"])
def test_a_damaged_file_gets_one_line(suffix, content, npz, tmp_path, refusal):
    (file := tmp_path / f"m{suffix}").write_bytes(content)
    assert "cannot load" in refusal(
        "evaluate", file, f"--data={npz}", f"--output={tmp_path / 'out'}"
    )

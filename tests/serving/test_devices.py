"""What phones ask of a file: standard metadata, integers, few axes and operations that fuse."""

import json
import subprocess
from pathlib import Path

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
from ai_edge_litert.interpreter import Interpreter
from keras import layers

import keras_vac as vac
from keras_vac.formats import litert_metadata
from keras_vac.formats.opening import open_model
from keras_vac.formats.standardisation import Standardisation
from keras_vac.layers.swin import PatchMerging, SwinBlock
from keras_vac.serving import litert_graphs

pytestmark = pytest.mark.slow

NAMES = ["blue", "green", "rød"]
MEDIAPIPE = Path(__file__).parents[2] / ".venv-mediapipe/bin/python"
CLASSIFY = """
import json, sys
import mediapipe as mp
import numpy as np

answers = []
for file in sys.argv[2:]:
    with mp.tasks.vision.ImageClassifier.create_from_model_path(file) as classifier:
        images = [mp.Image(mp.ImageFormat.SRGB, one) for one in np.load(sys.argv[1])]
        tops = [classifier.classify(image).classifications[0].categories[0] for image in images]
        answers.append([(top.category_name, top.score) for top in tops])
print(json.dumps(answers))
"""
ADD_METADATA = """
import sys, zipfile
import flatbuffers
from mediapipe.tasks.metadata import metadata_schema_py_generated as meta
from mediapipe.tasks.metadata import schema_py_generated as lite

def made(kind, **fields):
    table = kind()
    vars(table).update(fields)
    return table

def packed(table, identifier):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder), identifier)
    return bytes(builder.Output())

options = made(meta.NormalizationOptionsT, mean=[120], std=[60])
unit = made(meta.ProcessUnitT, optionsType=1, options=options)
colours = made(meta.ImagePropertiesT, colorSpace=meta.ColorSpaceType.RGB)
content = made(meta.ContentT, contentPropertiesType=2, contentProperties=colours)
image = made(meta.TensorMetadataT, name="image", content=content, processUnits=[unit])
labels = made(meta.AssociatedFileT, name="n.txt", type=meta.AssociatedFileType.TENSOR_AXIS_LABELS)
scores = made(meta.TensorMetadataT, name="scores", associatedFiles=[labels])
graph = made(meta.SubGraphMetadataT, inputTensorMetadata=[image], outputTensorMetadata=[scores])
metadata = packed(made(meta.ModelMetadataT, subgraphMetadata=[graph]), b"M001")

model = lite.ModelT.InitFromObj(lite.Model.GetRootAs(open(sys.argv[1], "rb").read()))
model.metadata.append(made(lite.MetadataT, name="TFLITE_METADATA", buffer=len(model.buffers)))
model.buffers.append(made(lite.BufferT, data=list(metadata)))
with open(sys.argv[1], "wb") as stream:
    stream.write(packed(model, b"TFL3"))
with zipfile.ZipFile(sys.argv[1], "a") as archive:
    archive.writestr("n.txt", "0 blue\\n1 green\\n2 red\\n")
"""


@pytest.fixture(scope="module")
def mediapipe():
    """It reports its use to its makers, so it runs only with no network."""
    offline = ["unshare", "--net", "--map-root-user"]
    if (
        not MEDIAPIPE.exists()
        or subprocess.run(" ".join([*offline, "true"]), shell=True).returncode
    ):
        pytest.skip("It needs `bootstrap.py check` to install MediaPipe, and Linux's unshare.")

    def run(program, *arguments):
        command = [*offline, MEDIAPIPE, "-c", program, *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def colour_cnn():
    """Its logits are the mean blue, green and red, through a hard swish."""
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Rescaling(1 / 64),
            layers.Conv2D(3, 1, activation="hard_swish"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(3),
        ]
    )
    model.set_weights([np.eye(3)[None, None], np.zeros(3), np.eye(3)[::-1], np.zeros(3)])
    return vac.Classifier(model, class_names=NAMES)


def test_mediapipe_names_the_classes(mediapipe, pictures, tmp_path):
    model = colour_cnn()
    files = [vac.export(model, tmp_path / "float.tflite")]
    for form in ("int8", "integer"):
        file = tmp_path / f"{form}.tflite"
        files.append(vac.export(model, file, quantize=form, data=pictures(60)))
    options = {"data": pictures(120), "held_out": True, "max_risk": 20}
    files.append(vac.export(model, tmp_path / "careful.tflite", **options))
    images, labels = pictures(6, seed=1)
    np.save(tmp_path / "images.npy", images)

    answers = json.loads(mediapipe(CLASSIFY, tmp_path / "images.npy", *files).splitlines()[-1])
    expected = np.max(keras.ops.softmax(model.model(images)), axis=1)
    for tops in answers:
        assert [name for name, _ in tops] == [NAMES[label] for label in labels]
    for tops in answers[:3]:
        np.testing.assert_allclose([score for _, score in tops], expected, atol=0.02)


def test_metadata_in_mediapipes_own_schema_are_read_and_kept(mediapipe, photos, tmp_path):
    model = keras.Sequential([keras.Input((16, 16, 3), 1), layers.GlobalAveragePooling2D()])
    model.add(layers.Dense(3, "softmax"))
    model.set_weights([np.eye(3)[::-1], np.zeros(3)])
    old = tmp_path / "old.tflite"
    model.export(old, format="litert", verbose=False)
    mediapipe(ADD_METADATA, old)
    file = photos(tmp_path / "photos", count=1) / "blue/0-0.png"
    pixels = keras.utils.img_to_array(keras.utils.load_img(file))[None]
    np.save(tmp_path / "images.npy", pixels.astype(np.uint8))

    new = vac.export(colour_cnn(), tmp_path / "new.tflite", like=old)
    (of_old,), (of_new,) = json.loads(mediapipe(CLASSIFY, tmp_path / "images.npy", old, new))
    (ours,) = vac.predict(old, file)
    assert (ours.class_name, ours.probability) == ("blue", pytest.approx(of_old[1], abs=1e-4))
    expected = np.max(keras.ops.softmax(colour_cnn().model(pixels)))
    assert of_new == ["0 blue", pytest.approx(expected, abs=1e-4)]


def test_a_mean_for_each_channel_is_read(tmp_path):
    """MediaPipe cannot take such a file, and ML Kit can."""
    model = keras.Sequential([keras.Input((16, 16, 3), 1), layers.GlobalAveragePooling2D()])
    model.export(tmp_path / "bare.tflite", format="litert", verbose=False)
    content = litert_graphs.parse_model((tmp_path / "bare.tflite").read_bytes())
    standardisation = Standardisation((120, 110, 100), (60, 50, 40))
    metadata = litert_metadata.metadata_for("x", 3, standardisation, {"y": False})
    litert_graphs.add_metadata(content, litert_metadata.METADATA_NAME, metadata)
    (tmp_path / "m.tflite").write_bytes(litert_graphs.serialise_model(content))
    opened = open_model(tmp_path / "m.tflite")
    scores = opened.model(opened.prepare(np.full((1, 16, 16, 3), 200, np.float32)))
    np.testing.assert_allclose(scores, [[80 / 60, 90 / 50, 100 / 40]], rtol=1e-5)


def operations_of(interpreter):
    return [operation["op_name"] for operation in interpreter._get_ops_details()]


def test_xnnpack_takes_an_int8_file_in_one_piece(pictures, tmp_path):
    file = vac.export(colour_cnn(), tmp_path / "m.tflite", quantize="int8", data=pictures(60))
    interpreter = Interpreter(str(file))
    interpreter.allocate_tensors()
    assert "HARD_SWISH" in operations_of(interpreter)
    assert operations_of(interpreter).count("DELEGATE") == 1


def test_an_integer_file_has_no_float_and_one_picture(pictures, tmp_path):
    file = vac.export(colour_cnn(), tmp_path / "m.tflite", quantize="integer", data=pictures(60))
    tensors = Interpreter(str(file)).get_tensor_details()
    assert {tensor["dtype"] for tensor in tensors} <= {np.uint8, np.int8, np.int32}
    assert all((tensor["shape_signature"] >= 0).all() for tensor in tensors)
    result = vac.evaluate({"m": file}, pictures(30, seed=1), "clean").to_dict()
    assert result["models"]["m"]["clean"]["error"] == 0


@pytest.mark.parametrize(("name", "form"), [("m.tflite", "dynamic"), ("m.onnx", "int8")])
def test_other_forms_of_int8(name, form, pictures, tmp_path):
    keras.utils.set_random_seed(0)
    stages = [layers.Rescaling(1 / 255), layers.Conv2D(32, 3), layers.BatchNormalization()]
    stages += [layers.ReLU(), layers.Conv2D(128, 3), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((16, 16, 3)), *stages, layers.Dense(3)])
    data = pictures(60) if form == "int8" else None
    file = vac.export(model, tmp_path / name, quantize=form, data=data)
    assert file.stat().st_size < 0.4 * 4 * model.count_params()
    images = pictures(6, seed=1)[0].astype(np.float32)
    np.testing.assert_allclose(open_model(file).model(images), model(images), atol=0.02)


def our_vit():
    return vac.models.build("quick_vit", 32, 3, patch_norm="dual")


def our_swin():
    block = SwinBlock(heads=2, mlp_width=8, window_size=4, shifted=True)
    stages = [layers.Rescaling(1 / 255), layers.Conv2D(4, 4, 4), block, PatchMerging()]
    return keras.Sequential([keras.Input((32, 32, 3)), *stages, layers.Flatten(), layers.Dense(3)])


def stock_vit():
    inputs = keras.Input((32, 32, 3))
    x = layers.Reshape((16, 8))(layers.Conv2D(8, 8, 8)(layers.Rescaling(1 / 255)(inputs)))
    normed = layers.LayerNormalization()(x)
    x = x + layers.MultiHeadAttention(2, 4)(normed, normed)
    x = layers.Dense(8, "gelu")(layers.LayerNormalization()(x))
    return keras.Model(inputs, layers.Dense(3)(layers.GlobalAveragePooling1D()(x)))


@pytest.mark.parametrize("make", [our_vit, our_swin, stock_vit])
def test_a_transformer_has_four_axes_in_litert_and_fuses_in_onnx_runtime(make, tmp_path):
    network = make()
    # As after training, no norm is left with just ones and zeros.
    network.set_weights([weight + 0.01 for weight in network.get_weights()])
    model = vac.Classifier(network, (0, 255))
    tensors = Interpreter(str(vac.export(model, tmp_path / "m.tflite"))).get_tensor_details()
    assert max(len(tensor["shape"]) for tensor in tensors) == 4

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    onnxruntime.InferenceSession(vac.export(model, tmp_path / "m.onnx"), options)
    kinds = {node.op_type for node in onnx.load(tmp_path / "fused.onnx").graph.node}
    assert kinds.isdisjoint({"Erf", "Sqrt", "Pow"})
    assert any("LayerNormalization" in kind for kind in kinds)
    assert any("Gelu" in kind for kind in kinds)

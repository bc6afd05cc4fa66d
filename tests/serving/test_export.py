import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps
from scipy.special import softmax

import keras_vac as vac

ONLY_TENSORFLOW = """
import json, sys
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

folder, *files = sys.argv[1:]
batch = [open(file, "rb").read() for file in files]
eager = tf.saved_model.load(folder).signatures["serving_default"](image_bytes=tf.constant(batch))
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder).signature_def["serving_default"]
    outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
    served = session.run(outputs, {signature.inputs["image_bytes"].name: batch})
graph = SavedModel.FromString(open(folder + "/saved_model.pb", "rb").read()).meta_graphs[0].graph_def
print(json.dumps({
    "eager": eager["logits"].numpy().tolist(),
    "session": served["logits"].tolist(),
    "probabilities": served["probabilities"].tolist(),
    "names": [name.decode() for name in served["class_name"]],
    "ops": sorted({node.op for function in graph.library.function for node in function.node_def}),
    "ours": [name for name in sys.modules if name.startswith("keras_vac")],
}))
"""


def served(folder, images):
    answer = tf.saved_model.load(str(folder)).signatures["serve_images"](
        images=tf.constant(images, tf.float32)
    )
    return {name: tensor.numpy() for name, tensor in answer.items()}


def test_a_runs_export_needs_only_tensorflow_and_loads_as_serving_loads_it(
    trained_run, pictures, tmp_path
):
    images, _ = pictures(3, size=(40, 70))
    files = [tmp_path / name for name in ("a.jpg", "b.png", "c.bmp")]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file)
    arguments = [sys.executable, "-c", ONLY_TENSORFLOW, trained_run / "saved_model/1", *files]
    answer = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    model = vac.load_model(trained_run)
    expected = model(
        np.stack([ImageOps.fit(Image.open(file), (16, 16), Image.BILINEAR) for file in files])
    )
    np.testing.assert_allclose(answer["session"], expected, atol=0.03)
    np.testing.assert_allclose(answer["eager"], answer["session"], atol=1e-4)
    np.testing.assert_allclose(
        answer["probabilities"], softmax(answer["session"], axis=1), atol=1e-6
    )
    assert answer["names"] == ["blue", "green", "red"]
    assert "Conv2D" in answer["ops"] and not [op for op in answer["ops"] if "PyFunc" in op]
    assert not answer["ours"]
    stored = sum(file.stat().st_size for file in (trained_run / "saved_model/1").rglob("*"))
    assert stored < 2 * 4 * model.count_params()  # The weights once, and no optimizer.


def test_a_classifiers_handling_goes_into_the_graph(colour_model, pictures, tmp_path):
    images, _ = pictures(6)
    model, caffe = colour_model(activation="softmax"), keras.applications.resnet50.preprocess_input
    vac.export(vac.Classifier(model, (0, 100), caffe, class_names=["a", "c", "é"]), tmp_path)
    answer, expected = served(tmp_path / "1", images), model(caffe(images * (100 / 255))).numpy()
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-5)
    assert [name.decode() for name in answer["class_name"]] == [
        ["a", "c", "é"][best] for best in expected.argmax(1)
    ]


@pytest.mark.parametrize("activation", ["sigmoid", None])
def test_one_unit_becomes_two_classes(activation, pictures, tmp_path):
    images, _ = pictures(6)
    head = keras.layers.Dense(1, activation, kernel_initializer=keras.initializers.Constant(0.001))
    model = keras.Sequential(
        [keras.Input((16, 16, 3)), keras.layers.GlobalAveragePooling2D(), head]
    )
    vac.export(vac.Classifier(model, (0, 255)), tmp_path)
    positive = 1 / (1 + np.exp(-0.001 * images.mean((1, 2)).sum(1)))
    np.testing.assert_allclose(
        served(tmp_path / "1", images)["probabilities"].T, [1 - positive, positive], atol=1e-5
    )


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "bfloat16"])
def test_the_export_is_float32_whatever_the_training_was(policy, pictures, tmp_path):
    def build():
        return vac.models.build("quick_vit", image_size=16, num_classes=3, patch_norm="pre")

    exact, (images, _) = build(), pictures(4)
    keras.config.set_dtype_policy(policy)
    try:
        model = build()
        vac.export(model, tmp_path)
    finally:
        keras.config.set_dtype_policy("float32")
    exact.set_weights(model.get_weights())
    np.testing.assert_allclose(served(tmp_path / "1", images)["logits"], exact(images), atol=1e-5)
    assert model.get_layer("block0").dtype_policy.name == policy


def test_versions_and_overwriting(colour_model, pictures, tmp_path, command, refusal):
    colour_model(gain=-1).save(tmp_path / "wrong.keras")
    colour_model().save(tmp_path / "right.keras")
    output = f"--output={tmp_path / 'served'}"
    assert command("export", tmp_path / "wrong.keras", output)[0] == 0
    assert "--overwrite" in refusal("export", tmp_path / "right.keras", output)
    assert command("export", tmp_path / "right.keras", output, "--version=2")[0] == 0
    scored = vac.evaluate(
        {"newest": tmp_path / "served", "first": tmp_path / "served/1"}, pictures(9), ["clean"]
    )
    assert [model["clean"]["error"] for model in scored.to_dict()["models"].values()] == [0, 100]


def test_what_a_server_cannot_run_is_refused(colour_model, tmp_path):
    def in_python(images):
        return tf.ensure_shape(tf.numpy_function(np.negative, [images], tf.float32), images.shape)

    for classifier, message in [
        (vac.Classifier(colour_model(), preprocess=in_python), "calls Python"),
        (vac.Classifier(colour_model(), preprocess=np.asarray), "cannot be traced"),
        (vac.Classifier(colour_model(), class_names=["a", "b"]), "3 classes, but 2 class names"),
        (colour_model(size=(None, None)), "does not state its input size"),
    ]:
        with pytest.raises(vac.InputError, match=message):
            vac.export(classifier, tmp_path / "out")
    assert not (tmp_path / "out").exists()

import json
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from PIL import Image, ImageOps
from scipy import special

import keras_vac as vac

ONLY_TENSORFLOW = """
import json, sys
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

folder, *files = sys.argv[1:]
batch = [Path(file).read_bytes() for file in files]
eager = tf.saved_model.load(folder).signatures["serving_default"](image_bytes=tf.constant(batch))

with tf.compat.v1.Session(graph=tf.Graph()) as session:
    meta_graph = tf.compat.v1.saved_model.loader.load(session, ["serve"], folder)
    signature = meta_graph.signature_def["serving_default"]
    outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
    served = session.run(outputs, {signature.inputs["image_bytes"].name: batch})

saved = SavedModel.FromString(Path(folder, "saved_model.pb").read_bytes())
operations = set()
for function in saved.meta_graphs[0].graph_def.library.function:
    operations.update(node.op for node in function.node_def)

print(json.dumps({
    "eager": eager["logits"].numpy().tolist(),
    "session": served["logits"].tolist(),
    "probabilities": served["probabilities"].tolist(),
    "names": [name.decode() for name in served["class_name"]],
    "operations": sorted(operations),
    "our_modules": [name for name in sys.modules if name.startswith("keras_vac")],
}))
"""


def served(folder, images):
    loaded = tf.saved_model.load(str(folder))
    outputs = loaded.signatures["serve_images"](images=tf.constant(images, tf.float32))
    return {name: tensor.numpy() for name, tensor in outputs.items()}


@pytest.mark.slow
def test_a_runs_export_needs_only_tensorflow_and_loads_as_serving_loads_it(
    trained_run, pictures, tmp_path
):
    images, _ = pictures(3, size=(40, 70))
    files = [tmp_path / name for name in ("a.jpg", "b.png", "c.bmp")]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file)
    export = trained_run / "saved_model/1"
    arguments = [sys.executable, "-c", ONLY_TENSORFLOW, export, *files]
    answer = json.loads(subprocess.run(arguments, capture_output=True, check=True).stdout)

    model = vac.load_model(trained_run)
    cropped = [ImageOps.fit(Image.open(file), (16, 16), Image.BILINEAR) for file in files]
    np.testing.assert_allclose(answer["session"], model(np.stack(cropped)), atol=0.03)
    np.testing.assert_allclose(answer["eager"], answer["session"], atol=1e-4)
    probabilities = special.softmax(answer["session"], axis=1)
    np.testing.assert_allclose(answer["probabilities"], probabilities, atol=1e-6)
    assert answer["names"] == ["blue", "green", "red"]

    assert "Conv2D" in answer["operations"]
    assert not any("PyFunc" in operation for operation in answer["operations"])
    assert not answer["our_modules"]
    stored_bytes = sum(file.stat().st_size for file in export.rglob("*"))
    assert stored_bytes < 2 * 4 * model.count_params()  # The weights once, and no optimizer.


@pytest.mark.slow
def test_a_classifiers_handling_goes_into_the_graph(colour_model, pictures, tmp_path):
    images, _ = pictures(6)
    model = colour_model(activation="softmax")
    caffe = keras.applications.resnet50.preprocess_input
    names = ["a", "c", "é"]
    folder = vac.export(vac.Classifier(model, (0, 100), caffe, class_names=names), tmp_path)

    answer = served(folder, images)
    expected = model(caffe(images * (100 / 255))).numpy()
    np.testing.assert_allclose(answer["probabilities"], expected, atol=1e-5)
    served_names = [name.decode() for name in answer["class_name"]]
    assert served_names == [names[best] for best in expected.argmax(axis=1)]


@pytest.mark.parametrize("activation", ["sigmoid", None])
@pytest.mark.slow
def test_one_unit_becomes_two_classes(activation, pictures, tmp_path):
    images, _ = pictures(6)
    head = layers.Dense(1, activation, kernel_initializer=keras.initializers.Constant(0.001))
    model = keras.Sequential([keras.Input((16, 16, 3)), layers.GlobalAveragePooling2D(), head])
    folder = vac.export(vac.Classifier(model, (0, 255)), tmp_path)

    positive = special.expit(0.001 * images.mean((1, 2)).sum(axis=1))
    probabilities = served(folder, images)["probabilities"]
    np.testing.assert_allclose(probabilities.T, [1 - positive, positive], atol=1e-5)


@pytest.mark.slow
def test_folded_batch_norms_give_the_models_logits(pictures, tmp_path):
    norm = layers.BatchNormalization()
    body = [layers.Conv2D(8, 3), norm, layers.ReLU(), layers.GlobalAveragePooling2D()]
    model = keras.Sequential([keras.Input((8, 8, 3)), *body, layers.Dense(3)])
    gamma, beta, mean, variance = np.random.default_rng(0).uniform(0.01, 2, (4, 8))
    norm.set_weights([0.02 * gamma, beta, -mean, variance])
    folder = vac.export(vac.Classifier(model, (0, 255)), tmp_path)

    assert not tf.saved_model.load(str(folder)).signatures["serve_images"].variables
    images = pictures(4, size=(8, 8))[0].astype(np.float32)
    np.testing.assert_allclose(served(folder, images)["logits"], model(images), atol=1e-4)


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16", "bfloat16"])
@pytest.mark.slow
def test_the_export_is_float32_whatever_the_training_was(policy, pictures, tmp_path):
    def build():
        return vac.models.build("quick_vit", image_size=16, num_classes=3, patch_norm="pre")

    exact = build()
    keras.config.set_dtype_policy(policy)
    try:
        model = build()
        folder = vac.export(model, tmp_path)
    finally:
        keras.config.set_dtype_policy("float32")
    exact.set_weights(model.get_weights())

    images, _ = pictures(4)
    np.testing.assert_allclose(served(folder, images)["logits"], exact(images), atol=1e-5)
    assert model.get_layer("block0").dtype_policy.name == policy


@pytest.mark.slow
def test_versions_and_overwriting(colour_model, pictures, tmp_path, command, refusal):
    colour_model(gain=-1).save(tmp_path / "wrong.keras")
    colour_model().save(tmp_path / "right.keras")
    output = f"--output={tmp_path / 'served'}"
    assert command("export", tmp_path / "wrong.keras", output)[0] == 0
    assert "--overwrite" in refusal("export", tmp_path / "right.keras", output)
    assert command("export", tmp_path / "right.keras", output, "--version=2")[0] == 0

    models = {"newest": tmp_path / "served", "first": tmp_path / "served/1"}
    entries = vac.evaluate(models, pictures(9), ["clean"]).to_dict()["models"]
    assert entries["newest"]["clean"]["error"] == 0
    assert entries["first"]["clean"]["error"] == 100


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

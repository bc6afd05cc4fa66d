"""Our .tflite and .onnx exports, run by the runtimes themselves."""

from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from scipy import special
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import keras_vac as vac
from keras_vac.formats import edge
from keras_vac.formats.description import read_description
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.serving import int8, litert

SHIPPED = Path(__file__).parents[2] / "saved_models"


def logits_of(file, images):
    images = images.astype(np.float32)
    if file.suffix == ".onnx":
        return onnxruntime.InferenceSession(file).run(["logits"], {"images": images})[0]
    return Interpreter(str(file)).get_signature_runner()(images=images)["logits"]


def smooth_pictures(count, seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (count, 5, 5, 3))
    return tf.image.resize(coarse, (32, 32)).numpy().round().astype(np.uint8)


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.slow
def test_a_run_keeps_its_answers_classes_and_training_images(
    suffix, trained_run, npz, tmp_path, command, refusal
):
    file = tmp_path / f"colours{suffix}"
    status, output, _ = command("export", trained_run, f"--output={file}")
    assert status == 0
    for figure in ("100.0%", " MB", " ms"):
        assert figure in output
    data = np.load(npz)
    expected = vac.load_model(trained_run)(data["x_test"])
    np.testing.assert_allclose(logits_of(file, data["x_test"]), expected, atol=1e-4)
    assert "--overwrite" in refusal("export", trained_run, f"--output={file}")

    of_run, of_file = vac.evaluate([trained_run, file], npz, "clean").to_dict()["models"].values()
    assert of_file["input"] == of_run["input"]
    assert of_file["clean"]["classes"] == of_run["clean"]["classes"]
    with pytest.raises(vac.InputError, match="Training used every one"):
        vac.evaluate(file, (data["x_train"], data["y_train"]), "clean")
    with pytest.raises(vac.InputError, match="can only be run"):
        vac.evaluate(file, npz, "fgsm")

    without_list = file.rename(tmp_path / f"alone{suffix}")
    flags = (f"--data={npz}", "--suites=clean", f"--output={tmp_path}/o")
    assert "cannot be left out" in refusal("evaluate", without_list, *flags)
    assert command("evaluate", without_list, *flags, "--score_seen")[0] == 0


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
@pytest.mark.slow
def test_a_foreign_softmax_model_takes_pixels_and_predicts(
    suffix, colour_model, photos, tmp_path, command
):
    network = colour_model(gain=9, activation="softmax")
    model = vac.Classifier(network, (0, 1), class_names=["blue", "green", "rød"])
    file = vac.export(model, tmp_path / f"m{suffix}")
    assert list(tmp_path.iterdir()) == [file]

    red = np.full((1, 16, 16, 3), [255, 0, 0])
    np.testing.assert_allclose(logits_of(file, red), [[0, 0, 9]], atol=1e-3)
    _, output, _ = command("predict", file, photos(tmp_path / "p") / "red")
    assert output.count("rød") == 5


def vit_with_dual_patch_norm():
    keras.utils.set_random_seed(0)
    model = vac.models.build("quick_vit", 32, 10, patch_norm="dual")
    # As after training, no bias is zero.
    random = np.random.default_rng(0)
    weights = [weight + random.normal(0, 0.05, weight.shape) for weight in model.get_weights()]
    model.set_weights(weights)
    return model


@pytest.mark.parametrize(
    "name", ["robust", pytest.param("vit_prelayernorm", marks=pytest.mark.exhaustive), "dual"]
)
@pytest.mark.slow
def test_our_layers_survive_int8_and_onnx_and_a_black_image(name, tmp_path):
    black = np.zeros((1, 32, 32, 3))
    white = np.full((1, 32, 32, 3), 255)
    images = np.concatenate([smooth_pictures(30, seed=1), black, white], dtype=np.float32)
    if name == "dual":
        model = vit_with_dual_patch_norm()
        expected = model(images).numpy()
    else:
        model = SHIPPED / name
        loaded = tf.saved_model.load(model / "1")
        expected = loaded.signatures["serve_images"](tf.constant(images))["logits"].numpy()

    exact = vac.export(model, tmp_path / "m.onnx")
    np.testing.assert_allclose(logits_of(exact, images), expected, atol=2e-3)

    data = (smooth_pictures(60, seed=0), np.arange(60) % 2)
    small = vac.export(model, tmp_path / "m.tflite", quantize="int8", data=data)
    gaps = special.softmax(logits_of(small, images), axis=1) - special.softmax(expected, axis=1)
    moved = np.abs(gaps).sum(axis=1) / 2
    assert moved.mean() < 0.04
    assert moved.max() < 0.2
    assert small.stat().st_size < 0.45 * exact.stat().st_size


@pytest.mark.slow
def test_float16_halves_the_file(tmp_path):
    whole = vac.export(SHIPPED / "vac", tmp_path / "whole.tflite")
    half = vac.export(SHIPPED / "vac", tmp_path / "half.tflite", quantize="float16")
    assert half.stat().st_size < 0.55 * whole.stat().st_size
    images = smooth_pictures(4, seed=0)
    np.testing.assert_allclose(logits_of(whole, images), logits_of(half, images), atol=0.05)


@pytest.mark.slow
def test_int8_is_calibrated_on_training_images_alone(
    trained_run, colour_model, tmp_path, monkeypatch
):
    calibrations = []

    class WatchedQuantiser(int8.Quantiser):
        def __init__(self, traced, images):
            calibrations.append(images)
            super().__init__(traced, images)

    monkeypatch.setattr(litert, "Quantiser", WatchedQuantiser)
    black = np.zeros((6, 16, 16, 3), np.uint8)
    white = np.full((6, 16, 16, 3), 255, np.uint8)
    labels = np.arange(6) % 3
    data = tmp_path / "data.npz"
    np.savez(data, x_train=black, y_train=labels, x_test=white, y_test=labels)
    vac.export(colour_model(), tmp_path / "a.tflite", quantize="int8", data=data)
    vac.export(trained_run, tmp_path / "b.tflite", quantize="int8")  # A run knows its data.

    of_model, of_run = calibrations
    assert np.median(of_model) < 100
    is_white = (of_model == 255).all(axis=(1, 2, 3))
    assert not is_white.any()
    assert len(of_run) == 48


@pytest.mark.parametrize(
    ("output", "flag", "message"),
    [
        ("m.tflite", "--quantize=int8", "Give them as --data"),
        ("m.tflite", "--quantize=int4", "Choose from: int8, dynamic"),
        ("m.onnx", "--quantize=dynamic", "is for LiteRT"),
        ("m.h5", "--overwrite", "name it as --like"),
        ("m", "--quantize=float16", "is for LiteRT"),
        ("m.onnx", "--version=2", "is for a SavedModel"),
        ("theirs.tflite", "--overwrite", "did not write it"),
    ],
)
def test_refusals(output, flag, message, colour_model, tmp_path, refusal):
    colour_model().save(tmp_path / "m.keras")
    (tmp_path / "theirs.tflite").write_bytes(b"theirs")
    assert message in refusal("export", tmp_path / "m.keras", f"--output={tmp_path / output}", flag)
    assert {file.name for file in tmp_path.iterdir()} == {"m.keras", "theirs.tflite"}
    assert (tmp_path / "theirs.tflite").read_bytes() == b"theirs"


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_an_operation_that_the_runtime_lacks_is_named(suffix, tmp_path):
    def model(images):
        return tf.math.bessel_i0e(tf.reduce_mean(images, (1, 2)) + 1)

    with pytest.raises(vac.InputError, match="BesselI0e"):
        vac.export(vac.Classifier(model, image_size=8), tmp_path / f"m{suffix}")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("suffix", "extra"), [(".tflite", "litert"), (".onnx", "onnx")])
def test_a_missing_extra_gets_its_line(suffix, extra, trained_run, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(edge, "find_spec", lambda name: None)
    message = refusal("export", trained_run, f"--output={tmp_path}/m{suffix}")
    assert f'pip install "keras-vac[{extra}]"' in message


def warm_up_requests(file):
    """The inputs of each, by the name of its signature."""
    requests = {}
    for record in tf.data.TFRecordDataset(file):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {}
        for name, proto in request.inputs.items():
            inputs[name] = tf.io.parse_tensor(proto.SerializeToString(), proto.dtype)
        requests[request.model_spec.signature_name] = inputs
    return requests


@pytest.mark.slow
def test_the_warm_up_requests_run_and_only_ours_are_replaced(colour_model, tmp_path):
    vac.export(colour_model(), tmp_path)
    folder = vac.export(colour_model(size=(40, 48)), tmp_path, overwrite=True)
    file = folder / "assets.extra/tf_serving_warmup_requests"
    signatures = tf.saved_model.load(folder).signatures
    requests = warm_up_requests(file)
    assert set(requests) == set(signatures)
    assert requests["serve_images"]["images"].shape == (1, 40, 48, 3)
    for name, inputs in requests.items():
        assert signatures[name](**inputs)["logits"].shape == (1, 3)

    file.write_bytes(b"mine")
    vac.export(colour_model(), tmp_path, overwrite=True)
    assert file.read_bytes() == b"mine"
    assert read_description(folder / DESCRIPTION)["input"]["size"] == [16, 16]

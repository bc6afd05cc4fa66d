"""Our .tflite and .onnx exports, run by the runtimes themselves."""

import json
from pathlib import Path

import keras
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import keras_vac as vac
from keras_vac.formats import edge
from keras_vac.serving import litert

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
def test_a_run_keeps_its_answers_classes_and_training_images(
    suffix, trained_run, npz, tmp_path, command, refusal
):
    file, images = tmp_path / f"colours{suffix}", np.load(npz)["x_test"]
    status, output, _ = command("export", trained_run, f"--output={file}")
    assert status == 0 and "100.0%" in output and " MB" in output and " ms" in output
    np.testing.assert_allclose(
        logits_of(file, images), vac.load_model(trained_run)(images), atol=1e-4
    )
    assert "--overwrite" in refusal("export", trained_run, f"--output={file}")

    first, second = vac.evaluate([trained_run, file], npz, "clean").to_dict()["models"].values()
    assert (
        first["input"] == second["input"]
        and first["clean"]["classes"] == second["clean"]["classes"]
    )
    learnt = np.load(npz)["x_train"], np.load(npz)["y_train"]
    with pytest.raises(vac.InputError, match="Training used every one"):
        vac.evaluate(file, learnt, "clean")
    with pytest.raises(vac.InputError, match="can only be run"):
        vac.evaluate(file, npz, "fgsm")
    alone = file.rename(tmp_path / f"alone{suffix}")
    flags = f"--data={npz}", "--suites=clean", f"--output={tmp_path}/o"
    assert "cannot be left out" in refusal("evaluate", alone, *flags)
    assert command("evaluate", alone, *flags, "--score_seen")[0] == 0


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_a_foreign_softmax_model_takes_pixels_and_predicts(
    suffix, colour_model, photos, tmp_path, command
):
    model = vac.Classifier(
        colour_model(gain=9, activation="softmax"), (0, 1), class_names=["blue", "green", "rød"]
    )
    file = vac.export(model, tmp_path / f"m{suffix}")
    assert list(tmp_path.iterdir()) == [file]
    logits = logits_of(file, np.full((1, 16, 16, 3), [255, 0, 0]))
    np.testing.assert_allclose(logits[0], [0, 0, 9], atol=1e-3)
    assert command("predict", file, photos(tmp_path / "p") / "red")[1].count("rød") == 5


@pytest.mark.parametrize("name", ["robust", "vit_prelayernorm", "dual"])
def test_our_layers_survive_int8_and_onnx_and_a_black_image(name, tmp_path):
    keras.utils.set_random_seed(0)
    model = (
        vac.models.build("quick_vit", 32, 10, patch_norm="dual")
        if name == "dual"
        else SHIPPED / name
    )
    images = np.concatenate(
        [smooth_pictures(30, 1), np.zeros((1, 32, 32, 3)), np.full((1, 32, 32, 3), 255)]
    )
    if name == "dual":
        random = np.random.default_rng(0)  # As after training, no bias is zero.
        model.set_weights(
            [weight + random.normal(0, 0.05, weight.shape) for weight in model.get_weights()]
        )
        expected = model(images).numpy()
    else:
        expected = tf.saved_model.load(model / "1").signatures["serve_images"](
            tf.cast(images, "float32")
        )["logits"]
    np.testing.assert_allclose(
        logits_of(vac.export(model, tmp_path / "m.onnx"), images), expected, atol=2e-3
    )
    small = vac.export(
        model,
        tmp_path / "m.tflite",
        quantize="int8",
        data=(smooth_pictures(60, 0), np.arange(60) % 2),
    )
    moved = (
        np.abs(tf.nn.softmax(logits_of(small, images)) - tf.nn.softmax(expected)).sum(axis=1) / 2
    )
    assert moved.mean() < 0.04 and moved.max() < 0.2
    assert small.stat().st_size < 0.45 * (tmp_path / "m.onnx").stat().st_size


def test_float16_halves_the_file(tmp_path):
    whole, half = (
        vac.export(SHIPPED / "vac", tmp_path / f"{q}.tflite", quantize=q) for q in (None, "float16")
    )
    assert half.stat().st_size < 0.55 * whole.stat().st_size
    np.testing.assert_allclose(
        *(logits_of(file, smooth_pictures(4, 0)) for file in (whole, half)), atol=0.05
    )


def test_int8_is_calibrated_on_training_images_alone(
    trained_run, colour_model, tmp_path, monkeypatch
):
    path, shown, original = tmp_path / "data.npz", [], litert.Int8
    dark, light = np.zeros((6, 16, 16, 3), np.uint8), np.full((6, 16, 16, 3), 255, np.uint8)
    np.savez(path, x_train=dark, y_train=np.arange(6) % 3, x_test=light, y_test=np.arange(6) % 3)
    monkeypatch.setattr(
        litert, "Int8", lambda traced, images: shown.append(images) or original(traced, images)
    )
    vac.export(colour_model(), tmp_path / "a.tflite", quantize="int8", data=path)
    assert np.median(shown[0]) < 100 and not (shown[0] == 255).all(axis=(1, 2, 3)).any()
    vac.export(trained_run, tmp_path / "b.tflite", quantize="int8")  # A run knows its data.
    assert len(shown[1]) == 48


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("m.tflite --quantize=int8", "Give them as --data"),
        ("m.tflite --quantize=int4", "int8"),
        ("m.onnx --quantize=int8", "is for LiteRT"),
        ("m --quantize=float16", "is for LiteRT"),
        ("m.onnx --version=2", "is for a SavedModel"),
        ("theirs.tflite --overwrite", "did not write it"),
    ],
)
def test_refusals(flags, message, colour_model, tmp_path, refusal):
    colour_model().save(tmp_path / "m.keras")
    (tmp_path / "theirs.tflite").write_bytes(b"theirs")
    output, flag = flags.split()
    assert message in refusal("export", tmp_path / "m.keras", f"--output={tmp_path / output}", flag)
    assert {file.name for file in tmp_path.iterdir()} == {"m.keras", "theirs.tflite"}


@pytest.mark.parametrize("suffix", [".tflite", ".onnx"])
def test_an_operation_that_the_runtime_lacks_is_named(suffix, tmp_path):
    model = vac.Classifier(
        lambda images: tf.math.bessel_i0e(tf.reduce_mean(images, (1, 2)) + 1), image_size=8
    )
    with pytest.raises(vac.InputError, match="BesselI0e"):
        vac.export(model, tmp_path / f"m{suffix}")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_gets_its_line(trained_run, tmp_path, refusal, monkeypatch):
    monkeypatch.setattr(edge, "find_spec", lambda name: None)
    assert 'pip install "keras-vac[litert]"' in refusal(
        "export", trained_run, f"--output={tmp_path}/m.tflite"
    )
    assert 'pip install "keras-vac[onnx]"' in refusal(
        "export", trained_run, f"--output={tmp_path}/m.onnx"
    )


def test_the_warm_up_requests_run_and_only_ours_are_replaced(colour_model, tmp_path):
    folder = vac.export(colour_model(), tmp_path)
    folder = vac.export(colour_model(size=(40, 48)), tmp_path, overwrite=True)
    file, signatures = (
        folder / "assets.extra/tf_serving_warmup_requests",
        tf.saved_model.load(folder).signatures,
    )
    requests = [
        PredictionLog.FromString(record.numpy()).predict_log.request
        for record in tf.data.TFRecordDataset(file)
    ]
    assert {request.model_spec.signature_name for request in requests} == set(signatures)
    for request in requests:
        inputs = {
            name: tf.io.parse_tensor(one.SerializeToString(), one.dtype)
            for name, one in request.inputs.items()
        }
        assert signatures[request.model_spec.signature_name](**inputs)["logits"].shape == (1, 3)
    file.write_bytes(b"mine")
    vac.export(colour_model(), tmp_path, overwrite=True)
    assert (
        file.read_bytes() == b"mine"
        and json.loads((file.parent / "keras_vac.json").read_text())["format"] == 1
    )

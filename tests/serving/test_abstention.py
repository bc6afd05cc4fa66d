import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import keras_vac as vac


def scenes(count, seed):
    """A ramp under a tint, whose strongest channel is the class unless the tint is faint."""
    random = np.random.default_rng(seed)
    tints = random.normal(0, 14, (count, 3))
    labels = (tints + random.gumbel(0, 2.5, tints.shape)).argmax(axis=1)
    ramps = np.linspace(70, 180, 16)[:, None, None] + random.normal(0, 3, (count, 16, 16, 1))
    return (ramps + tints[:, None, None, ::-1]).astype(np.uint8), labels


def outputs_of(path, images):
    if path.suffix == ".onnx":
        import onnxruntime

        logits, abstain = onnxruntime.InferenceSession(path).run(
            ["logits", "abstain"], {"images": images}
        )
        return {"logits": logits, "abstain": abstain}
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(str(path)).get_signature_runner()(images=images)
    served = tf.saved_model.load(str(path)).signatures["serve_images"](images=tf.constant(images))
    return {name: value.numpy() for name, value in served.items()}


@pytest.mark.parametrize(
    ("name", "quantize"), [("m", None), ("m.onnx", None), ("m.tflite", None), ("m.tflite", "int8")]
)
def test_every_format_keeps_its_bound_and_declines_empty_pictures(
    name, quantize, colour_model, tmp_path
):
    validation = scenes(1200, 0)
    validation[0][:16] = np.arange(16)[:, None, None, None]  # Frames that a camera dropped.
    options = {"data": validation, "held_out": True, "max_risk": 5, "quantize": quantize}
    path = vac.export(colour_model(gain=0.02), tmp_path / name, **options)
    images, labels = scenes(2000, 1)
    outputs = outputs_of(path, images.astype(np.float32))
    wrong, answered = outputs["logits"].argmax(axis=1) != labels, ~outputs["abstain"]
    assert (
        outputs["abstain"].dtype == bool
        and wrong[answered].mean() < 0.05 < wrong.mean()
        and answered.mean() > 0.5
    )

    entry = vac.evaluate({"m": path}, (images, labels), ["clean"]).to_dict()["models"]["m"]
    assert entry["clean"]["calibration"]["ece"] < 4
    assert entry["risk"]["answered"]["clean"]["share"] == pytest.approx(
        100 * answered.mean(), abs=0.1
    )
    assert entry["risk"]["answered"]["clean"]["error"] == pytest.approx(
        100 * wrong[answered].mean(), abs=0.1
    )
    noise = np.random.default_rng(0).uniform(0, 1, (20, 16, 16, 3)) * [255, 200, 100]
    blanks = (
        np.ones((3, 16, 16, 3)) * np.array([[0, 0, 0], [255, 255, 255], [255, 0, 0]])[:, None, None]
    )
    assert outputs_of(path, np.concatenate([noise, blanks], dtype=np.float32))["abstain"].all()


def test_from_a_folder_to_predict_and_the_report(
    colour_model, command, refusal, trained_run, npz, tmp_path
):
    for split, count in {"train": 3, "val": 360, "test": 30}.items():
        for number, (image, label) in enumerate(zip(*scenes(count, count), strict=True)):
            (folder := tmp_path / "photos" / split / "abc"[number if count == 3 else label]).mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(image).save(folder / f"{number}.png")
    colour_model().save(model := tmp_path / "m.keras")
    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.png")
    data, output = f"--data={tmp_path / 'photos'}", f"--output={tmp_path / 'm'}"
    assert "360 validation images are too few" in refusal(
        "export", model, data, output, "--max_risk=1"
    )
    assert (
        "at most 10% of its answers" in command("export", model, data, output, "--max_risk=10")[1]
    )
    head, row = command("predict", tmp_path / "m", tmp_path / "red.png")[1].splitlines()
    assert head.endswith(",abstain") and row.endswith(",True")

    results = vac.evaluate(
        tmp_path / "m",
        tmp_path / "photos",
        ["corruptions"],
        cells=15,
        field={"f": tmp_path / "photos/test"},
    )
    results.save(tmp_path / "out")
    entry = results.to_dict()["models"]["m"]
    answered = entry["risk"]["answered"]
    assert (
        answered["severity 5"]["share"] < answered["clean"]["share"]
        and entry["field"]["f"]["answered"] == answered["clean"]
    )
    assert "Plot: On corrupted images" in (
        tmp_path / "out/report.html"
    ).read_text() and "severity 5" in str(results)
    assert command("report", tmp_path / "out")[0] == 0
    with pytest.raises(vac.InputError, match="every one of these"):
        vac.evaluate(tmp_path / "m", tmp_path / "photos/val", ["clean"])


def test_folded_batch_norms_give_the_models_logits(tmp_path):
    layers = [keras.layers.Conv2D(8, 3), keras.layers.BatchNormalization(), keras.layers.ReLU()]
    model = keras.Sequential(
        [
            keras.Input((8, 8, 3)),
            *layers,
            keras.layers.GlobalAveragePooling2D(),
            keras.layers.Dense(3),
        ]
    )
    layers[1].set_weights(
        np.random.default_rng(0).uniform(0.01, 2, (4, 8)) * [[0.02], [1], [-1], [1]]
    )
    images, path = (
        scenes(4, 0)[0][:, :8, :8].astype(np.float32),
        vac.export(vac.Classifier(model, (0, 255)), tmp_path),
    )
    assert not tf.saved_model.load(str(path)).signatures["serve_images"].variables
    np.testing.assert_allclose(outputs_of(path, images)["logits"], model(images), atol=1e-4)

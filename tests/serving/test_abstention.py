import numpy as np
import onnxruntime
import pytest
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

import keras_vac as vac

pytestmark = pytest.mark.slow


def scenes(count, seed):
    """A ramp under a tint, whose strongest channel is the class unless the tint is faint."""
    random = np.random.default_rng(seed)
    tints = random.normal(0, 14, (count, 3))
    labels = (tints + random.gumbel(0, 2.5, tints.shape)).argmax(axis=1)
    ramps = np.linspace(70, 180, 16)[:, None, None] + random.normal(0, 3, (count, 16, 16, 1))
    return (ramps + tints[:, None, None, ::-1]).astype(np.uint8), labels


def empty_pictures():
    """Tinted noise, and flat black, white and red."""
    noise = np.random.default_rng(0).uniform(0, 1, (20, 16, 16, 3)) * [255, 200, 100]
    colours = [(0, 0, 0), (255, 255, 255), (255, 0, 0)]
    blanks = [np.full((16, 16, 3), colour) for colour in colours]
    return np.concatenate([noise, blanks])


def outputs_of(path, images):
    images = images.astype(np.float32)
    if path.suffix == ".onnx":
        session = onnxruntime.InferenceSession(path)
        logits, abstain = session.run(["logits", "abstain"], {"images": images})
        return {"logits": logits, "abstain": abstain}
    if path.suffix == ".tflite":
        outputs = Interpreter(str(path)).get_signature_runner()(images=images)
        return outputs | {"abstain": outputs["abstain"][:, 0] == 1}
    loaded = tf.saved_model.load(str(path))
    outputs = loaded.signatures["serve_images"](images=tf.constant(images))
    return {name: value.numpy() for name, value in outputs.items()}


@pytest.mark.parametrize(
    ("name", "quantize"), [("m", None), ("m.onnx", None), ("m.tflite", None), ("m.tflite", "int8")]
)
def test_every_format_keeps_its_bound_and_declines_empty_pictures(
    name, quantize, colour_model, tmp_path
):
    validation_images, validation_labels = scenes(1200, seed=0)
    validation_images[:16] = np.arange(16)[:, None, None, None]  # Frames that a camera dropped.
    path = vac.export(
        colour_model(gain=0.02),
        tmp_path / name,
        data=(validation_images, validation_labels),
        held_out=True,
        max_risk=5,
        quantize=quantize,
    )

    images, labels = scenes(2000, seed=1)
    outputs = outputs_of(path, images)
    assert outputs["abstain"].dtype == bool
    wrong = outputs["logits"].argmax(axis=1) != labels
    answered = ~outputs["abstain"]
    assert wrong[answered].mean() < 0.05 < wrong.mean()
    assert answered.mean() > 0.5

    entry = vac.evaluate({"m": path}, (images, labels), ["clean"]).to_dict()["models"]["m"]
    assert entry["clean"]["calibration"]["ece"] < 4
    assert entry["risk"]["max_risk"] == 5
    reported = entry["risk"]["answered"]["clean"]
    assert reported["share"] == pytest.approx(100 * answered.mean(), abs=0.1)
    assert reported["error"] == pytest.approx(100 * wrong[answered].mean(), abs=0.1)

    assert outputs_of(path, empty_pictures())["abstain"].all()


def write_scenes(root):
    for split, count in {"train": 3, "val": 360, "test": 30}.items():
        images, labels = scenes(count, seed=count)
        if split == "train":
            labels = range(3)
        for number, label in enumerate(labels):
            folder = root / split / "abc"[label]
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[number]).save(folder / f"{number}.png")


def test_from_a_folder_to_predict_and_the_report(colour_model, command, refusal, tmp_path):
    photos = tmp_path / "photos"
    write_scenes(photos)
    model = tmp_path / "m.keras"
    colour_model().save(model)
    export = tmp_path / "m"
    arguments = ("export", model, f"--data={photos}", f"--output={export}")
    assert "360 validation images are too few" in refusal(*arguments, "--max_risk=1")
    _, output, _ = command(*arguments, "--max_risk=10")
    assert "at most 10% of its answers" in output

    Image.new("RGB", (40, 30), "red").save(tmp_path / "red.png")
    _, output, _ = command("predict", export, tmp_path / "red.png")
    heading, row = output.splitlines()
    assert heading.endswith(",abstain")
    assert row.endswith(",True")

    results = vac.evaluate(export, photos, ["corruptions"], cells=15, field={"f": photos / "test"})
    entry = results.to_dict()["models"]["m"]
    answered = entry["risk"]["answered"]
    assert answered["severity 5"]["share"] < answered["clean"]["share"]
    assert entry["field"]["f"]["answered"] == answered["clean"]
    assert "severity 5" in str(results)

    results.save(tmp_path / "out")
    assert "Plot: On corrupted images" in (tmp_path / "out/report.html").read_text()
    status, _, _ = command("report", tmp_path / "out")
    assert status == 0
    with pytest.raises(vac.InputError, match="every one of these"):
        vac.evaluate(export, photos / "val", ["clean"])

import io
import json
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from scipy import stats
from scipy.special import softmax

import keras_vac as vac
from keras_vac.corruptions import BENCHMARK
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.evaluation import corrupted
from keras_vac.evaluation.names import by_name
from keras_vac.results.schema import first_fault

BLURS = ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur")


def fragile(images):
    """Which of three pixels is the brightest: any change can upset it."""
    return images[:, [3, 8, 12], [4, 9, 2], 1].astype(np.float32) / 40


def labelled(count, side=16):
    images = np.random.default_rng(0).integers(0, 256, (count, side, side, 3), np.uint8)
    labels = fragile(images).argmax(1)
    labels[::10] = (labels[::10] + 1) % 3
    return images, labels


def wrong(images, labels):
    return fragile(np.asarray(images)).argmax(1) != labels


@pytest.fixture(scope="module")
def scored():
    data = labelled(60)
    results = vac.evaluate({"m": fragile}, data, ["corruptions", *SWEEPS], seed=3, batch_size=7)
    assert first_fault(results.to_dict()) is None
    return data, results.to_dict()["models"]["m"]


def test_clean_figures(scored):
    (images, labels), model = scored
    interval = stats.binomtest(6, 60).proportion_ci(method="wilson")
    assert (model["clean"]["error"], model["clean"]["images"]) == (10, 60)
    assert model["clean"]["interval"] == pytest.approx(
        [100 * interval.low, 100 * interval.high], abs=1e-3
    )
    by_class = [100 * wrong(images, labels)[labels == label].mean() for label in range(3)]
    assert [row["error"] for row in model["clean"]["classes"]] == pytest.approx(by_class)

    confidence = softmax(fragile(images), axis=1).max(1)
    gaps, _ = np.histogram(confidence, 15, (0, 1), weights=confidence - ~wrong(images, labels))
    assert model["clean"]["calibration"]["ece"] == pytest.approx(
        100 * np.abs(gaps).sum() / 60, abs=1e-3
    )


def test_every_cell_is_what_corrupt_gives_for_the_whole_set(scored):
    (images, labels), model = scored
    expected = {}
    for name in BENCHMARK:
        cells = [vac.corrupt(images, name, severity, seed=3) for severity in range(1, 6)]
        expected[name] = [100 * wrong(cell, labels).mean() for cell in cells]
    corruptions = model["corruptions"]
    np.testing.assert_allclose(
        [corruptions["errors"][name] for name in expected], list(expected.values())
    )
    assert corruptions["mce"] == pytest.approx(np.mean(list(expected.values())))
    assert corruptions["non_blur_mce"] == pytest.approx(
        np.mean([expected[n] for n in expected if n not in BLURS])
    )
    assert corruptions["interval"][0] < corruptions["mce"] < corruptions["interval"][1]
    assert corruptions["source"] == "generated"


def test_examples_are_real_mistakes(scored):
    (images, labels), model = scored
    assert model["corruptions"]["examples"]
    for example in model["corruptions"]["examples"]:
        index = example["index"]
        assert not wrong(images, labels)[index]
        cell = vac.corrupt(images, example["corruption"], example["severity"], seed=3)
        assert wrong(cell, labels)[index]


def test_contrast_is_pillows(scored):
    (images, labels), model = scored
    curve = model["contrast"]
    assert (curve["factors"][0], curve["factors"][-1]) == (0.1, 8)
    for factor, error in zip(curve["factors"], curve["errors"], strict=True):
        adjusted = [
            ImageEnhance.Contrast(Image.fromarray(image)).enhance(factor) for image in images
        ]
        assert error == pytest.approx(100 * wrong(adjusted, labels).mean())


@pytest.mark.parametrize(
    "sweep",
    ["translation", "rotation", "brightness", "contrast", "blur", "gamma", "saturation", "hue"],
)
def test_a_sweeps_summary_is_its_mean_away_from_neutral(scored, sweep):
    curve = scored[1][sweep]
    errors = dict(zip(curve["factors"], curve["errors"], strict=True))
    neutral = errors.pop(curve["neutral"])
    assert curve["mean_error"] == pytest.approx(np.mean(list(errors.values())))
    assert curve["rise"] == pytest.approx(curve["mean_error"] - neutral)
    assert neutral == 10 or sweep == "translation"
    assert curve["rise"] != 0


def test_the_batch_size_changes_nothing(scored):
    data, model = scored
    again = vac.evaluate({"m": fragile}, data, ["corruptions"], seed=3).to_dict()["models"]["m"]
    assert again["corruptions"] == model["corruptions"]


def test_models_of_one_size_share_images_that_are_generated_once(monkeypatch):
    generated = []
    seen = {"a": [], "b": []}
    generate = corrupted.corrupt_severities

    def record_and_generate(images, name, **options):
        if len(images) > 1:  # The report's examples are made again, one image at a time.
            generated.append(name)
        return generate(images, name, **options)

    monkeypatch.setattr(corrupted, "corrupt_severities", record_and_generate)

    def spy(name):
        def model(images):
            seen[name].append(images.tobytes())
            scores = fragile(images)
            images *= 0  # As some preprocessing does.
            return scores

        return model

    vac.evaluate({name: spy(name) for name in seen}, labelled(5), ["corruptions"])
    assert sorted(generated) == sorted(BENCHMARK)
    assert seen["a"] == seen["b"]
    assert len(set(seen["a"])) > 70


def test_large_images_are_saved_as_jpeg_after_corruption_as_imagenet_c_was():
    images, labels = labelled(1, side=72)
    seen = set()

    def model(batch):
        seen.add(batch.astype(np.uint8).tobytes())
        return fragile(batch)

    vac.evaluate(model, (images, labels))
    foggy = vac.corrupt(images[0], "fog", 2, table="imagenet")
    file = io.BytesIO()
    Image.fromarray(foggy).save(file, "JPEG", quality=85)
    assert Image.open(file).tobytes() in seen


@pytest.mark.slow
def test_memory_does_not_grow_with_images_or_cells():
    def peak(data):
        tracemalloc.start()
        vac.evaluate(fragile, data, ["corruptions", "contrast"], batch_size=32)
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    images, labels = labelled(640, side=32)
    assert peak((images, labels)) < images.nbytes * 83 / 8


def test_results_print_and_save(tmp_path):
    results = vac.evaluate(
        {"one": fragile, "other": lambda images: -fragile(images)}, labelled(30), ["contrast"]
    )
    results.save(tmp_path / "out")
    assert json.loads((tmp_path / "out/results.json").read_text()) == results.to_dict()
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "results.json",
        "results.csv",
        "mistakes.csv",
        "report.html",
    }
    assert "10.0" in str(results)
    assert "<table" in results._repr_html_()
    assert not results.to_dict()["models"]["one"]["hints"]
    assert "class order" in results.to_dict()["models"]["other"]["hints"][0]


@pytest.mark.slow
def test_a_run_at_chance_is_not_blamed_on_settings_that_it_records(trained_run, pictures):
    images, labels = pictures(30, seed=2)
    results = vac.evaluate(trained_run, (images, (labels + 1) % 3), ["clean"])
    (model,) = results.to_dict()["models"].values()
    (hint,) = model["hints"]
    assert "history.csv" in hint
    assert "value_range" not in hint


def test_paths_are_named_by_what_tells_them_apart():
    paths = ["runs/vac/saved_model", "a/seed0", "b/seed0", "x/net.keras", "runs/vit/model.keras"]
    assert list(by_name(paths)) == ["vac", "a/seed0", "b/seed0", "net", "vit"]
    assert len(by_name(["runs/vac", "runs/vac/model.keras"])) == 2


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (fragile, {"suites": ["corruption"]}, "Did you mean 'corruptions'"),
        (fragile, {"suites": ["ecpe"]}, "needs a Keras model"),
        (fragile, {"limit": 0}, "limit must be"),
        ({}, {}, "No model"),
        ("nowhere", {}, "no model at nowhere"),
        (lambda images: fragile(images)[:, :2], {}, "label 2 is out of range"),
        (lambda images: fragile(images) * np.nan, {}, "NaN"),
        (lambda images: fragile(images).argmax(1), {}, "class numbers"),
        (lambda images: images, {}, r"A classifier returns \(images, classes\)"),
    ],
)
def test_bad_input(models, options, message):
    with pytest.raises(vac.InputError, match=message):
        vac.evaluate(models, labelled(12), **options)

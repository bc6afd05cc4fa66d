"""Corruptions, suites, formats and folders that users bring."""

import csv
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import keras_vac as vac

GUIDE = Path(__file__).parents[2] / "docs/extending.md"


def corner(images):
    """Blue, green or red, by the first pixel."""
    return images[:, 0, 0, ::-1] / 20


def entry(*arguments, **options):
    return vac.evaluate({"m": corner}, *arguments, **options).to_dict()["models"]["m"]


def test_the_guide(pictures, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("keras_vac.formats.opening.MODEL_LOADERS", list(vac.MODEL_LOADERS))
    images, labels = pictures(12)
    images[:, -1, 0] = (255, 0, 0)
    examples = re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)
    names = {"model": corner, "data": (images, labels)}
    exec("\n".join(examples), names)
    assert names["night_errors"][0] == 0 < names["night_errors"][4]
    assert names["mirror_errors"] == pytest.approx([0, 200 / 3])
    (linear,) = names["results"].to_dict()["models"].values()
    assert (linear["kind"], linear["clean"]["error"]) == ("linear", 0)


def test_conditions_are_the_benchmarks_own_cells_and_leave_mce_alone(pictures):
    data = pictures(30)
    shuffled = vac.Corruption("fog2", lambda images, _, random: random.permuted(images, axis=3))
    alone = entry(data, ["corruptions"])["corruptions"]
    both = entry(data, ["corruptions", "fog", "noise", "corruptions/contrast", "spatter", shuffled])
    conditions = {name: block["errors"] for name, block in both["conditions"].items()}
    assert both["corruptions"] == alone
    for name in ("fog", "gaussian_noise", "shot_noise", "impulse_noise", "contrast"):
        assert conditions[name] == alone["errors"][name]
    wrong = corner(vac.corrupt(data[0], "spatter", 5)).argmax(1) != data[1]
    assert conditions["spatter"][4] == pytest.approx(100 * wrong.mean())
    assert 40 < conditions["fog2"][0] < 90
    assert entry(data, shuffled, batch_size=4)["conditions"]["fog2"] == both["conditions"]["fog2"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda images, severity, _: images / 2 if severity == 5 else images,
            "returned float64.*Return uint8",
        ),
        (lambda images, *_: images[0], r"shape \(16, 16, 3\)"),
        (lambda *_: None, "returned NoneType"),
        (lambda images: images, "raised TypeError.*severity, random"),
    ],
)
def test_a_faulty_corruption_is_refused_before_the_long_work(function, message, pictures):
    answered = []

    def model(images):
        answered.append(len(images))
        return corner(images)

    with pytest.raises(vac.InputError, match=message):
        vac.evaluate(model, pictures(300), ["corruptions", vac.Corruption("x", function)])
    assert sum(answered) < 100


def test_a_corruption_cannot_spoil_the_images_of_others(pictures):
    def blacken(images, *_):
        images[:] = 0
        return images

    corruptions = [vac.Corruption("a", blacken), vac.Corruption("b", lambda images, *_: images)]
    conditions = entry(pictures(9), corruptions)["conditions"]
    assert conditions["a"]["mean_error"] > 60
    assert conditions["b"]["mean_error"] == 0


def test_a_suite_may_be_a_dataclass(pictures):
    @dataclass
    class RolledChannels(vac.Suite):
        shifts: list[int]

        def changes(self, size):
            def rolled(chunk):
                return [np.roll(chunk.images, shift, axis=3) for shift in self.shifts]

            return [vac.Change("rolled", self.shifts, rolled)]

    conditions = entry(pictures(9), [RolledChannels([0, 1])])["conditions"]
    assert conditions["rolled"]["errors"] == [0, 100]


@pytest.mark.slow
def test_from_the_command_line(trained_run, npz, photos, tmp_path, command, refusal):
    (tmp_path / "mine.py").write_text(
        "def negative(images, severity, random):\n    return images[..., ::-1]\n"
    )
    photos(tmp_path / "night", seed=4)
    photos(tmp_path / "sites/north", seed=5)
    for file in photos(tmp_path / "sites/south", count=2, seed=6).glob("red/*"):
        Image.new("RGB", (16, 16), (30, 60, 220)).save(file)
    evaluate = "evaluate", trained_run, f"--data={npz}", f"--output={tmp_path / 'out'}"
    fields = f"--field=<b>={tmp_path / 'night'}", f"--field=sites={tmp_path / 'sites'}"
    assert "Did you mean 'negative'" in refusal(*evaluate, f"--suites={tmp_path}/mine.py:negativ")
    assert "no folder nowhere" in refusal(*evaluate, "--field=night=nowhere")
    status, output, _ = command(*evaluate, f"--suites=noise,{tmp_path}/mine.py:negative", *fields)
    assert status == 0
    for word in ("negative", "noise, mean", "sites/south", "sites, mean"):
        assert word in output

    (model,) = json.loads((tmp_path / "out/results.json").read_text())["models"].values()
    assert model["conditions"]["negative"]["errors"] == pytest.approx([200 / 3] * 5)
    errors = {name: block["error"] for name, block in model["field"].items()}
    assert errors == pytest.approx(
        {"<b>": 0, "sites/north": 0, "sites/south": 100 / 3, "sites": 100 / 6}
    )
    page = (tmp_path / "out/report.html").read_text()
    rows = csv.reader((tmp_path / "out/results.csv").read_text().splitlines())
    assert "&lt;b&gt;" in page
    assert 'id="conditions"' in page
    assert [row[2:4] for row in rows if row[1] == "field"][-2:] == [
        ["error", "sites/south"],
        ["mean_error", "sites"],
    ]
    assert command("report", tmp_path / "out")[1].startswith(output.partition("Report:")[0])


def test_a_field_folder_may_lack_classes_that_an_unnamed_model_has(photos, tmp_path):
    (tmp_path / "night/red").mkdir(parents=True)
    Image.new("RGB", (16, 16), "red").save(tmp_path / "night/red/a.png")
    models = {"right": corner, "wrong": lambda images: -corner(images)}
    results = vac.evaluate(
        models, photos(tmp_path / "day"), "clean", field={"night": tmp_path / "night"}
    )
    scored = results.to_dict()["models"]
    assert scored["right"]["field"]["night"]["error"] == 0
    assert scored["wrong"]["field"]["night"]["error"] == 100
    assert "error on night" in str(results)

"""Programs and files from version 0.1.0 still work. It wrote everything in `stored/`.

`finished`, `unfinished` and `evaluation` have the earlier form of format 1.
"""

import csv
import inspect
import json
import shutil
from dataclasses import replace
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from absl import flags

import keras_vac as vac
from keras_vac.data.split import Ties
from keras_vac.records.config import RunConfig, differences
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.request import request_for
from keras_vac.training.resolving import resolve_settings

STORED = Path(__file__).parent / "stored"
INTERFACE = json.loads((STORED / "interface.json").read_text("utf-8"))


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


@pytest.mark.parametrize("name", INTERFACE["flags"])
def test_every_flag_keeps_its_type_and_default(name):
    import_module(f"keras_vac.cli.{name}").define_flags(values := flags.FlagValues())
    now = {flag: f"{values[flag].flag_type()} = {values[flag].default!r}" for flag in values}
    assert now.items() >= INTERFACE["flags"][name].items()


@pytest.mark.parametrize("name", INTERFACE["signatures"])
def test_every_argument_keeps_its_place_and_default_and_new_ones_are_optional(name):
    parameters = inspect.signature(attrgetter(name)(vac)).parameters.values()
    now = [
        f"{p.replace(annotation=p.empty)}{' (keyword)' * (p.kind == p.KEYWORD_ONLY)}"
        for p in parameters
    ]
    positional = [
        one for one in INTERFACE["signatures"][name] if "(keyword)" not in one and "**" not in one
    ]
    assert now[: len(positional)] == positional and set(now) >= set(INTERFACE["signatures"][name])
    assert all("=" in one for one in set(now) - set(INTERFACE["signatures"][name]))


def test_the_documented_modules():
    from keras_vac.corruptions import (
        BENCHMARK,
        GROUPS,
        VALIDATION,
        corrupt_severities,
        jpeg_round_trip,
        sweeps,
    )

    image = np.full((1, 8, 8, 3), 100, np.uint8)
    assert (
        len(BENCHMARK),
        len(GROUPS),
        len(VALIDATION),
        len(list(corrupt_severities(image, "fog"))),
    ) == (15, 4, 4, 5)
    assert sweeps.brightness(jpeg_round_trip(image, 90), 2).max() == 200


def figures(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {
            key: leaf
            for name, part in items
            for key, leaf in figures(part, f"{path}.{name}").items()
        }
    return {path: value}


@pytest.mark.slow
def test_a_finished_run_scores_as_it_did(stored):
    before = json.loads(Path("evaluation/results.json").read_text())["models"]["finished"]
    suites = [
        key for key, block in before.items() if isinstance(block, dict) and "intervals" in block
    ]
    now = figures(vac.evaluate("finished", "photos", suites).to_dict()["models"]["finished"])
    expected = {
        key: value
        for key, value in figures(before).items()
        if not key.endswith((".clean", ".corrupted"))
    }
    close = {
        key: pytest.approx(value, 1e-3, 1e-3) if type(value) is float else value
        for key, value in expected.items()
    }
    assert {key: now.get(key) for key in expected} == close
    assert vac.load_model("finished").get_layer("embedding").patch_norm == "dual"


@pytest.mark.parametrize("folder", ["evaluation", "field_evaluation", "hardened"])
@pytest.mark.slow
def test_results_rebuild_the_same_spreadsheet(folder, stored, command):
    before = [Path(folder, name).read_bytes() for name in ("results.json", "results.csv")]
    assert command("report", folder)[0] == 0
    assert [Path(folder, name).read_bytes() for name in ("results.json", "results.csv")] == before


@pytest.mark.slow
def test_an_unfinished_run_resumes_by_its_own_command(stored, command):
    flags = "--data=photos --recipe=robust --epochs=2 --batch_size=8 --precision=float32"
    status, output, _ = command("train", *flags.split(), "--output=unfinished")
    assert status == 0 and "Resuming after epoch 1" in output
    resumed, whole = (
        [float(row["loss"]) for row in csv.DictReader(Path(file).read_text().splitlines())]
        for file in ("unfinished/history.csv", "uninterrupted_history.csv")
    )
    assert resumed == pytest.approx(whole, rel=0.01)


@pytest.mark.slow
def test_an_unfinished_hardening_resumes_with_the_settings_that_it_recorded(stored, command):
    flags = "--data=photos --epochs=3 --batch_size=8 --learning_rate=0.05 --test_limit=2"
    status, output, _ = command(
        "harden", "tilted.keras", *flags.split(), "--output=unfinished_hardening"
    )
    assert status == 0 and "Resuming after epoch 1" in output and "trial" not in output
    resumed, whole = (
        [float(row["loss"]) for row in csv.DictReader(Path(file).read_text().splitlines())]
        for file in ("unfinished_hardening/history.csv", "uninterrupted_hardening.csv")
    )
    assert resumed == pytest.approx(whole, rel=0.01)


@pytest.mark.parametrize("name", ["hardened", "abstaining", "hardened.tflite", "hardened.onnx"])
@pytest.mark.slow
def test_a_hardened_run_and_its_exports_score_as_they_did(name, stored):
    before = json.loads(Path("field_evaluation/results.json").read_text())["models"][name]
    results = vac.evaluate({name: name}, "photos", ["clean"], field={"night": "night"})
    now = figures(results.to_dict()["models"][name])
    blocks = ("clean", "field", "risk", "trained_on", "input")
    expected = figures({key: before[key] for key in blocks if key in before})
    assert (".risk.max_risk" in expected) == (name == "abstaining")
    assert {key: now.get(key) for key in expected} == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("name", "ties", "from_scratch"),
    [
        ("finished", Ties.NONE, True),
        ("unfinished", Ties.NONE, True),
        ("hardened", Ties.COPIES, False),
    ],
)
def test_a_config_is_migrated_whole(name, ties, from_scratch):
    file = STORED / name / "config.json"
    config = RunConfig.read(file)
    assert (config.data.ties, config.from_scratch) == (ties, from_scratch)
    before = figures(json.loads(file.read_text()))
    now = figures(config.to_json())
    changed = {key for key in before if now.get(key) != before[key]}
    assert changed <= {".format", ".data.copies_together"}
    assert RunConfig.from_json(config.to_json(), file) == config


def test_an_old_list_of_seen_images_gains_what_its_config_knows():
    chose_the_epoch = RunFolder(STORED / "finished").manifest()
    lines = (STORED / "finished/seen_files.txt").read_text().split()
    assert (chose_the_epoch.train, chose_the_epoch.validation) == (set(lines[:18]), set(lines[18:]))
    assert not chose_the_epoch.spare and not chose_the_epoch.is_partial
    assert RunFolder(STORED / "hardened").manifest().is_partial


def test_only_its_own_command_keeps_a_runs_settings():
    def rate(run, **choices):
        earlier = RunFolder(STORED / run).config()
        earlier = replace(earlier, settings=replace(earlier.settings, learning_rate=7))
        return resolve_settings({"data": "moved", **choices}, (16, 16), earlier).learning_rate

    assert rate("unfinished", recipe="robust", epochs=2, image_size=16) == 7
    assert rate("unfinished", recipe="robust", epochs=3) == 0.02
    own = RunFolder(STORED / "hardened").config().choices
    assert rate("hardened", **own) == 7
    assert rate("hardened", epochs=3) == 0.2


def test_a_command_that_could_not_begin_a_run_today_still_resumes_its_own(stored):
    arguments = {"recipe": "robust", "epochs": 2, "sigma_max": 2}
    assert request_for("photos", "unfinished", arguments).choices["sigma_max"] == 2
    with pytest.raises(vac.InputError, match="Add --curriculum=vac"):
        request_for("photos", "new", arguments)


def test_a_damaged_or_newer_config_is_refused_by_name(stored):
    file = Path("hardened/config.json")
    content = json.loads(file.read_text())
    file.write_text(json.dumps(content | {"format": 99}))
    with pytest.raises(vac.InputError, match="Upgrade keras-vac"):
        RunConfig.read(file)
    file.write_text(json.dumps(content | {"settings": {"model": "quick_cnn"}}))
    with pytest.raises(vac.InputError, match=r"config\.json is not a whole record"):
        RunConfig.read(file)


def test_another_framing_is_another_run():
    config = RunFolder(STORED / "unfinished_hardening").config()
    squashed = replace(config, input=replace(config.input, resize="squash"))
    changes = differences(config.decisive_values(), squashed.decisive_values())
    assert changes == "resize was crop, now squash"

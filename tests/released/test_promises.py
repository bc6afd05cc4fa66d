"""Programs and files from the release still work. That release wrote everything in `stored/`."""

import csv
import inspect
import json
import shutil
from importlib import import_module
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from absl import flags

import keras_vac as vac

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


def test_results_rebuild_the_same_spreadsheet(stored, command):
    before = [Path("evaluation", name).read_bytes() for name in ("results.json", "results.csv")]
    assert command("report", "evaluation")[0] == 0
    assert [
        Path("evaluation", name).read_bytes() for name in ("results.json", "results.csv")
    ] == before


def test_an_unfinished_run_resumes_by_its_own_command(stored, command):
    flags = "--data=photos --recipe=robust --epochs=2 --batch_size=8 --precision=float32 --output=unfinished"
    status, output, _ = command("train", *flags.split())
    assert status == 0 and "Resuming after epoch 1" in output
    resumed, whole = (
        [float(row["loss"]) for row in csv.DictReader(Path(file).read_text().splitlines())]
        for file in ("unfinished/history.csv", "uninterrupted_history.csv")
    )
    assert resumed == pytest.approx(whole, rel=0.01)


def test_an_unfinished_hardening_resumes_with_the_settings_that_it_recorded(stored, command):
    flags = "--data=photos --epochs=3 --batch_size=8 --learning_rate=0.05 --test_limit=2 --output=unfinished_hardening"
    status, output, _ = command("harden", "tilted.keras", *flags.split())
    assert status == 0 and "Resuming after epoch 1" in output and "trial" not in output
    resumed, whole = (
        [float(row["loss"]) for row in csv.DictReader(Path(file).read_text().splitlines())]
        for file in ("unfinished_hardening/history.csv", "uninterrupted_hardening.csv")
    )
    assert resumed == pytest.approx(whole, rel=0.01)

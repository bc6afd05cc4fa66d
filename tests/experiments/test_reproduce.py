import json
import shlex
import statistics

import numpy as np
import pytest
from absl import flags

import keras_vac as vac
from keras_vac.cli import evaluate, train
from keras_vac.cli.parsing import parse
from keras_vac.cli.shared_flags import chosen_settings
from keras_vac.experiments.tables import TABLES
from keras_vac.models.catalog import is_transformer
from keras_vac.training.choices import check_choices
from keras_vac.training.monitor import Monitor
from keras_vac.training.recipes import RECIPES
from keras_vac.training.resolving import resolve_settings


def dry_run(command, *arguments):
    """The settings that each listed train command stands for. Its evaluate command must parse too."""
    status, output, _ = command("reproduce", *arguments, "--dry_run")
    assert status == 0
    settings = []
    for _, name, *rest in (
        shlex.split(line) for line in output.splitlines() if not line.startswith("#")
    ):
        {"train": train, "evaluate": evaluate}[name].define_flags(values := flags.FlagValues())
        parse(values, rest)
        if name == "train":
            check_choices(choices := chosen_settings(values))
            settings.append(resolve_settings(choices, (32, 32)))
    return settings


@pytest.mark.parametrize("recipe", [None, *RECIPES])
def test_every_table_lists_distinct_valid_commands_under_any_recipe(recipe, command):
    for name, table in TABLES.items():
        if recipe and (
            recipe == "harden"
            or name == "ingredients"
            or (name == "strategies" and is_transformer(RECIPES[recipe].model))
        ):
            assert command("reproduce", name, f"--recipe={recipe}", "--data=d", "--dry_run")[0] == 2
            continue
        data = ["--data=d"] if name == "ingredients" else []
        settings = dry_run(
            command, name, "--seeds=0,1", *([f"--recipe={recipe}", "--data=d"] if recipe else data)
        )
        rows = (
            {"cifar10": 10, "imagenet100": 4}.get(recipe, 14)
            if name == "architectures"
            else len(table.rows)
        )
        assert len(set(settings)) == len(settings) == 2 * rows
        if name == "prelayernorm":
            assert [is_transformer(one.model) for one in settings[:4]] == [True, True, True, False]


def test_flags_reach_the_rows_that_can_take_them(command, refusal):
    settings = dry_run(
        command, "ablations", "--deficit=0.3", "--rows=vanilla,linear,continuous", "--epochs=10"
    )
    assert [(one.curriculum, one.deficit) for one in settings] == [
        ("none", None),
        ("linear", 0.3),
        ("continuous", None),
    ]
    assert "rows set" in refusal("reproduce", "deficit", "--deficit=0.3")
    assert "Did you mean 'strategies'" in refusal("reproduce", "strategy")


@pytest.fixture
def tiny(npz, tmp_path):
    return f"--data={npz}", "--recipe=quick", "--epochs=2", "--limit=9", f"--output={tmp_path}"


def test_mean_and_spread_beside_the_published_figures_and_no_work_twice(
    tiny, tmp_path, command, refusal
):
    status, output, _ = command("reproduce", "ablations", "--rows=continuous", "--seeds=0,1", *tiny)
    assert status == 0 and (tmp_path / "ablations.md").read_text() in output and "20.28" in output
    files = [tmp_path / f"runs/continuous/seed{seed}/evaluation/results.json" for seed in (0, 1)]
    mces = [
        json.loads(file.read_text())["models"]["continuous"]["corruptions"]["mce"] for file in files
    ]
    (row,) = json.loads((tmp_path / "ablations.json").read_text())["rows"]
    expected = {
        "mean": statistics.fmean(mces),
        "spread": statistics.stdev(mces),
        "values": mces,
        "published": 20.28,
    }
    assert row["figures"]["mCE"] == expected

    written = [file.stat().st_mtime_ns for file in files]
    assert (
        command("reproduce", "ablations", "--rows=continuous", "--seeds=0,1", *tiny)[1].count(
            "finished"
        )
        == 2
    )
    assert written == [file.stat().st_mtime_ns for file in files]
    assert "epochs was 2, now 3" in refusal(
        "reproduce", "ablations", "--rows=continuous", *tiny, "--epochs=3"
    )


def test_a_rival_method_composes_with_every_augmentation_and_is_attacked(tiny, tmp_path, command):
    every = "--augment=mixup,cutmix,randaugment,autoaugment,adversarial"
    assert command("reproduce", "strategies", "--rows=cbs", every, *tiny)[0] == 0
    (row,) = json.loads((tmp_path / "strategies.json").read_text())["rows"]
    assert row["figures"]["Attack success"]["published"] == 46.23
    assert (
        0
        < float(vac.load_model(tmp_path / "runs/cbs/seed0").get_layer("stem_conv_smoothing").sigma)
        < 0.2
    )


@pytest.mark.parametrize("method", ["fixres", "superloss"])
def test_a_method_resumes_to_the_same_weights(method, npz, tmp_path, command, monkeypatch):
    """For FixRes the break falls between its two phases."""
    train = (
        "train",
        f"--data={npz}",
        f"--method={method}",
        "--epochs=2",
        "--limit=13",
        "--augment=cutmix",
    )
    train += ("--balance",) * (method == "superloss")
    assert command(*train, f"--output={tmp_path / 'whole'}")[0] == 0
    begin = Monitor.on_epoch_begin

    def interrupt_the_second(self, epoch, logs=None):
        if epoch == 1:
            raise KeyboardInterrupt
        begin(self, epoch)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "on_epoch_begin", interrupt_the_second)
        assert command(*train, f"--output={tmp_path / 'broken'}")[0] == 130
    assert "Resuming after epoch 1" in command(*train, f"--output={tmp_path / 'broken'}")[1]
    whole, broken = (vac.load_model(tmp_path / name) for name in ("whole", "broken"))
    assert whole.input_shape == (None, 16, 16, 3) and all(layer.trainable for layer in whole.layers)
    for expected, weight in zip(whole.get_weights(), broken.get_weights(), strict=True):
        np.testing.assert_array_equal(weight, expected)

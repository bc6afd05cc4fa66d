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
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.choices import choices_for_new_run
from keras_vac.training.monitor import Monitor
from keras_vac.training.recipes import RECIPES
from keras_vac.training.resolving import resolve_settings


def dry_run(command, *arguments):
    """The settings that each listed train command stands for. The evaluate ones must parse too."""
    status, output, _ = command("reproduce", *arguments, "--dry_run")
    assert status == 0
    settings = []
    for line in output.splitlines():
        if line.startswith("#"):
            continue
        _, name, *rest = shlex.split(line)
        values = flags.FlagValues()
        {"train": train, "evaluate": evaluate}[name].define_flags(values)
        parse(values, rest)
        if name == "train":
            choices = chosen_settings(values)
            choices_for_new_run(choices)
            settings.append(resolve_settings(choices, (32, 32)))
    return settings


def is_refused(table, recipe):
    if recipe is None:
        return False
    if recipe == "harden" or table == "ingredients":
        return True
    return table == "strategies" and is_transformer(RECIPES[recipe].model)


def row_count(table, recipe):
    if table == "architectures":
        return {"cifar10": 10, "imagenet100": 4}.get(recipe, 14)
    return len(TABLES[table].rows)


@pytest.mark.parametrize("recipe", [None, *RECIPES])
@pytest.mark.slow
def test_every_table_lists_distinct_valid_commands_under_any_recipe(recipe, command):
    for name in TABLES:
        arguments = [name, "--seeds=0,1"]
        if recipe:
            arguments.append(f"--recipe={recipe}")
        if recipe or name == "ingredients":
            arguments.append("--data=d")
        if is_refused(name, recipe):
            assert command("reproduce", *arguments, "--dry_run")[0] == 2
            continue
        settings = dry_run(command, *arguments)
        assert len(set(settings)) == len(settings) == 2 * row_count(name, recipe)
        if name == "prelayernorm":
            assert [is_transformer(one.model) for one in settings[:4]] == [True, True, True, False]


def test_the_users_augmentation_takes_the_place_of_detail_swap_alone(command, refusal):
    arguments = "ingredients", "--data=d", "--augment=mixup"
    (settings,) = dry_run(command, *arguments, "--rows=no-nudge")
    assert settings.augment == ("mixup",)
    assert "rows set" in refusal("reproduce", *arguments, "--rows=no-detail-swap")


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


@pytest.mark.slow
def test_mean_and_spread_beside_the_published_figures_and_no_work_twice(
    tiny, tmp_path, command, refusal
):
    status, output, _ = command("reproduce", "ablations", "--rows=continuous", "--seeds=0,1", *tiny)
    assert status == 0
    assert (tmp_path / "ablations.md").read_text() in output
    assert "20.28" in output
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
    _, output, _ = command("reproduce", "ablations", "--rows=continuous", "--seeds=0,1", *tiny)
    assert output.count("finished") == 2
    assert written == [file.stat().st_mtime_ns for file in files]
    assert "epochs was 2, now 3" in refusal(
        "reproduce", "ablations", "--rows=continuous", *tiny, "--epochs=3"
    )


@pytest.mark.slow
def test_a_rival_method_composes_with_every_augmentation_and_is_attacked(tiny, tmp_path, command):
    every = "--augment=mixup,cutmix,randaugment,autoaugment,adversarial"
    assert command("reproduce", "strategies", "--rows=cbs", every, *tiny)[0] == 0
    (row,) = json.loads((tmp_path / "strategies.json").read_text())["rows"]
    assert row["figures"]["Attack success"]["published"] == 46.23
    run = tmp_path / "runs/cbs/seed0"
    attack = json.loads((run / "evaluation/results.json").read_text())["models"]["cbs"]["pgd"]
    assert attack["images"] > 0
    assert row["figures"]["Attack success"]["values"] == attack["success_rates"][:1]
    assert len(RunFolder(run).config().settings.augment) == 5
    smoothing = vac.load_model(run).get_layer("stem_conv_smoothing")
    assert 0 < float(smoothing.sigma) < 0.2


@pytest.mark.parametrize("method", ["fixres", "superloss"])
@pytest.mark.slow
def test_a_method_resumes_to_the_same_weights(method, npz, tmp_path, command, monkeypatch):
    """For FixRes the break falls between its two phases."""
    plain = ["train", f"--data={npz}", "--epochs=2", "--limit=13", "--augment=cutmix"]
    if method == "superloss":
        plain.append("--balance")
    train = [*plain, f"--method={method}"]
    assert command(*plain, f"--output={tmp_path / 'plain'}")[0] == 0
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
    whole = vac.load_model(tmp_path / "whole")
    broken = vac.load_model(tmp_path / "broken")
    without_method = vac.load_model(tmp_path / "plain")
    assert not np.array_equal(whole.get_weights()[-1], without_method.get_weights()[-1])
    assert whole.input_shape == (None, 16, 16, 3)
    assert all(layer.trainable for layer in whole.layers)
    for expected, weight in zip(whole.get_weights(), broken.get_weights(), strict=True):
        np.testing.assert_array_equal(weight, expected)

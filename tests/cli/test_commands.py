import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from absl import flags
from PIL import Image

import keras_vac as vac
from keras_vac.cli.help import COMMANDS

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_import_and_help_load_no_framework():
    program = f"""
import contextlib, runpy, sys
import keras_vac
for name in {list(COMMANDS)}:
    sys.argv = [name, "--help"]
    with contextlib.suppress(SystemExit):
        runpy.run_path(f"scripts/{{name}}.py", run_name="__main__")
print(sorted({{"keras", "tensorflow"}} & set(sys.modules)))
"""
    output = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    ).stdout
    assert all(f"Usage: keras-vac {name}" in output for name in COMMANDS)
    assert output.endswith("[]\n")


@pytest.mark.parametrize("name", COMMANDS)
def test_help_sets_each_flag_apart_from_its_text(name, command):
    rows = [line for line in command(name, "--helpfull")[1].splitlines() if line.startswith("  --")]
    values = flags.FlagValues()
    import_module(f"keras_vac.cli.{name}").define_flags(values)
    assert len(rows) == len(values) + 1  # And --flagfile.
    assert 0 < command(name, "--help")[1].count("\n  --") < 16
    assert [row for row in rows if not re.match(r"  --(\[no\])?[a-z_]+  +\S", row)] == []


@pytest.mark.slow
def test_a_closed_pipe_is_no_error_and_loses_no_results(trained_run, npz, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    for arguments in (
        ["--help"],
        ["evaluate", trained_run, f"--data={npz}", "--suites=clean", f"--output={tmp_path}"],
    ):
        done = subprocess.run(
            [sys.executable, "-m", "keras_vac", *arguments], stdout=writer, stderr=subprocess.PIPE
        )
        assert (done.returncode, b"pipe" in done.stderr) == (141, False)
    os.close(writer)
    model = json.loads((tmp_path / "results.json").read_text())["models"]["colours"]
    assert model["clean"]["images"] == 30


@pytest.mark.slow
def test_tensorflow_adds_nothing_to_a_refusal(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    arguments = [sys.executable, "-m", "keras_vac", "train", "--data=nothing.npz", "--output=run"]
    done = subprocess.run(arguments, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert "no file or folder 'nothing.npz'" in done.stderr


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=quick_cn", "Did you mean 'quick_cnn'"),
        ("--recipe=quik", "Did you mean 'quick'"),
        ("--curriculum=VAC", "Did you mean 'vac'"),
        ("--sigma_max=3", "Schedule(["),
        ("--epoch=3", "Did you mean '--epochs'"),
        ("--epochs=many", "--epochs=many"),
        ("--epochs=0", "at least 1"),
        ("--learning_rate=nan", "learning_rate must be"),
        ("--image_size=99999", "from 8 to 2048"),
        ("--flagfile=nowhere.txt", "Cannot read"),
        ("--data=", "--data is missing"),
        ("--output=", "--output is missing"),
        ("--augment=mixup,cutmux", "Did you mean 'cutmix'"),
        ("--augment=mixup,mixup", "twice"),
        ("--deficit=20", "between 0 and 1"),
        ("--curriculum=none --sigma_max=4", "does nothing without a curriculum"),
        ("--curriculum=constant-20 --deficit=0.1", "no deficit"),
        ("--curriculum=steep --cumulative_replay", "no replay"),
        ("--method=cbs --model=quick_vit", "convolutional networks"),
        ("--method=fixres --epochs=1", "at least 2 epochs"),
        ("--method=fixres --distil=1", "--distil=0"),
        ("--recipe=imagenet100", "lack 100 of the 100 classes"),
        ("stray", "Unexpected argument"),
    ],
)
def test_bad_flags_stop_train_before_it_writes(flag, message, npz, tmp_path, refusal):
    assert message in refusal(
        "train", f"--data={npz}", f"--output={tmp_path / 'run'}", *flag.split()
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("y_train", "y_test"), [([0, 1, 0, 1], [0, 1, 2, 1]), ([0, 1, 1, 255], [0, 1, 0, 1])]
)
def test_labels_out_of_range(y_train, y_test, pictures, tmp_path, refusal):
    images, _ = pictures(4)
    np.savez(tmp_path / "data.npz", x_train=images, y_train=y_train, x_test=images, y_test=y_test)
    assert "out of range" in refusal(
        "train", f"--data={tmp_path / 'data.npz'}", f"--output={tmp_path / 'run'}"
    )


def test_an_unknown_command(refusal):
    assert "Did you mean 'evaluate'" in refusal("evalute")


@pytest.mark.slow
def test_limits_set_the_exit_status_and_report_joins_results(
    trained_run, npz, tmp_path, command, refusal
):
    def evaluate(name, *flags):
        return "evaluate", trained_run, f"--data={npz}", f"--output={tmp_path / name}", *flags

    assert command(*evaluate("a", "--max_error=0", "--max_mce=100", "--limit=6"))[0] == 0
    status, _, errors = command(
        *evaluate("b", "--suites=clean", "--max_error=50", "--class_names=red,blue,green")
    )
    assert status == 1
    assert "fails --max_error=50 with 100.00" in errors
    assert "corruptions suite" in refusal(*evaluate("c", "--suites=clean", "--max_mce=5"))

    sources = tmp_path / "a", tmp_path / "b/results.json"
    assert command("report", *sources, f"--output={tmp_path / 'both'}")[0] == 0
    joined = json.loads((tmp_path / "both/results.json").read_text())["models"]
    assert [model["clean"]["error"] for model in joined.values()] == [0, 100]
    assert "would replace" in refusal(
        "report", tmp_path / "a", tmp_path / "b", f"--output={tmp_path / 'a'}"
    )


def test_corrupt_writes_copies_and_a_sheet(pictures, tmp_path, command, refusal):
    images, _ = pictures(2, size=(20, 30))
    (tmp_path / "in/cat").mkdir(parents=True)
    for image, name in zip(images, ["a.bmp", "b.png"], strict=True):
        Image.fromarray(image).save(tmp_path / "in/cat" / name)
    copy = (
        "corrupt",
        tmp_path / "in",
        f"--output={tmp_path / 'out'}",
        "--corruption=fog",
        "--severity=4",
        "--seed=2",
    )
    assert command(*copy)[0] == 0
    copies = [np.asarray(Image.open(tmp_path / "out/cat" / name)) for name in ("a.png", "b.png")]
    np.testing.assert_array_equal(copies, vac.corrupt(images, "fog", severity=4, seed=2))
    assert "not empty" in refusal(*copy)
    assert "among the source" in refusal(
        "corrupt", tmp_path / "in", f"--output={tmp_path / 'in/out'}"
    )

    assert command("corrupt", tmp_path / "in", f"--output={tmp_path / 'sheet.png'}")[0] == 0
    width, height = Image.open(tmp_path / "sheet.png").size
    assert height > 2 * width  # 15 corruptions by 6 columns


@pytest.mark.slow
def test_the_demo_trains_both_and_reports(tmp_path, command):
    status, output, _ = command("demo", f"--output={tmp_path}", "--limit=20")
    assert status == 0
    assert "mCE" in output
    models = json.loads((tmp_path / "results.json").read_text())["models"]
    assert {name: model["training"]["curriculum"] for name, model in models.items()} == {
        "vanilla": "none",
        "vac": "vac",
    }
    assert all(model["kind"] == "saved_model" for model in models.values())
    assert (tmp_path / "report.html").exists()

    files = [tmp_path / name / "model.keras" for name in models]
    written = [file.stat().st_mtime_ns for file in files]
    assert command("demo", f"--output={tmp_path}", "--limit=20")[1].count("already trained") == 2
    assert [file.stat().st_mtime_ns for file in files] == written


@pytest.mark.slow
def test_a_name_that_the_output_cannot_spell_is_escaped(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    arguments = ["reproduce", "ablations", "--dry_run", "--data=猫.npz"]
    done = subprocess.run(
        [sys.executable, "-m", "keras_vac", *arguments], capture_output=True, check=True
    )
    assert rb"--data=\u732b.npz" in done.stdout


def test_an_empty_list_of_classes_is_refused(npz, command, tmp_path):
    (tmp_path / "classes.txt").touch()
    status, _, errors = command(
        "train",
        f"--data={npz}",
        f"--classes={tmp_path / 'classes.txt'}",
        f"--output={tmp_path / 'run'}",
    )
    assert status == 2
    assert "names no class" in errors

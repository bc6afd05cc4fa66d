import csv
import json
import signal
import subprocess
import sys

import numpy as np
import pytest

import keras_vac as vac
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.folder import RunWriter

# Sends itself a signal in the middle of the third epoch.
SIGNALLED = """
import os, sys
from keras_vac.cli.main import main
from keras_vac.training.monitor import Monitor

steps = []
def on_train_batch_begin(self, batch, logs=None):
    steps.append(batch)
    if len(steps) == 2 * self.params["steps"] + 2:
        os.kill(os.getpid(), int(sys.argv[1]))
Monitor.on_train_batch_begin = on_train_batch_begin
main(sys.argv[2:])
"""
FLAGS = [
    "--epochs=4",
    "--batch_size=16",
    "--color_jitter=0.2",
    "--keep=best",
    "--learning_rate=0.02",
    "--seed=5",
]


def history(run):
    rows = csv.DictReader((run / "history.csv").read_text().splitlines())
    return [{name: value for name, value in row.items() if name != "seconds"} for row in rows]


def assert_same_run(run, other):
    assert history(run) == history(other)
    for weight, expected in zip(
        vac.load_model(run).get_weights(), vac.load_model(other).get_weights(), strict=True
    ):
        np.testing.assert_array_equal(weight, expected)


@pytest.fixture(scope="module")
def uninterrupted(npz, tmp_path_factory):
    """From a flag file as Windows saves it. The other runs get the flags on the command line."""
    from keras_vac.cli.main import main

    folder = tmp_path_factory.mktemp("whole run")
    lines = [f"--data={npz}", "", "# Réglages", f'--output="{folder / "run"}" ', *FLAGS]
    (folder / "flags.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
    with pytest.raises(SystemExit) as stop:
        main(["train", f"--flagfile={folder / 'flags.txt'}"])
    assert not stop.value.code
    return folder / "run"


@pytest.mark.parametrize(
    ("cause", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGTERM, 130)]
)
@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(
    cause, status, uninterrupted, npz, tmp_path, command, refusal
):
    train = ["train", f"--data={npz}", f"--output={tmp_path}", *FLAGS]
    killed = subprocess.run(
        [sys.executable, "-c", SIGNALLED, str(int(cause)), *train], capture_output=True, text=True
    )
    assert killed.returncode == status and "Traceback" not in killed.stderr
    assert len(history(tmp_path)) == 2

    assert "seed was 5, now 6" in refusal(*train, "--seed=6")
    assert "has not finished" in refusal("export", tmp_path, f"--output={tmp_path / 'export'}")
    status, output, _ = command(*train)
    assert status == 0 and "Resuming after epoch 2" in output and "Epoch 2/4" not in output
    assert_same_run(tmp_path, uninterrupted)
    files = {path.name for path in tmp_path.iterdir()} - {".lock"}
    assert files == {"config.json", "history.csv", "model.keras", "saved_model", "seen_files.txt"}


@pytest.mark.slow
def test_the_python_form_gives_the_commands_run(uninterrupted, npz, tmp_path):
    settings = {
        "epochs": np.int64(4),
        "batch_size": 16,
        "color_jitter": 0.2,
        "keep": "best",
        "learning_rate": 0.02,
    }
    assert vac.train(npz, str(tmp_path), seed=5, augment=[], limit=None, **settings) == tmp_path
    assert_same_run(tmp_path, uninterrupted)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"epochs": 2.5}, "whole number"),
        ({"flip": "no"}, "True or False"),
        ({"rate_cuts": [2]}, "from 0 to 1"),
    ],
)
def test_the_python_form_checks_its_settings(setting, message, npz, tmp_path):
    with pytest.raises(vac.InputError, match=message):
        vac.train(npz, tmp_path, **setting)


@pytest.mark.slow
def test_a_full_disk_keeps_the_last_checkpoint(
    uninterrupted, npz, tmp_path, command, refusal, monkeypatch
):
    write = Checkpoint.write

    def fill_up(checkpoint, file):
        write(checkpoint, file)
        if len(checkpoint.history) > 1:
            file.write_bytes(file.read_bytes()[:99])
            raise OSError(28, "No space left on device")

    data = dict(np.load(npz))
    np.savez(tmp_path / "moved.npz", **data)
    data["x_train"][:, 0, 0, 0] ^= 1
    np.savez(tmp_path / "changed.npz", **data)
    train = ["train", f"--output={tmp_path / 'run'}", *FLAGS]
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "write", fill_up)
        assert "No space left" in refusal(*train, f"--data={npz}")
    assert "data was content" in refusal(*train, f"--data={tmp_path / 'changed.npz'}")
    assert "Resuming after epoch 1" in command(*train, f"--data={tmp_path / 'moved.npz'}")[1]
    assert_same_run(tmp_path / "run", uninterrupted)


@pytest.mark.slow
def test_the_best_epoch_is_the_one_exported(npz, tmp_path, command, monkeypatch):
    from keras_vac.training.monitor import Monitor

    weights, on_epoch_end = [], Monitor.on_epoch_end

    def with_set_accuracy(self, epoch, logs):
        weights.append(self.model.get_weights()[-1])
        on_epoch_end(self, epoch, logs | {"val_accuracy": [0.2, 0.9, 0.5, 0.4][epoch]})

    monkeypatch.setattr(Monitor, "on_epoch_end", with_set_accuracy)
    assert (
        "Keeping epoch 2"
        in command("train", f"--data={npz}", f"--output={tmp_path}", *FLAGS, "--tensorboard")[1]
    )
    np.testing.assert_array_equal(vac.load_model(tmp_path).get_weights()[-1], weights[1])
    assert any(
        b"epoch_blur_sigma" in path.read_bytes() for path in tmp_path.glob("logs/train/events*")
    )


@pytest.mark.slow
def test_a_finished_run_is_replaced_only_on_request_and_by_a_valid_one(trained_run, npz, refusal):
    before = (trained_run / "model.keras").read_bytes()
    assert "--overwrite" in refusal("train", f"--data={npz}", f"--output={trained_run}")
    assert "position embedding" in refusal(
        "train", f"--data={npz}", f"--output={trained_run}", "--overwrite", "--patch_norm=pre"
    )
    assert (trained_run / "model.keras").read_bytes() == before


def test_other_peoples_files_are_not_replaced(npz, tmp_path, refusal):
    (tmp_path / "config.json").write_text("{}")
    assert "config.json exists" in refusal("train", f"--data={npz}", f"--output={tmp_path}")


def test_two_runs_cannot_share_a_folder(npz, tmp_path, refusal):
    with RunWriter(tmp_path, overwrite=False).locked():
        assert "Another run" in refusal(
            "train", f"--data={npz}", f"--output={tmp_path}", "--overwrite"
        )


@pytest.mark.slow
def test_a_diverged_run_stops_and_can_be_overwritten(npz, tmp_path, command, refusal):
    train = "train", f"--data={npz}", f"--output={tmp_path}", "--epochs=1", "--batch_size=16"
    (tmp_path / "notes.txt").write_text("mine")
    assert "NaN" in refusal(*train, "--learning_rate=1e30")
    assert not (tmp_path / "saved_model").exists()
    assert command(*train, "--overwrite")[0] == 0
    assert json.loads((tmp_path / "config.json").read_text())["settings"]["learning_rate"] == 0.2
    assert (tmp_path / "notes.txt").read_text() == "mine"

"""A run deletes or replaces only what it wrote, and only once the replacement is whole."""

import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import keras_vac as vac
from keras_vac.training.monitor import Monitor

MINE = [
    "logs/notes.txt",
    "logs/train/events.out.tfevents.1.host.1.0.v2",
    "saved_model/2/saved_model.pb",
    ".partial-thoughts/a",
]


def plant(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")


def contents(folder):
    """Without the hidden files, in which a run's successor grows."""
    files = (path for path in folder.rglob("*") if path.is_file() and "/." not in str(path))
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def stopped(command, monkeypatch):
    """Run a command that is interrupted as this epoch, counted from 0, begins."""

    def run(epoch, *arguments):
        begin = Monitor.on_epoch_begin

        def begin_or_stop(self, number, logs=None):
            if number == epoch:
                raise KeyboardInterrupt
            begin(self, number)

        with monkeypatch.context() as patch:
            patch.setattr(Monitor, "on_epoch_begin", begin_or_stop)
            assert command(*arguments)[0] == 130

    return run


@pytest.mark.slow
def test_overwriting_spares_the_users_files_and_the_old_model_until_the_end(
    npz, tmp_path, command, refusal, stopped
):
    train = (
        "train",
        f"--data={npz}",
        f"--output={tmp_path}",
        "--epochs=2",
        "--limit=12",
        "--tensorboard",
    )
    plant(tmp_path, MINE)
    stopped(0, *train)
    assert command(*train)[0] == 0
    plant(tmp_path, warm_up := ["saved_model/1/assets.extra/tf_serving_warmup_requests"])
    before, old_logs = (
        contents(tmp_path),
        set(tmp_path.glob("logs/train/*.v2")) - {tmp_path / MINE[1]},
    )

    assert "NaN" in refusal(*train, "--overwrite", "--learning_rate=1e30")
    stopped(1, *train, "--overwrite", "--seed=1")
    assert contents(tmp_path).items() >= before.items()
    status, output, _ = command(*train, "--overwrite", "--seed=1")
    assert status == 0 and "Resuming after epoch 1" in output and "saved_model/2 instead" in output

    assert json.loads((tmp_path / "config.json").read_text())["settings"]["seed"] == 1
    assert all((tmp_path / name).read_text() == "mine" for name in MINE + warm_up)
    assert not any(path.exists() and b"epoch_loss" in path.read_bytes() for path in old_logs)
    assert any(b"epoch_loss" in path.read_bytes() for path in tmp_path.glob("logs/train/*.v2"))
    served, kept = (
        vac.evaluate(path, npz, "clean").to_dict()["models"]
        for path in (tmp_path, tmp_path / "model.keras")
    )
    served, kept = (
        next(iter(models.values()))["clean"]["calibration"]["ece"] for models in (served, kept)
    )
    assert served == pytest.approx(kept, abs=1e-3)
    assert not list(tmp_path.glob(".keras-vac*"))


@pytest.mark.slow
def test_a_stop_while_the_new_run_moves_in_is_resumed(
    trained_run, npz, tmp_path, command, refusal, monkeypatch
):
    run, replace = shutil.copytree(trained_run, tmp_path / "run"), Path.replace
    train = "train", f"--data={npz}", f"--output={run}", "--epochs=1", "--limit=12", "--overwrite"

    def stop_at_the_export(source, target):
        if target == run / "saved_model/1":
            monkeypatch.undo()
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", stop_at_the_export)
    assert command(*train)[0] == 130
    assert "has not finished" in refusal("export", run, f"--output={tmp_path / 'mixed'}")
    assert "Resuming after epoch 1" in command(*train)[1]
    assert vac.load_model(run) and len((run / "history.csv").read_text().splitlines()) == 2


@pytest.mark.slow
def test_a_stop_during_the_final_score_is_resumed(npz, tmp_path, command, monkeypatch):
    train = "train", f"--data={npz}", f"--output={tmp_path}", "--epochs=1", "--limit=12"

    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tensorflow.saved_model.load", stop)
        assert "same command to resume" in command(*train)[2]
    status, output, _ = command(*train)
    assert status == 0 and "Resuming after epoch 1" in output and "Clean error" in output


@pytest.mark.parametrize(
    "name", ["model.keras", "config.json", "history.csv", "saved_model/1/saved_model.pb"]
)
def test_not_even_overwrite_replaces_somebody_elses_model(name, npz, tmp_path, refusal):
    plant(tmp_path, [name])
    assert "no run wrote it" in refusal(
        "train", f"--data={npz}", f"--output={tmp_path}", "--overwrite", "--epochs=1"
    )


@pytest.mark.parametrize(
    ("splits", "output"),
    [
        ([""], "woods"),
        ([""], "."),
        ([""], "woods/logs"),
        ([""], "woods/run"),
        (["train", "val"], "woods/val/logs/run"),
    ],
)
def test_an_output_among_the_data_is_refused(splits, output, photos, tmp_path, refusal):
    for split in splits:
        photos(tmp_path / "woods" / split, ["logs", "trees"])
    before = contents(tmp_path)
    flags = (
        f"--data={tmp_path / 'woods'}",
        f"--output={tmp_path / output}",
        "--overwrite",
        "--epochs=1",
    )
    assert "among the classes" in refusal("train", *flags)
    assert contents(tmp_path) == before


def test_a_photo_that_vanishes_during_training_is_named(photos, tmp_path, refusal, monkeypatch):
    photos(tmp_path / "photos")
    monkeypatch.setattr(
        Monitor, "on_train_begin", lambda *_: shutil.rmtree(tmp_path / "photos/red")
    )
    assert "photos/red/" in refusal(
        "train", f"--data={tmp_path / 'photos'}", f"--output={tmp_path / 'run'}"
    )


def test_running_out_of_memory_names_the_batch_size(npz, tmp_path, refusal, monkeypatch):
    def exhaust(*_):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    monkeypatch.setattr(Monitor, "on_train_begin", exhaust)
    assert "--batch_size" in refusal("train", f"--data={npz}", f"--output={tmp_path}")

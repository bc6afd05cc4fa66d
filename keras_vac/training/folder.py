"""Claiming a run folder, and writing to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock
import keras

from keras_vac.classifier import Classifier
from keras_vac.errors import InputError
from keras_vac.files import SCRATCH_PREFIX, check_writable, csv_text, remove, replacing, write_json, write_text
from keras_vac.runs import RunFolder
from keras_vac.training.checkpoint import Checkpoint


class RunWriter:
    def __init__(self, path: Path, overwrite: bool) -> None:
        self.run = RunFolder(path)
        self._overwrite = overwrite

    def check(self) -> None:
        """Refuse at once what would be refused after the data are read. Nothing is written."""
        run = self.run
        check_writable(run.path)
        if (run.path / ".lock").exists():
            with self.locked():
                pass
        self._check_unfinished()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases this lock when the process ends, however it ends."""
        self.run.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.run.path / ".lock").acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(f"Another run is using {self.run.path}. Let it end, or choose another --output.") from None
        with lock:
            yield

    def begin(self, config: dict[str, Any], file_digests: list[str]) -> bytes:
        """Return the checkpoint to resume from, or no bytes for a fresh start."""
        run = self.run
        self._check_unfinished()
        for scraps in (*run.path.glob(f"{SCRATCH_PREFIX}*"), *run.saved_model.glob(f"{SCRATCH_PREFIX}*")):
            remove(scraps)
        if run.config_file.exists() and not self._overwrite:
            if differences := differing(_deciding(run.config()), _deciding(config)):
                raise InputError(
                    f"{run.path} holds an unfinished run with other settings: {differences}. "
                    "Repeat its settings to resume it, choose another --output, or start again with --overwrite."
                )
            if run.checkpoint_file.exists():
                return run.checkpoint_file.read_bytes()
        for path in self._own_files():
            remove(path)
        write_json(run.config_file, config)
        if file_digests:
            write_text(run.seen_files, "".join(f"{digest}\n" for digest in file_digests))
        return b""

    def save(self, checkpoint: Checkpoint) -> None:
        with replacing(self.run.checkpoint_file) as draft:
            draft.write_bytes(checkpoint.to_bytes())
        self._write_history(checkpoint)

    def finish(self, checkpoint: Checkpoint, classifier: Classifier) -> None:
        self._write_history(checkpoint)
        with replacing(self.run.keras_file) as draft:
            keras.saving.save_model(classifier.model, draft)
        if keras.backend.backend() == "tensorflow":
            from keras_vac.serving.export import export

            export(classifier, self.run.saved_model, overwrite=True)
        remove(self.run.checkpoint_file)

    def _write_history(self, checkpoint: Checkpoint) -> None:
        columns = list(dict.fromkeys(name for row in checkpoint.history for name in row))
        rows = [[row.get(name, "") for name in columns] for row in checkpoint.history]
        write_text(self.run.history_file, csv_text([columns, *rows]))

    def _check_unfinished(self) -> None:
        run = self.run
        if self._overwrite:
            return
        cure = "Choose another --output, or replace it with --overwrite."
        if RunFolder.around(run.path) is None:
            if taken := [path for path in self._own_files() if path.exists()]:
                raise InputError(f"{taken[0]} exists, and a run would replace it. {cure}")
        elif run.finished:
            raise InputError(f"{run.path} already holds a finished run. {cure}")

    def _own_files(self) -> list[Path]:
        """In an order of deletion that leaves, wherever it is cut short, a run that simply starts again."""
        run = self.run
        outputs = [run.checkpoint_file, run.saved_model, run.keras_file, run.history_file, run.seen_files]
        return [*outputs, *([run.logs] if RunFolder.around(run.path) else []), run.config_file]


def differing(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Name each recorded setting that is different now."""
    before, now = json.loads(json.dumps([before, now]))
    return "; ".join(f"{name} was {was}, now {now.get(name)}" for name, was in before.items() if was != now.get(name))


def _deciding(config: dict[str, Any]) -> dict[str, Any]:
    """What decides a run's result. The data may move, as long as their content is the same."""
    return config["settings"] | {
        "data": f"content {config['data']['fingerprint']}",
        **{name: config["hardware"][name] for name in ("workers", "backend", "precision")},
    }

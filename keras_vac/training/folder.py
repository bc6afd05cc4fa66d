"""Claiming a run folder, and writing to it."""

import json
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import (
    check_writable,
    csv_text,
    read_lines,
    remove,
    replacing,
    sweep,
    write_json,
    write_text,
)
from keras_vac.data.seen import Seen
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import DESCRIPTION, RunFolder, carry_over
from keras_vac.report.page import REPORT_FILES, check_report_folder
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.settings import DEFAULTS


class RunWriter:
    """A run that replaces another is made in a hidden folder inside it, and moves in only once it is whole.

    Attributes:
        run: The folder that the user named.
        draft: The one being written: `run`, or its successor.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.run = self.draft = RunFolder(path)
        self._overwrite = overwrite

    def check(self) -> None:
        """Refuse at once what would be refused after the data are read. Nothing is written."""
        check_writable(self.run.path)
        if (self.run.path / ".lock").exists():
            with self.locked():
                pass
        self._check_free()

    def unfinished(self) -> dict[str, Any] | None:
        """The record of the run that this one may be resuming."""
        candidates = (self.run.arriving, *([self.run.successor] if self._overwrite else []), self.run)
        config = next((one.config() for one in candidates if one.config_file.exists() and not one.finished), None)
        return config if config and ("choices" in config or not self._overwrite) else None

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

    def begin(self, config: dict[str, Any], seen: Seen) -> bytes:
        """Return the checkpoint to resume from, or no bytes for a fresh start."""
        run = self.run
        self._check_free()
        sweep(run.path)
        sweep(run.saved_model)
        # A kill while the successor was moving in leaves it whole, so it is resumed like any other.
        for candidate in (
            (run.arriving, run.successor, run) if self._overwrite or run.arriving.path.exists() else (run,)
        ):
            if not candidate.config_file.exists() or candidate.finished:
                continue
            differences = differing(_deciding(candidate.config()), _deciding(config))
            if not differences and (stored := self._checkpoint_of(candidate)):
                self.draft = candidate
                return stored
            if differences and not self._overwrite:
                raise InputError(
                    f"{run.path} holds an unfinished run with other settings: {differences}. "
                    "Repeat its settings to resume it, choose another --output, or start again with --overwrite."
                )
        self._move_in()
        self._discard(run.successor)
        self.draft = run.successor if run.finished or run.checkpoint_file.exists() else run
        self._remove_logs(self.draft)
        remove(self.draft.history_file)
        write_json(self.draft.config_file, config)
        write_text(self.draft.seen_files, seen.text())
        return b""

    def save(self, checkpoint: Checkpoint) -> None:
        self.note_logs()
        with replacing(self.draft.checkpoint_file) as file:
            file.write_bytes(checkpoint.to_bytes())
        self._write_history(checkpoint)

    def note_logs(self) -> None:
        """The user's own TensorBoard files may lie beside ours, whose names hold this process's number."""
        logs = self.run.logs
        if written := {path.relative_to(logs).as_posix() for path in logs.glob(f"*/events.out.*.{os.getpid()}.*")}:
            written = {
                name for name in written if (logs / name).stat().st_mtime >= self.draft.config_file.stat().st_mtime
            }
            write_text(self.draft.log_list, "\n".join(sorted({*written, *_listed(self.draft.log_list)})))

    def record(self, outcome: dict[str, object]) -> None:
        """Add to `config.json` what only training could find."""
        if outcome:
            write_json(self.draft.config_file, self.draft.config() | {"outcome": outcome})

    def abandon(self) -> None:
        """Remove what this run wrote, so that the folder is free for another try."""
        draft = self.draft
        if draft != self.run:
            self._discard(draft)
            return
        self._remove_logs(draft)
        for file in (draft.checkpoint_file, draft.history_file, draft.seen_files, draft.config_file):
            remove(file)

    def write_model(
        self, checkpoint: Checkpoint, classifier: Classifier, save: Callable[[Classifier, Path], None]
    ) -> Path:
        """Returns what to score: the export, or without TensorFlow the Keras file."""
        self._write_history(checkpoint)
        with replacing(self.draft.keras_file) as file:
            save(classifier, file)
        if keras.backend.backend() != "tensorflow":
            return self.draft.keras_file
        from keras_vac.serving.export import export_with

        return export_with(
            classifier, self.draft.export, Seen.read(self.draft.seen_files), self.draft.config().get("trained_on")
        )

    def finish(self) -> None:
        if self.draft == self.run.successor:
            self.draft.path.replace(self.run.arriving.path)
        if self.draft == self.run:
            remove(self.run.checkpoint_file)
            self._discard(self.run.successor)
        self._move_in()

    def _move_in(self) -> None:
        """Each step may be repeated, and until the last the run counts as unfinished."""
        run, new = self.run, self.run.arriving
        if new.config_file.exists():
            self._remove_logs(run, keep=_listed(new.log_list))
            for name in (new.history_file, new.seen_files, new.log_list, new.keras_file, new.config_file):
                if name.exists():
                    with replacing(run.path / name.name) as file:
                        shutil.copy2(name, file)
            self._replace_report(new)
            if new.export.exists():
                with replacing(run.export) as folder:
                    shutil.copytree(new.export, folder)
                    carry_over(run.export, folder)
            elif new.config()["hardware"]["backend"] != "tensorflow":
                remove(run.export)
                with suppress(OSError):
                    run.saved_model.rmdir()
            remove(run.checkpoint_file)
            remove(new.config_file)
        remove(new.path)

    def _replace_report(self, new: RunFolder) -> None:
        """The old model's report would pass for the new one's."""
        with suppress(InputError):  # Somebody else's files of those names stay.
            check_report_folder(self.run.path)
            for name in REPORT_FILES:
                remove(self.run.path / name)
        for report in filter(Path.exists, (new.path / name for name in REPORT_FILES)):
            with replacing(self.run.path / report.name) as file:
                shutil.copy2(report, file)

    def _checkpoint_of(self, run: RunFolder) -> bytes:
        stored = run.checkpoint_file.read_bytes() if run.checkpoint_file.exists() else b""
        try:
            return stored if stored and Checkpoint.from_bytes(stored).history else b""
        except InputError:
            if self._overwrite:
                return b""
            raise

    def _discard(self, draft: RunFolder) -> None:
        self._remove_logs(draft)
        remove(draft.path)

    def _remove_logs(self, run: RunFolder, keep: list[str] | None = None) -> None:
        for name in set(_listed(run.log_list)) - set(keep or ()):
            (self.run.logs / name).unlink(missing_ok=True)
        remove(run.log_list)

    def _write_history(self, checkpoint: Checkpoint) -> None:
        columns = list(dict.fromkeys(name for row in checkpoint.history for name in row))
        rows = [[row.get(name, "") for name in columns] for row in checkpoint.history]
        write_text(self.draft.history_file, csv_text([columns, *rows]))

    def _check_free(self) -> None:
        run = self.run
        taken = [] if (run.export / DESCRIPTION).exists() else [run.export]
        if RunFolder.around(run.path) is None:
            taken = [run.config_file, run.history_file, run.seen_files, run.checkpoint_file, run.keras_file, run.export]
        if taken := [path for path in taken if path.exists()]:
            raise InputError(f"{taken[0]} exists, and no run wrote it. Move it away, or choose another --output.")
        if run.finished and not self._overwrite:
            raise InputError(
                f"{run.path} already holds a finished run. Choose another --output, or replace it with --overwrite."
            )


def _listed(file: Path) -> list[str]:
    return read_lines(file) if file.exists() else []


def differing(before: dict[str, Any], now: dict[str, Any]) -> str:
    """Name each recorded setting that is different now."""
    before, now = json.loads(json.dumps([before, now]))
    return "; ".join(f"{name} was {was}, now {now.get(name)}" for name, was in before.items() if was != now.get(name))


def _deciding(config: dict[str, Any]) -> dict[str, Any]:
    """What decides a run's result. The data may move, as long as their content is the same."""
    return (
        DEFAULTS
        | config["settings"]
        | {
            "data": f"content {config['data']['fingerprint']}",
            **config.get("feeding", {}),
            **{name: config["hardware"][name] for name in ("workers", "backend", "precision")},
        }
    )

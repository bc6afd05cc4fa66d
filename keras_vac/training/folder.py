"""Claiming a run folder, and writing to it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import (
    check_writable,
    csv_text,
    remove,
    replacing,
    sweep,
    write_json,
    write_text,
)
from keras_vac.data.manifest import Manifest
from keras_vac.field import to_label
from keras_vac.field.parts import Field
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.records.config import RunConfig, differences
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.checkpoint import Checkpoint
from keras_vac.training.logs import note_logs, remove_logs
from keras_vac.training.moving_in import move_in


class RunWriter:
    """A run that replaces another is made in a hidden folder, and moves in only once it is whole.

    Attributes:
        run: The folder that the user named.
        draft: The one being written: `run`, its replacement, or one that was already staged.
    """

    def __init__(self, path: Path, overwrite: bool) -> None:
        self.run = RunFolder(path)
        self.draft = self.run
        self._overwrite = overwrite
        self._lock_file = path / ".lock"

    def check(self) -> None:
        """Refuse at once what would be refused after the data are read. Nothing is written."""
        check_writable(self.run.path)
        if self._lock_file.exists():
            with self.locked():
                pass
        self._check_free()

    def unfinished(self) -> RunConfig | None:
        """The run that this one may be resuming."""
        candidates = self.run.unfinished_runs(self._overwrite)
        if not candidates:
            return None
        config = candidates[0].config()
        if self._overwrite and config.choices is None:
            return None  # Nothing shows that the command is the same, and it asks for a new run.
        return config

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system releases this lock when the process ends, however it ends."""
        self.run.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self._lock_file).acquire(timeout=0)
        except filelock.Timeout:
            raise InputError(
                f"Another run is using {self.run.path}. Let it end, or choose another --output."
            ) from None
        with lock:
            yield

    def begin(self, config: RunConfig, seen: Manifest) -> bytes:
        """Return the checkpoint to resume from, or no bytes for a fresh start."""
        self._check_free()
        sweep(self.run.path)
        sweep(self.run.saved_model)
        checkpoint = self._adopt_matching_draft(config)
        if not checkpoint:
            self._start_afresh()
            write_json(self.draft.config_file, config.to_json())
        write_text(self.draft.seen_files, seen.text())
        return checkpoint

    def save(self, checkpoint: Checkpoint) -> None:
        note_logs(self.run, self.draft)
        with replacing(self.draft.checkpoint_file) as file:
            checkpoint.write(file)
        self._write_history(checkpoint)

    def abandon(self) -> None:
        """Remove what this run wrote, so that the folder is free for another try."""
        if self.draft != self.run:
            self._discard(self.draft)
            return
        run = self.run
        remove_logs(run, listed_by=run)
        for file in (run.checkpoint_file, run.history_file, run.seen_files, run.config_file):
            remove(file)

    def write_model(
        self,
        config: RunConfig,
        checkpoint: Checkpoint,
        classifier: Classifier,
        save: Callable[[Classifier, Path], None],
    ) -> Path:
        """Returns what to score: the export, or without TensorFlow the Keras file."""
        write_json(self.draft.config_file, config.to_json())
        self._write_history(checkpoint)
        with replacing(self.draft.keras_file) as file:
            save(classifier, file)
        if keras.backend.backend() != "tensorflow":
            return self.draft.keras_file
        from keras_vac.serving.export import export_with

        return export_with(classifier, self.draft.export, self.draft.manifest(), config.trained_on)

    def write_to_label(self, field: Field, worth_labelling: np.ndarray) -> None:
        if to_label.holds_users_work(self.run.path):
            print(f"{self.run.path / to_label.LIST} has your labels, and stays as it is.")
        else:
            to_label.write_to_label(self.draft.path, field, worth_labelling)

    def finish(self) -> None:
        if self.draft == self.run.replacement:
            self.draft.path.replace(self.run.staged.path)
        elif self.draft == self.run:
            remove(self.run.checkpoint_file)
            self._discard(self.run.replacement)
        move_in(self.run)  # Whatever is staged, by now or from before a kill.

    def _adopt_matching_draft(self, config: RunConfig) -> bytes:
        """Take the unfinished run that has this config as the draft, and return its checkpoint."""
        for candidate in self.run.unfinished_runs(self._overwrite):
            changes = differences(candidate.config().decisive_values(), config.decisive_values())
            if changes and not self._overwrite:
                raise InputError(
                    f"{self.run.path} holds an unfinished run with other settings: {changes}. "
                    "Repeat its settings to resume it, choose another --output, or start again "
                    "with --overwrite."
                )
            if changes:
                continue
            checkpoint = self._checkpoint_of(candidate)
            if checkpoint:
                self.draft = candidate
                return checkpoint
        return b""

    def _start_afresh(self) -> None:
        move_in(self.run)
        self._discard(self.run.replacement)
        if self.run.finished or self.run.checkpoint_file.exists():
            self.draft = self.run.replacement
        remove_logs(self.run, listed_by=self.draft)
        remove(self.draft.history_file)

    def _checkpoint_of(self, run: RunFolder) -> bytes:
        """No bytes if it has finished no epoch, or is damaged and may be overwritten."""
        if not run.checkpoint_file.exists():
            return b""
        stored = run.checkpoint_file.read_bytes()
        try:
            has_an_epoch = bool(stored and Checkpoint.from_bytes(stored).history)
        except InputError:
            if self._overwrite:
                return b""
            raise
        return stored if has_an_epoch else b""

    def _discard(self, draft: RunFolder) -> None:
        remove_logs(self.run, listed_by=draft)
        remove(draft.path)

    def _write_history(self, checkpoint: Checkpoint) -> None:
        columns = list(dict.fromkeys(name for row in checkpoint.history for name in row))
        rows = [[row.get(name, "") for name in columns] for row in checkpoint.history]
        write_text(self.draft.history_file, csv_text([columns, *rows]))

    def _check_free(self) -> None:
        for path in self._not_ours():
            if path.exists():
                raise InputError(
                    f"{path} exists, and no run wrote it. Move it away, or choose another --output."
                )
        if self.run.finished and not self._overwrite:
            raise InputError(
                f"{self.run.path} already holds a finished run. "
                "Choose another --output, or replace it with --overwrite."
            )

    def _not_ours(self) -> list[Path]:
        """The paths that a run writes, and that would be somebody else's if they existed."""
        run = self.run
        if RunFolder.around(run.path) is None:
            return [
                run.config_file,
                run.history_file,
                run.seen_files,
                run.checkpoint_file,
                run.keras_file,
                run.export,
            ]
        if (run.export / DESCRIPTION).exists():
            return []
        return [run.export]

"""The files of a run folder, for the code that reads one."""

import csv
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vac.files import read_json

FORMAT = 1
SHARE_COLUMN = "share_at_sigma_"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def around(cls, path: Path) -> "RunFolder | None":
        """The run that `path` is, or whose own model it is."""
        path = path.resolve()
        for run in map(cls, (path, *path.parents[:2])):
            if path in (run.path, run.keras_file, run.saved_model, run.export) and run._is_ours():
                return run
        return None

    def _is_ours(self) -> bool:
        # Hugging Face's folders have a config.json too.
        return self.config_file.is_file() and b'"keras-vac"' in self.config_file.read_bytes()

    @property
    def config_file(self) -> Path:
        return self.path / "config.json"

    @property
    def history_file(self) -> Path:
        return self.path / "history.csv"

    @property
    def seen_files(self) -> Path:
        return self.path / "seen_files.txt"

    @property
    def checkpoint_file(self) -> Path:
        return self.path / "checkpoint.npz"

    @property
    def keras_file(self) -> Path:
        return self.path / "model.keras"

    @property
    def saved_model(self) -> Path:
        return self.path / "saved_model"

    @property
    def export(self) -> Path:
        """The run's own version. Any other is the user's."""
        return self.saved_model / "1"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def log_list(self) -> Path:
        """The files in `logs` that this run wrote."""
        return self.path / ".logs.txt"

    @property
    def successor(self) -> "RunFolder":
        """Where `--overwrite` trains."""
        return RunFolder(self.path / ".keras-vac-next")

    @property
    def arriving(self) -> "RunFolder":
        """The successor, once it is whole and until it has moved in."""
        return RunFolder(self.path / ".keras-vac-whole")

    @property
    def finished(self) -> bool:
        """The checkpoint is removed last, once the model and its export are whole."""
        has_model = self.keras_file.exists() or self.export.exists()
        return has_model and not self.checkpoint_file.exists() and not self.arriving.config_file.exists()

    def config(self) -> dict[str, Any]:
        return read_json(self.config_file, FORMAT)

    def blur_mixes(self) -> list[dict[str, float]]:
        """For each epoch, the share of images at each sigma."""
        if not self.history_file.exists():
            return []
        with self.history_file.open(encoding="utf-8-sig", newline="") as stream:
            rows = list(csv.DictReader(stream))
        columns = [name for row in rows[:1] for name in row if name and name.startswith(SHARE_COLUMN)]
        return [{name.removeprefix(SHARE_COLUMN): float(row[name]) for name in columns if row[name]} for row in rows]

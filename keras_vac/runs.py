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
            if path in (run.path, run.keras_file, run.saved_model, run.saved_model / "1") and run._is_ours():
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
        """Digests of the image files that training used, one a line."""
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
    def logs(self) -> Path:
        return self.path / "logs"

    @property
    def finished(self) -> bool:
        """The checkpoint is removed last, once the model and its export are whole."""
        return (self.keras_file.exists() or self.saved_model.exists()) and not self.checkpoint_file.exists()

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

"""Where things lie in a run folder."""

import csv
from dataclasses import dataclass
from pathlib import Path

from keras_vac._utils.files import read_json
from keras_vac.data.manifest import SEEN_FILE, Manifest
from keras_vac.records.config import RunConfig
from keras_vac.records.migrate import FORMAT, read_manifest

SHARE_COLUMN = "share_at_sigma_"


@dataclass
class RunFolder:
    path: Path

    def __post_init__(self) -> None:
        self.config_file = self.path / "config.json"
        self.history_file = self.path / "history.csv"
        self.seen_files = self.path / SEEN_FILE
        self.checkpoint_file = self.path / "checkpoint.npz"
        self.keras_file = self.path / "model.keras"
        self.saved_model = self.path / "saved_model"
        self.export = self.saved_model / "1"  # Any other version is the user's.
        self.logs = self.path / "logs"
        self.log_list = self.path / ".logs.txt"  # It names the logs that are ours.

    @classmethod
    def around(cls, path: Path) -> "RunFolder | None":
        """The run that `path` is, or whose own model it is."""
        path = path.resolve()
        for folder in (path, *path.parents[:2]):
            run = cls(folder)
            own_paths = (run.path, run.keras_file, run.saved_model, run.export)
            if path in own_paths and run._is_ours():
                return run
        return None

    def _is_ours(self) -> bool:
        # Hugging Face's folders have a config.json too.
        return self.config_file.is_file() and b'"keras-vac"' in self.config_file.read_bytes()

    @property
    def replacement(self) -> "RunFolder":
        """Where `--overwrite` trains."""
        return RunFolder(self.path / ".keras-vac-next")

    @property
    def staged(self) -> "RunFolder":
        """The replacement, once it is whole and until it has moved in."""
        return RunFolder(self.path / ".keras-vac-whole")

    @property
    def finished(self) -> bool:
        """The checkpoint is removed last, once the model and its export are whole."""
        if self.checkpoint_file.exists() or self.staged.config_file.exists():
            return False
        return self.keras_file.exists() or self.export.exists()

    def unfinished_runs(self, overwrite: bool) -> list["RunFolder"]:
        """Those here that a command might resume, the furthest along first."""
        candidates = [self.staged, self.replacement, self] if overwrite else [self.staged, self]
        return [run for run in candidates if run.config_file.exists() and not run.finished]

    def config(self) -> RunConfig:
        return RunConfig.read(self.config_file)

    def manifest(self) -> Manifest:
        return read_manifest(self.seen_files, read_json(self.config_file, FORMAT))

    def blur_mixes(self) -> list[dict[str, float]]:
        """For each epoch, the share of images at each sigma."""
        if not self.history_file.exists():
            return []
        with self.history_file.open(encoding="utf-8-sig", newline="") as stream:
            return [_mix_in(row) for row in csv.DictReader(stream)]


def _mix_in(row: dict[str, str]) -> dict[str, float]:
    mix = {}
    for column, share in row.items():
        if column and column.startswith(SHARE_COLUMN) and share:
            mix[column.removeprefix(SHARE_COLUMN)] = float(share)
    return mix

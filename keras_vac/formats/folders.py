"""Where things lie in a run folder and in an export."""

import csv
import hashlib
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vac._utils.files import read_json
from keras_vac.data.seen import SEEN_FILE

FORMAT = 1
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
SHARE_COLUMN = "share_at_sigma_"


@dataclass
class RunFolder:
    path: Path

    def __post_init__(self) -> None:
        self.config_file, self.history_file = self.path / "config.json", self.path / "history.csv"
        self.seen_files, self.checkpoint_file = self.path / SEEN_FILE, self.path / "checkpoint.npz"
        self.keras_file, self.saved_model = self.path / "model.keras", self.path / "saved_model"
        self.export = self.saved_model / "1"  # Any other version is the user's.
        self.logs, self.log_list = self.path / "logs", self.path / ".logs.txt"  # It names the logs that are ours.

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


EXPORT_FORMAT = 1
NO_ANSWER = "The model has no answer for this picture"
# TensorFlow Serving copies this folder along and otherwise ignores it.
DESCRIPTION = Path("assets.extra", "keras_vac.json")
SEEN = Path("assets.extra", SEEN_FILE)
WARM_UP = Path("assets.extra", "tf_serving_warmup_requests")
EDGE_SUFFIXES = (".tflite", ".onnx")
_WRITTEN = ("saved_model.pb", "fingerprint.pb", "variables/variables.*", "assets/*", str(DESCRIPTION), str(SEEN))


def newest_version(path: Path) -> Path | None:
    """`path` if it is a SavedModel, or else the one in its highest-numbered subfolder."""
    numbered = sorted((entry for entry in path.glob("*") if entry.name.isdecimal()), key=lambda entry: -int(entry.name))
    return next((folder for folder in (path, *numbered) if (folder / "saved_model.pb").is_file()), None)


def describes_itself(content: bytes) -> bool:
    """Whether a `.tflite` or `.onnx` file is one of ours."""
    return DESCRIPTION.name.encode() in content


def seen_beside(file: Path) -> Path:
    """The list can outweigh a small model, and a device has no use for it, so it does not travel inside."""
    return file.with_name(f"{file.name}.{SEEN_FILE}")


def carry_over(old: Path, new: Path) -> None:
    """Copy what the user has added to an export, such as their own warm-up, into the one that replaces it."""
    written = {path for pattern in _WRITTEN for path in old.glob(pattern)}
    if (old / WARM_UP).is_file() and (old / DESCRIPTION).is_file():
        digest = hashlib.sha256((old / WARM_UP).read_bytes()).hexdigest()
        written |= {old / WARM_UP} if digest.encode() in (old / DESCRIPTION).read_bytes() else set()
    for file in (path for path in old.rglob("*") if path not in written and (path.is_symlink() or path.is_file())):
        (copy := new / file.relative_to(old)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)

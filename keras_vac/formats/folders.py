"""Where things lie in an export."""

import hashlib
import shutil
from pathlib import Path

from keras_vac.data.manifest import SEEN_FILE

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
EDGE_SUFFIXES = (".tflite", ".onnx")
NO_ANSWER = "The model has no answer for this picture"
# TensorFlow Serving copies this folder along and otherwise ignores it.
DESCRIPTION = Path("assets.extra", "keras_vac.json")
SEEN = Path("assets.extra", SEEN_FILE)
WARM_UP = Path("assets.extra", "tf_serving_warmup_requests")
_WRITTEN = (
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.*",
    "assets/*",
    str(DESCRIPTION),
    str(SEEN),
)


def newest_version(path: Path) -> Path | None:
    """`path` if it is a SavedModel, or else the one in its highest-numbered subfolder."""
    versions = [entry for entry in path.glob("*") if entry.name.isdecimal()]
    versions.sort(key=lambda entry: int(entry.name), reverse=True)
    for folder in (path, *versions):
        if (folder / "saved_model.pb").is_file():
            return folder
    return None


def describes_itself(content: bytes) -> bool:
    """Whether a `.tflite` or `.onnx` file is one of ours."""
    return DESCRIPTION.name.encode() in content


def seen_beside(file: Path) -> Path:
    """Where a `.tflite` or `.onnx` file has its list of seen images.

    The list can outweigh a small model, and a device has no use for it, so it is not kept inside.
    """
    return file.with_name(f"{file.name}.{SEEN_FILE}")


def carry_over(old: Path, new: Path) -> None:
    """Copy what the user has added to an export, such as their own warm-up, to its replacement."""
    ours = _files_we_wrote(old)
    for path in old.rglob("*"):
        if path in ours:
            continue
        if path.is_symlink() or path.is_file():
            copy = new / path.relative_to(old)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(path, copy, follow_symlinks=False)


def _files_we_wrote(export: Path) -> set[Path]:
    files: set[Path] = set()
    for pattern in _WRITTEN:
        files.update(export.glob(pattern))
    if _has_our_warm_up(export):
        files.add(export / WARM_UP)
    return files


def _has_our_warm_up(export: Path) -> bool:
    """The description holds the digest of the one that was written with it."""
    warm_up = export / WARM_UP
    description = export / DESCRIPTION
    if not warm_up.is_file() or not description.is_file():
        return False
    digest = hashlib.sha256(warm_up.read_bytes()).hexdigest()
    return digest.encode() in description.read_bytes()

"""Where things lie in an export."""

import hashlib
import shutil
from pathlib import Path

from keras_vac.data.manifest import SEEN_FILE

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
EXPORT_FORMAT = 1
NO_ANSWER = "The model has no answer for this picture"
# TensorFlow Serving copies this folder along and otherwise ignores it.
DESCRIPTION = Path("assets.extra", "keras_vac.json")
SEEN = Path("assets.extra", SEEN_FILE)
WARM_UP = Path("assets.extra", "tf_serving_warmup_requests")
EDGE_SUFFIXES = (".tflite", ".onnx")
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
    numbered = sorted(
        (entry for entry in path.glob("*") if entry.name.isdecimal()),
        key=lambda entry: -int(entry.name),
    )
    return next(
        (folder for folder in (path, *numbered) if (folder / "saved_model.pb").is_file()), None
    )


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
    for file in (
        path
        for path in old.rglob("*")
        if path not in written and (path.is_symlink() or path.is_file())
    ):
        (copy := new / file.relative_to(old)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)

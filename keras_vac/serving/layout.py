"""Where things lie in an export."""

import shutil
from pathlib import Path

from keras_vac.data.seen import SEEN_FILE

FORMAT = 1
NO_ANSWER = "The model has no answer for this picture"
# TensorFlow Serving copies this folder along and otherwise ignores it.
DESCRIPTION = Path("assets.extra", "keras_vac.json")
SEEN = Path("assets.extra", SEEN_FILE)
_WRITTEN = ("saved_model.pb", "fingerprint.pb", "variables/variables.*", "assets/*", str(DESCRIPTION), str(SEEN))


def newest_version(path: Path) -> Path | None:
    """`path` if it is a SavedModel, or else the one in its highest-numbered subfolder."""
    numbered = sorted((entry for entry in path.glob("*") if entry.name.isdecimal()), key=lambda entry: -int(entry.name))
    return next((folder for folder in (path, *numbered) if (folder / "saved_model.pb").is_file()), None)


def carry_over(old: Path, new: Path) -> None:
    """Copy what the user has added to an export, such as warm-up requests, into the one that replaces it."""
    written = {path for pattern in _WRITTEN for path in old.glob(pattern)}
    for file in (path for path in old.rglob("*") if path not in written and (path.is_symlink() or path.is_file())):
        (copy := new / file.relative_to(old)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(file, copy, follow_symlinks=False)

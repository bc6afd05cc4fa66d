"""Where things lie in an export."""

from pathlib import Path

FORMAT = 1
# TensorFlow Serving copies this folder along and otherwise ignores it.
DESCRIPTION = Path("assets.extra", "keras_vac.json")


def newest_version(path: Path) -> Path | None:
    """`path` if it is a SavedModel, or else the one in its highest-numbered subfolder."""
    numbered = sorted((entry for entry in path.glob("*") if entry.name.isdecimal()), key=lambda entry: -int(entry.name))
    return next((folder for folder in (path, *numbered) if (folder / "saved_model.pb").is_file()), None)

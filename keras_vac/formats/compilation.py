"""Saving a model so that it loads compiled as the file that it came from."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import h5py
import keras

_CONFIG, _WEIGHTS = "config.json", "model.weights.h5"


def save_compiled_like(model: keras.Model, original: Path | None, file: Path) -> None:
    """`model` was loaded from `original` uncompiled; or it has none, and keeps whatever compilation it has.

    The description is copied and never run, so a loss or a metric of the owner's needs no code here.
    """
    if original and original.is_dir():
        original = original / "model.keras"
    if original and original.suffix != ".keras":
        _compile_as_hdf5(model, original)
    keras.saving.save_model(model, file)
    if original and original.suffix == ".keras" and original.is_file():
        _copy_compilation(original, file)


def _compile_as_hdf5(model: keras.Model, original: Path) -> None:
    try:
        compiled = keras.saving.load_model(original, safe_mode=True)
    except (
        ValueError,
        TypeError,
    ):  # It names code of the owner's, or a loss that Keras 3 no longer reads.
        return
    if compiled.compiled:
        model.compile_from_config(compiled.get_compile_config())


def _copy_compilation(original: Path, file: Path) -> None:
    with (
        zipfile.ZipFile(original) as theirs,
        tempfile.TemporaryDirectory(dir=file.parent) as scratch,
    ):
        compilation = json.loads(theirs.read(_CONFIG)).get("compile_config")
        if not compilation:
            return
        folder = Path(scratch, "model")
        shutil.unpack_archive(file, folder, "zip")
        config = json.loads((folder / _CONFIG).read_bytes())
        (folder / _CONFIG).write_text(json.dumps(config | {"compile_config": compilation}), "utf-8")
        # Keras expects the optimizer's variables beside its description.
        with (
            h5py.File(theirs.extract(_WEIGHTS, scratch)) as old,
            h5py.File(folder / _WEIGHTS, "r+") as new,
        ):
            for name in old.keys() - new.keys():
                old.copy(name, new)
        with zipfile.ZipFile(file, "w") as ours:
            for path in sorted(path for path in folder.rglob("*") if path.is_file()):
                ours.write(path, path.relative_to(folder))

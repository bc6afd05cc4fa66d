"""Saving a model so that it loads compiled as the file that it came from."""

import json
import shutil
import tempfile
import zipfile
from pathlib import Path

import h5py
import keras

from keras_vac._utils.progress import console
from keras_vac._utils.types import JsonObject
from keras_vac.formats.keras2.compiling import compile_as_stored
from keras_vac.formats.keras2.stored import is_hdf5, is_keras2, read_stored

# Inside a .keras archive.
_CONFIG = "config.json"
_WEIGHTS = "model.weights.h5"


def save_compiled_like(model: keras.Model, original: Path | None, file: Path) -> None:
    """Save a model that was loaded uncompiled from `original`, with that file's compilation.

    A model with no original keeps whatever compilation it has. The description is copied and never
    run, so a loss or a metric of the owner's needs no code here.
    """
    if original and original.is_dir():
        original = original / "model.keras"
    if original is None or not original.is_file():
        keras.saving.save_model(model, file)
    elif is_hdf5(original) or is_keras2(original):
        _compile_as_described(model, original)
        keras.saving.save_model(model, file)
    else:
        keras.saving.save_model(model, file)
        _copy_compilation(original, file)


def _compile_as_described(model: keras.Model, original: Path) -> None:
    training = read_stored(original).training
    if training is None:
        return
    try:
        compile_as_stored(model, training)
    except (ValueError, TypeError, LookupError, AttributeError):
        console.print(
            f"{original} was compiled with something that Keras 3 lacks, so the new model is not "
            "compiled. That matters only to fit() and evaluate()."
        )


def _copy_compilation(original: Path, file: Path) -> None:
    with (
        zipfile.ZipFile(original) as original_archive,
        tempfile.TemporaryDirectory(dir=file.parent) as scratch,
    ):
        original_config = json.loads(original_archive.read(_CONFIG))
        compilation = original_config.get("compile_config")
        if not compilation:
            return
        unpacked = Path(scratch, "model")
        shutil.unpack_archive(file, unpacked, "zip")
        _add_compile_config(unpacked / _CONFIG, compilation)
        # Keras expects the optimizer's variables beside its description.
        original_weights = Path(original_archive.extract(_WEIGHTS, scratch))
        _copy_missing_groups(original_weights, unpacked / _WEIGHTS)
        _pack(unpacked, file)


def _add_compile_config(config_file: Path, compilation: JsonObject) -> None:
    config = json.loads(config_file.read_bytes())
    config["compile_config"] = compilation
    config_file.write_text(json.dumps(config), "utf-8")


def _copy_missing_groups(source: Path, target: Path) -> None:
    with h5py.File(source) as old, h5py.File(target, "r+") as new:
        for name in old.keys() - new.keys():
            old.copy(name, new)


def _pack(folder: Path, file: Path) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file():
                archive.write(path, path.relative_to(folder))

"""Opening a stored Keras model."""

import zipfile
from pathlib import Path

import keras

import keras_vac.layers  # noqa: F401  Registers our layers.
from keras_vac.errors import InputError, first_line
from keras_vac.files import PathLike
from keras_vac.runs import RunFolder


def load_model(path: PathLike) -> keras.Model:
    """The uncompiled Keras model of a run folder or a `.keras` file. No code in the file is run."""
    file = Path(path).expanduser()
    if file.is_dir():
        file = (RunFolder.around(file) or RunFolder(file)).keras_file
    if not file.is_file():
        raise InputError(f"There is no {file}. Give a finished run folder or a .keras file.")
    if file.suffix != ".keras" or not zipfile.is_zipfile(file):
        raise InputError(
            f"{file} is not a whole .keras file. Save the model with model.save('model.keras'); "
            "other formats can run code when they load, and are not opened."
        )
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Keras cannot load {file}: {first_line(error)}. If it has layers of your own or Lambda layers, "
            "give the SavedModel that model.export() writes instead."
        ) from error

"""The description in a Keras 2 file, in plain Python values."""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py

from keras_vac._utils.types import JsonObject

_LAST_OLD_VERSION = "2"


@dataclass(frozen=True)
class Stored:
    """`training` holds the arguments of `compile`, if it was compiled."""

    model: JsonObject
    training: JsonObject | None


def is_hdf5(file: Path) -> bool:
    """A .keras archive holds such a file, which h5py may find in it."""
    return h5py.is_hdf5(file) and not zipfile.is_zipfile(file)


def is_keras2(file: Path) -> bool:
    """Up to 2.11, Keras also wrote HDF5 to a name that ends in .keras."""
    if is_hdf5(file):
        with h5py.File(file) as content:
            version = as_text(content.attrs.get("keras_version", ""))
    elif zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            version = json.loads(archive.read("metadata.json")).get("keras_version", "")
    else:
        return False
    return version.partition(".")[0] == _LAST_OLD_VERSION


def read_stored(file: Path) -> Stored:
    if not is_hdf5(file):
        with zipfile.ZipFile(file) as archive:
            model = _parse(archive.read("config.json"))
        return Stored(model, model.get("compile_config"))
    with h5py.File(file) as content:
        if "model_config" not in content.attrs:
            raise ValueError("it holds only weights, from save_weights(), and no layers")
        training = _parse(content.attrs.get("training_config", "null"))
        return Stored(_parse(content.attrs["model_config"]), training)


def as_text(value: str | bytes) -> str:
    """Older versions of h5py stored bytes."""
    return value.decode() if isinstance(value, bytes) else value


def _parse(text: str | bytes) -> JsonObject:
    return json.loads(text, object_hook=_plain)


def _plain(entry: JsonObject) -> object:
    """What Keras wrapped because JSON lacks it."""
    kind = entry.get("class_name")
    if kind == "__ellipsis__":
        return Ellipsis
    if kind in ("__tuple__", "TensorShape"):
        return tuple(entry.get("items", entry.get("config")) or ())
    if kind in ("__numpy__", "__tensor__"):
        return entry["config"]["value"]
    if entry.get("type") == "ndarray":
        return entry["value"]
    if kind == "function":
        return entry["config"]
    return entry

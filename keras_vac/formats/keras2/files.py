"""Opening a Keras 2 file, and writing new weights into a copy of one."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import h5py
import keras

from keras_vac.formats.keras2.graph import rebuilt
from keras_vac.formats.keras2.stored import is_hdf5, read_stored
from keras_vac.formats.keras2.weights import Slot, slots_in_archive, slots_in_hdf5


def load_keras2(file: Path) -> keras.Model:
    """Uncompiled. It raises a `ValueError` that says what stands in the way."""
    model = rebuilt(read_stored(file).model)
    if is_hdf5(file):
        with h5py.File(file) as content:
            _fill(slots_in_hdf5(model, content))
    else:
        with (
            zipfile.ZipFile(file) as archive,
            archive.open("model.weights.h5") as stream,
            h5py.File(stream) as content,
        ):
            _fill(slots_in_archive(model, content))
    for layer in model.layers():
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # It computes with constants, which this takes from its weights.
    return model.layer


def _fill(slots: Iterable[Slot]) -> None:
    for variable, array in slots:
        variable.assign(array[()])


def replace_weights(file: Path, new: keras.Model) -> None:
    """In an HDF5 file, in place. `new` must have the layers that `load_keras2` makes of it."""
    model = rebuilt(read_stored(file).model)
    model.layer.set_weights(new.get_weights())
    with h5py.File(file, "r+") as content:
        for variable, array in slots_in_hdf5(model, content):
            array[...] = variable.numpy()

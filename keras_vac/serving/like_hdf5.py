"""New weights in a copy of a Keras 2 `.h5` file."""

import shutil
from pathlib import Path

import h5py
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import json_text, replacing, versions
from keras_vac.formats.description import EXPORT_FORMAT
from keras_vac.formats.folders import DESCRIPTION
from keras_vac.formats.keras2.files import replace_weights
from keras_vac.formats.keras2.stored import is_hdf5, is_keras2
from keras_vac.formats.keras_model import KerasModel, load_model
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.scalings import like_photographs


def write_like_hdf5(new: OpenModel, old: OpenModel, target: Path) -> None:
    """The layers stay as they are, and so does the way that a program feeds them."""
    assert old.source is not None
    if not (is_hdf5(old.source) and is_keras2(old.source)):
        raise InputError(
            f"{old.source} is no .h5 file of Keras 2. Keras 3 can load the model.keras of a run, "
            "which has the layers of the model that it began from."
        )
    model = new.model.keras_model
    other_layers = InputError(
        f"The new model has other layers than {old.source}. Give a run that was hardened from "
        "that file, or export another format."
    )
    if model is None or _shapes(new) != _shapes(old):
        raise other_layers

    framing = new.framing()
    probes = new.prepare(like_photographs(framing))
    with replacing(target) as draft:
        shutil.copyfile(old.source, draft)
        replace_weights(draft, model)
        with h5py.File(draft, "r+") as content:
            description = {"format": EXPORT_FORMAT, "versions": versions()}
            content.attrs[DESCRIPTION.name] = json_text(description)
        scores = KerasModel(load_model(draft))(probes)
        if not np.allclose(scores, new.model(probes), rtol=1e-3, atol=1e-3):
            raise other_layers
    print(
        f"It has the layers of {old.source}: it takes {list(model.input_shape)} and returns "
        f"{list(model.output_shape)}."
    )


def _shapes(opened: OpenModel) -> list[tuple[int, ...]]:
    return [tuple(weight.shape) for weight in opened.model.keras_model.weights]

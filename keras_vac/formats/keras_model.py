"""A Keras model: opening a stored one, and running it."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_vac.layers  # noqa: F401  Registers our layers.
from keras_vac._utils.errors import InputError, check_name, first_line
from keras_vac._utils.files import PathLike
from keras_vac._utils.tasks import preprocessor_of
from keras_vac.formats.base import ModelFormat, the_scores
from keras_vac.formats.folders import KERAS_SUFFIXES
from keras_vac.models.inspection import family, watching
from keras_vac.records.run_folder import RunFolder


def load_model(path: PathLike) -> keras.Model:
    """The uncompiled Keras model of a run folder or a `.keras` or `.h5` file. No code in the file is run."""
    file = Path(path).expanduser()
    if file.is_dir():
        file = (RunFolder.around(file) or RunFolder(file)).keras_file
    if not file.is_file():
        raise InputError(f"There is no {file}. Give a finished run folder or a .keras file.")
    if file.suffix not in KERAS_SUFFIXES or (
        file.suffix == ".keras" and not zipfile.is_zipfile(file)
    ):
        raise InputError(
            f"{file} is not a whole .keras file. Save the model with model.save('model.keras'); "
            "other formats can run code when they load, and are not opened."
        )
    try:
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except (ValueError, TypeError, KeyError, OSError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Keras cannot load {file}: {first_line(error)}. Lambda layers and layers of your own are code, which is "
            "not run from a file. If you trust it, load it in Python with keras.saving.load_model(path, "
            "custom_objects, safe_mode=False), and pass that model to vac.harden, vac.evaluate or vac.export."
        ) from error


def preprocess_of(family: str) -> Callable[[Any], Any]:
    """The `preprocess_input` of a module of `keras.applications`."""
    families = [
        name
        for name, module in vars(keras.applications).items()
        if hasattr(module, "preprocess_input")
    ]
    name = family.removeprefix("keras.applications.").removesuffix(".preprocess_input")
    if "." in name:
        raise InputError(
            f"The model needs your function {name}. Give it as Classifier(preprocess=), or use the export."
        )
    check_name("keras.applications family", name, families)
    return getattr(keras.applications, name).preprocess_input


def _last_operation(model: keras.Model) -> keras.Operation:
    """A subclassed model does not show which comes last, and stands for itself."""
    last = model
    while isinstance(last, keras.Model) and last.layers and hasattr(last, "input_shape"):
        last = getattr(last, "operations", last.layers)[-1]
    return last


class KerasModel(ModelFormat):
    kind = "keras"

    def __init__(self, model: keras.Model) -> None:
        self.keras_model, self.family = model, family(model)
        self.device = keras.distribution.list_devices()[0].split(":")[0].upper()
        # A subclassed model remembers only how it was built.
        self.input_shape = getattr(model, "input_shape", None) or (
            model.get_build_config() or {}
        ).get("input_shape")
        self._preprocessor = preprocessor_of(model)
        if size := getattr(self._preprocessor, "image_size", None):
            self.recorded = {"input": {"size": size}}
        takes_bytes = [tensor.dtype for tensor in getattr(model, "inputs", None) or ()] == ["uint8"]
        self.takes_pixels = takes_bytes or self._preprocessor is not None
        self._last = _last_operation(model)
        self.last_activation = getattr(getattr(self._last, "activation", None), "__name__", None)
        if isinstance(self._last, keras.layers.Softmax):
            self.last_activation = "softmax"

    @contextmanager
    def returning_logits(self) -> Iterator[bool]:
        """While it lasts, `trace` leaves out a last softmax or sigmoid. It yields whether there is one.

        Their results round to 0 or 1, from which no logarithm brings back a logit or a gradient.
        """
        last = self._last
        if self.last_activation not in ("softmax", "sigmoid"):
            yield False
        elif isinstance(last, keras.layers.Softmax):
            with watching([last], lambda layer, inputs, proceed: inputs):
                yield True
        else:
            activation = last.activation
            last.activation = keras.activations.linear
            try:
                yield True
            finally:
                last.activation = activation

    def __call__(self, images: np.ndarray) -> Any:
        batch = (
            np.repeat(images, 2, axis=0) if len(images) == 1 else images
        )  # See `_servable` for why two are faster.
        if self._preprocessor is None:
            scores = self.keras_model.predict_on_batch(batch)
        else:  # The task's own method may apply it once more.
            scores = keras.Model.predict_on_batch(self.keras_model, self._preprocessor(batch))
        # Under a tf.distribute strategy, too, there are more rows: each replica answers for the whole batch.
        return the_scores(scores)[: len(images)]

    def trace(self, images: Any, training: bool = False) -> Any:
        return self.keras_model(
            images if self._preprocessor is None else self._preprocessor(images), training=training
        )

"""A Keras model: opening a stored one, and running it."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import keras
import numpy as np

import keras_vac.layers  # noqa: F401  Registers our layers.
from keras_vac._utils.errors import InputError, check_name, first_line
from keras_vac._utils.files import PathLike
from keras_vac._utils.tasks import preprocessor_of
from keras_vac._utils.types import Tensor
from keras_vac.formats.base import ModelFormat, scores_among
from keras_vac.formats.folders import KERAS_SUFFIXES
from keras_vac.formats.keras2.files import load_keras2
from keras_vac.formats.keras2.layers import HoldsCode
from keras_vac.formats.keras2.stored import is_hdf5, is_keras2
from keras_vac.formats.ports import Shape
from keras_vac.models.inspection import family, watching
from keras_vac.records.run_folder import RunFolder

_LOADING_ERRORS = (ValueError, TypeError, LookupError, AttributeError, OSError, zipfile.BadZipFile)
_SIGNS_OF_CODE = ("Lambda", "lambda", "Could not locate", "Unknown layer")


def load_model(path: PathLike) -> keras.Model:
    """The uncompiled Keras model of a run folder or a `.keras` or `.h5` file, of Keras 2 or 3.

    No code in the file is run.
    """
    file = Path(path).expanduser()
    if file.is_dir():
        run = RunFolder.around(file) or RunFolder(file)
        file = run.keras_file
    if not file.is_file():
        raise InputError(f"There is no {file}. Give a finished run folder or a .keras file.")
    is_broken_archive = file.suffix == ".keras" and not (zipfile.is_zipfile(file) or is_hdf5(file))
    if file.suffix not in KERAS_SUFFIXES or is_broken_archive:
        raise InputError(
            f"{file} is not a whole .keras file. Save the model with model.save('model.keras'); "
            "other formats can run code when they load, and are not opened."
        )
    try:
        if is_keras2(file):
            return load_keras2(file)
        return keras.saving.load_model(file, compile=False, safe_mode=True)
    except _LOADING_ERRORS as error:
        raise _cannot_load(file, error) from error


def _cannot_load(file: Path, error: BaseException) -> InputError:
    """Keras wraps the cause in errors that quote each enclosing layer's whole description."""
    while error.__context__ is not None:
        error = error.__context__
    reason = first_line(error)
    if isinstance(error, HoldsCode) or any(sign in str(error) for sign in _SIGNS_OF_CODE):
        reason += ". Lambda layers and layers of your own are code, which is not run from a file"
    return InputError(
        f"Keras cannot load {file}: {reason}. If you trust it, load the model in Python, as in "
        "keras.saving.load_model(path, custom_objects, safe_mode=False), and pass that model to "
        "vac.harden, vac.evaluate or vac.export."
    )


def preprocess_of(family: str) -> Callable[[Tensor], Tensor]:
    """The `preprocess_input` of a module of `keras.applications`."""
    name = family.removeprefix("keras.applications.").removesuffix(".preprocess_input")
    if "." in name:
        raise InputError(
            f"The model needs your function {name}. Give it as Classifier(preprocess=), or use the "
            "export."
        )
    modules = vars(keras.applications)
    families = [known for known in modules if hasattr(modules[known], "preprocess_input")]
    check_name("keras.applications family", name, families)
    return modules[name].preprocess_input


class KerasModel(ModelFormat):
    kind = "keras"

    def __init__(self, model: keras.Model) -> None:
        self.keras_model = model
        self.family = family(model)
        first_device = keras.distribution.list_devices()[0]  # Such as "gpu:0".
        self.device = first_device.split(":")[0].upper()
        self.input_shape = _input_shape_of(model)

        self._preprocessor = preprocessor_of(model)
        size = getattr(self._preprocessor, "image_size", None)
        if size:
            self.recorded = {"input": {"size": size}}
        self.takes_pixels = _takes_bytes(model) or self._preprocessor is not None

        self._last = _last_operation(model)
        self.last_activation = _activation_name(self._last)

    @contextmanager
    def returning_logits(self) -> Iterator[bool]:
        """Make `trace` leave out a last softmax or sigmoid, and yield whether there is one.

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

    def __call__(self, images: np.ndarray) -> Tensor:
        count = len(images)
        if count == 1:  # Two are faster: see `serving.saved_model.doubled_if_alone`.
            images = np.repeat(images, 2, axis=0)
        if self._preprocessor is None:
            outputs = self.keras_model.predict_on_batch(images)
        else:  # The task's own method may apply it once more.
            outputs = keras.Model.predict_on_batch(self.keras_model, self._preprocessor(images))
        # Under a tf.distribute strategy, too, there are more rows: each replica answers for the
        # whole batch.
        return scores_among(outputs)[:count]

    def trace(self, images: Tensor, training: bool = False) -> Tensor:
        if self._preprocessor is not None:
            images = self._preprocessor(images)
        return self.keras_model(images, training=training)


def _input_shape_of(model: keras.Model) -> Shape | None:
    shape = getattr(model, "input_shape", None)
    if shape:
        return shape
    # A subclassed model remembers only how it was built.
    build_config = model.get_build_config() or {}
    return build_config.get("input_shape")


def _takes_bytes(model: keras.Model) -> bool:
    inputs = getattr(model, "inputs", None) or ()
    dtypes = [tensor.dtype for tensor in inputs]
    return dtypes == ["uint8"]


def _last_operation(model: keras.Model) -> keras.Operation:
    """A subclassed model does not show which comes last, and stands for itself."""
    last = model
    while isinstance(last, keras.Model) and last.layers and hasattr(last, "input_shape"):
        operations = getattr(last, "operations", last.layers)
        last = operations[-1]
    return last


def _activation_name(operation: keras.Operation) -> str | None:
    if isinstance(operation, keras.layers.Softmax):
        return "softmax"
    activation = getattr(operation, "activation", None)
    return getattr(activation, "__name__", None)

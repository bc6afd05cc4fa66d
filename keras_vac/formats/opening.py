"""From any way of naming a model to the loaded model and all that is known about it."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor, TrainedOn
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import Function, ModelFormat, scores_among
from keras_vac.formats.classifier import Classifier, ModelLike
from keras_vac.formats.description import Description
from keras_vac.formats.folders import KERAS_SUFFIXES, newest_version
from keras_vac.formats.keras_model import KerasModel, load_model, preprocess_of
from keras_vac.formats.litert_model import LiteRtModel
from keras_vac.formats.onnx_model import OnnxModel
from keras_vac.formats.ports import Shape
from keras_vac.formats.standardisation import Standardisation
from keras_vac.images.framing import Framing, Size
from keras_vac.records.config import RunConfig
from keras_vac.records.run_folder import RunFolder

_ACTIVATIONS = {
    "logits": "linear",
    "probabilities": "softmax",
    "sigmoid": "sigmoid",
    "sigmoids": "sigmoid",
}


def _keras_file(path: Path) -> ModelFormat | None:
    if path.suffix not in KERAS_SUFFIXES:
        return None
    return KerasModel(load_model(path))


def _edge_file(path: Path) -> ModelFormat | None:
    if not path.is_file():
        return None
    if path.suffix.lower() == ".tflite":
        return LiteRtModel(path)
    if path.suffix.lower() == ".onnx":
        return OnnxModel(path)
    return None


def _saved_model(path: Path) -> ModelFormat | None:
    folder = newest_version(path)
    if folder is None:
        return None
    from keras_vac.formats.saved_model import SavedModel  # The other formats need no TensorFlow.

    return SavedModel(folder)


# Each is offered a path that exists, and returns None unless it is of its own kind.
MODEL_LOADERS: list[Callable[[Path], ModelFormat | None]] = [_keras_file, _edge_file, _saved_model]


@dataclass(frozen=True)
class OpenModel:
    """`classifier` says how to feed `model`; `source` and `run` say where it was loaded from."""

    classifier: Classifier
    model: ModelFormat
    source: Path | None = None
    run: RunFolder | None = None

    @cached_property
    def seen(self) -> Manifest:
        if self.run:
            return self.run.manifest()
        return self.model.seen

    @property
    def _is_our_export(self) -> bool:
        return "versions" in self.model.recorded

    @property
    def describes_itself(self) -> bool:
        """Our runs and exports record how they are fed, and a function does its own feeding."""
        return self.run is not None or self._is_our_export or isinstance(self.model, Function)

    @property
    def last_activation(self) -> str | None:
        if self._is_our_export:  # Logits may lie in any range.
            return _ACTIVATIONS[self.model.recorded.get("returns", "logits")]
        return self.model.last_activation

    def scores_each_class(self, kind: str) -> bool:
        """Whether each class has its own sigmoid, so that probabilities need not add up to 1."""
        return kind == "sigmoids" or self.model.recorded.get("scores_each_class", False)

    @property
    def knows_its_range(self) -> bool:
        return self.classifier.names_its_range or self.model.takes_pixels

    @property
    def trained_on(self) -> TrainedOn | None:
        """The damage that it was trained on, and the corruptions that this resembles."""
        if self.run:
            return self.run.config().trained_on
        return self.model.recorded.get("trained_on")

    @property
    def input_shape(self) -> Shape | None:
        """(height, width, channels), if known. A grey model may have no channel axis."""
        shape = self.model.input_shape
        if shape is None:
            return None
        if not _is_batch_of_images(shape):
            raise InputError(
                f"The model takes {shape}. It must take one batch of images with 1 or 3 channels, "
                "channels last. Wrap it in a function or a Keras model that does."
            )
        return tuple(shape[1:])

    def framing(self, size: Size | None = None, channels: int = 3) -> Framing:
        """The model's input. `size` and `channels` serve where it states none."""
        sides = self._stated_size() or size
        if sides is None:
            raise InputError(
                "The model does not state its input size. Give Classifier(image_size=) or "
                "--image_size."
            )
        return Framing(
            size=(sides[0], sides[1]),
            channels=self._stated_channels() or channels,
            resize=self.classifier.resize,
            crop_fraction=self.classifier.crop_fraction or 1.0,
        )

    def sized_if_open(self, size: Size) -> "OpenModel":
        if self._stated_size():
            return self
        return replace(self, classifier=replace(self.classifier, image_size=size))

    def _stated_size(self) -> Sequence[int] | None:
        """By the model's shape, or else by the user, or else by its file."""
        shape = self.input_shape or (None, None)
        height, width = shape[:2]
        given = self.classifier.size
        if not (height and width):
            recorded_input = self.model.recorded.get("input", {})
            return given or recorded_input.get("size")
        if given not in (None, (height, width)):
            raise InputError(
                f"The model takes {height}×{width} images, not {given}. Leave image_size out."
            )
        return height, width

    def _stated_channels(self) -> int | None:
        if self.input_shape is None:
            return None
        if self._lacks_channel_axis:
            return 1
        return self.input_shape[2]

    @property
    def _lacks_channel_axis(self) -> bool:
        shape = self.input_shape
        return shape is not None and len(shape) == 2

    def prepare(self, images: Tensor) -> Tensor:
        prepared = self.classifier.prepare(images)
        if self._lacks_channel_axis:
            return prepared[..., 0]
        return prepared

    def trace(self, images: Tensor, **options: bool) -> Tensor:
        """Float32 scores for a float32 tensor in 0-255, in a form that can be differentiated."""
        outputs = self.model.trace(self.prepare(images), **options)
        return keras.ops.cast(scores_among(outputs), "float32")

    def check_class_count(self, count: int) -> None:
        names = self.classifier.class_names
        if names is not None and len(names) != count:
            raise InputError(
                f"The model has {count} classes, but {len(names)} class names. "
                "Give one name for each."
            )


def _is_batch_of_images(shape: object) -> bool:
    """A Keras model with several inputs has a list or a dict of shapes."""
    if not isinstance(shape, tuple | list):
        return False
    if not all(side is None or isinstance(side, int) for side in shape):
        return False
    if len(shape) == 4:
        return shape[-1] in (None, 1, 3)
    return len(shape) == 3


def open_model(model: "ModelLike | Classifier", prefer_keras: bool = False) -> OpenModel:
    """Load a model, and take what the user left unsaid from what its file or its run recorded.

    A run folder stands for its SavedModel. With `prefer_keras`, or if that cannot run, it stands
    for its Keras model.
    """
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    path = None
    run = None
    if isinstance(classifier.model, str | os.PathLike):
        path = Path(classifier.model).expanduser()
        run = RunFolder.around(path)
        loaded = _load(_model_of_run(run, path, prefer_keras) if run else path)
    else:
        loaded = _wrap(classifier.model)

    if run and loaded.keras_model is not None:
        classifier = _completed_by_config(classifier, run.config())
    else:
        classifier = _completed_by_description(classifier, loaded.recorded)
    return OpenModel(classifier, loaded, path, run)


def _model_of_run(run: RunFolder, path: Path, prefer_keras: bool) -> Path:
    """`path` is the run's folder, or one of its own models."""
    if run.path != path.resolve():
        if prefer_keras and run.keras_file.exists():
            return run.keras_file
        return path
    if not run.finished:
        raise InputError(f"The run {path} has not finished. Repeat its train command to resume it.")
    export_can_run = run.export.exists() and find_spec("tensorflow") is not None
    if run.keras_file.exists() and (prefer_keras or not export_can_run):
        return run.keras_file
    return run.export


def _load(path: Path) -> ModelFormat:
    advice = "Give a run folder, a SavedModel, or a .keras, .h5, .tflite or .onnx file"
    if not path.exists():
        raise InputError(f"There is no model at {path}. {advice}.")
    for loader in MODEL_LOADERS:
        model = loader(path)
        if model is not None:
            return model
    if path.is_dir():
        raise InputError(f"{path} holds no saved_model.pb. {advice}.")
    raise InputError(
        f"{path} is of an unknown kind. {advice}; formats that can run code when they load are not "
        "opened."
    )


def _wrap(model: object) -> ModelFormat:
    if isinstance(model, ModelFormat):
        return model
    if isinstance(model, keras.Model):
        return KerasModel(model)
    if callable(model):
        return Function(model)
    raise InputError(
        f"A {type(model).__name__} is no model. Give a Keras model, a function of a batch of "
        "images, or the path of a run folder, a SavedModel or a model file."
    )


def _completed_by_config(classifier: Classifier, config: RunConfig) -> Classifier:
    feeding = config.feeding
    if feeding:
        classifier = _with_default_range(classifier, feeding.value_range, feeding.preprocess)
    framing = config.input
    return _with_defaults(classifier, config.class_names, framing.resize, framing.crop_fraction)


def _completed_by_description(classifier: Classifier, recorded: Description) -> Classifier:
    if "standardisation" in recorded and not classifier.names_its_range:
        standardisation = Standardisation.from_record(recorded["standardisation"])
        if standardisation.value_range:
            classifier = replace(classifier, value_range=standardisation.value_range)
        else:
            classifier = replace(classifier, preprocess=standardisation)
    framing = recorded.get("input", {})
    class_names = recorded.get("class_names")
    return _with_defaults(
        classifier, class_names, framing.get("resize"), framing.get("crop_fraction")
    )


def _with_default_range(
    classifier: Classifier, value_range: tuple[float, float], family: str | None
) -> Classifier:
    if classifier.names_its_range:
        return classifier
    preprocess = preprocess_of(family) if family else None
    return replace(classifier, value_range=value_range, preprocess=preprocess)


def _with_defaults(
    classifier: Classifier,
    class_names: Sequence[str] | None,
    resize: str | None,
    crop_fraction: float | None,
) -> Classifier:
    if resize is None or classifier.names_its_resize:
        resize = classifier.resize
    return replace(
        classifier,
        class_names=classifier.class_names or class_names,
        resize=resize,
        crop_fraction=classifier.crop_fraction or crop_fraction,
    )

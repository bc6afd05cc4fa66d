"""From any way of naming a model to the loaded model and all that is known about it."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import TrainedOn
from keras_vac.data.manifest import Manifest
from keras_vac.formats.base import Function, ModelFormat, the_scores
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import KERAS_SUFFIXES, newest_version
from keras_vac.formats.keras_model import KerasModel, load_model, preprocess_of
from keras_vac.formats.litert_model import LiteRtModel
from keras_vac.formats.onnx_model import OnnxModel
from keras_vac.images.framing import Framing, Size
from keras_vac.records.run_folder import RunFolder


def _saved_model(path: Path) -> ModelFormat | None:
    if folder := newest_version(path):
        from keras_vac.formats.saved_model import (
            SavedModel,  # The other formats need no TensorFlow.
        )

        return SavedModel(folder)
    return None


def _keras_file(path: Path) -> ModelFormat | None:
    return KerasModel(load_model(path)) if path.suffix in KERAS_SUFFIXES else None


def _edge_file(path: Path) -> ModelFormat | None:
    runtime = {".tflite": LiteRtModel, ".onnx": OnnxModel}.get(path.suffix.lower())
    return runtime(path) if runtime and path.is_file() else None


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
    def describes_itself(self) -> bool:
        """Our runs and exports record how they are fed, and a function does its own feeding."""
        return (
            self.run is not None
            or "versions" in self.model.recorded
            or isinstance(self.model, Function)
        )

    @property
    def last_activation(self) -> str | None:
        """Our exports return logits, whatever their range."""
        return "linear" if "versions" in self.model.recorded else self.model.last_activation

    def scores_each_class(self, kind: str) -> bool:
        """Whether each class has a sigmoid of its own, so that their probabilities need not add up to 1."""
        return kind == "sigmoids" or bool(self.model.recorded.get("scores_each_class"))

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
    def input_shape(self) -> tuple[int | None, ...] | None:
        """(height, width, channels), or (height, width) for a grey model with no channel axis; None if unknown."""
        if (shape := self.model.input_shape) is None:
            return None
        is_image = isinstance(shape, tuple | list) and all(
            side is None or isinstance(side, int) for side in shape
        )
        if (
            not is_image
            or len(shape) not in (3, 4)
            or (len(shape) == 4 and shape[-1] not in (None, 1, 3))
        ):
            raise InputError(
                f"The model takes {shape}. It must take one batch of images with 1 or 3 channels, channels last. "
                "Wrap it in a function or a Keras model that does."
            )
        return tuple(shape[1:])

    def framing(self, size: Size | None = None, channels: int = 3) -> Framing:
        """The model's input. `size` and `channels` serve where it states none."""
        height, width, own_channels = (*(self.input_shape or (None, None, None)), 1)[:3]
        given = self.classifier.size
        if height and width:
            if given not in (None, (height, width)):
                raise InputError(
                    f"The model takes {height}×{width} images, not {given}. Leave image_size out."
                )
            given = height, width
        size = given or self.model.recorded.get("input", {}).get("size") or size
        if size is None:
            raise InputError(
                "The model does not state its input size. Give Classifier(image_size=) or --image_size."
            )
        crop_fraction = self.classifier.crop_fraction or 1.0
        return Framing(
            (size[0], size[1]), own_channels or channels, self.classifier.resize, crop_fraction
        )

    def prepare(self, images: Any) -> Any:
        prepared = self.classifier.prepare(images)
        return prepared[..., 0] if len(self.input_shape or ()) == 2 else prepared

    def trace(self, images: Any, **options: Any) -> Any:
        """Float32 scores for a float32 tensor in 0-255, in a form that can be differentiated."""
        return keras.ops.cast(
            the_scores(self.model.trace(self.prepare(images), **options)), "float32"
        )

    def check_class_count(self, count: int) -> None:
        names = self.classifier.class_names
        if names is not None and len(names) != count:
            raise InputError(
                f"The model has {count} classes, but {len(names)} class names. Give one name for each."
            )


def open_model(model: Any, prefer_keras: bool = False) -> OpenModel:
    """A run folder stands for its SavedModel, or for its Keras model: with `prefer_keras`, or if none can run."""
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    given, path, run = classifier.model, None, None
    if isinstance(given, str | os.PathLike):
        path = Path(given).expanduser()
        run = RunFolder.around(path)
        loaded = _loaded(_within(run, path, prefer_keras) if run else path)
    elif callable(given):
        kind = KerasModel if isinstance(given, keras.Model) else Function
        loaded = given if isinstance(given, ModelFormat) else kind(given)
    else:
        raise InputError(
            f"A {type(given).__name__} is no model. Give a Keras model, a function of a batch of images, "
            "or the path of a run folder, a SavedModel or a model file."
        )
    # What the user left unsaid comes from what the file, or else its run, recorded.
    recorded = run.config().to_json() if run and loaded.keras_model else loaded.recorded
    if "feeding" in recorded and not classifier.names_its_range:
        value_range, preprocess = (
            recorded["feeding"]["value_range"],
            recorded["feeding"]["preprocess"],
        )
        classifier = replace(
            classifier, value_range=value_range, preprocess=preprocess and preprocess_of(preprocess)
        )
    framing = recorded.get("input", {})
    described = replace(
        classifier,
        class_names=classifier.class_names or recorded.get("class_names"),
        resize=classifier.resize
        if classifier.names_its_resize
        else framing.get("resize", classifier.resize),
        crop_fraction=classifier.crop_fraction or framing.get("crop_fraction"),
    )
    return OpenModel(described, loaded, path, run)


def _within(run: RunFolder, path: Path, prefer_keras: bool) -> Path:
    is_whole_run = run.path == path.resolve()
    if is_whole_run and not run.finished:
        raise InputError(f"The run {path} has not finished. Repeat its train command to resume it.")
    is_served = run.export.exists() and find_spec("tensorflow") is not None
    if run.keras_file.exists() and (prefer_keras or (is_whole_run and not is_served)):
        return run.keras_file
    return run.export if is_whole_run else path


def _loaded(path: Path) -> ModelFormat:
    advice = "Give a run folder, a SavedModel, or a .keras, .h5, .tflite or .onnx file"
    if not path.exists():
        raise InputError(f"There is no model at {path}. {advice}.")
    for load in MODEL_LOADERS:
        if (model := load(path)) is not None:
            return model
    if path.is_dir():
        raise InputError(f"{path} holds no saved_model.pb. {advice}.")
    raise InputError(
        f"{path} is of an unknown kind. {advice}; formats that can run code when they load are not opened."
    )

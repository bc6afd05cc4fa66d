"""From any way of naming a model to a `Classifier` that holds the loaded model and all that is known about it."""

import os
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import keras

from keras_vac.classifier import Classifier
from keras_vac.data.seen import Seen
from keras_vac.errors import InputError
from keras_vac.images.framing import Framing, Size
from keras_vac.models.anatomy import family
from keras_vac.models.saved import load_model
from keras_vac.runs import RunFolder
from keras_vac.scores import the_scores
from keras_vac.serving.layout import SEEN, newest_version


@dataclass(frozen=True)
class OpenModel:
    """`kind` is "keras", "saved_model" or "function"; `source` and `run` say where it was loaded from."""

    classifier: Classifier
    kind: str
    source: Path | None = None
    run: RunFolder | None = None

    @property
    def model(self) -> Any:
        return self.classifier.model

    @property
    def family(self) -> str | None:
        if self.kind == "saved_model":
            return self.model.description.get("family")
        return family(self.model) if self.kind == "keras" else None

    @property
    def seen(self) -> Seen:
        """The images that it learnt from, as far as its run or its export records them."""
        if self.run:
            return Seen.read(self.run.seen_files, self.run.config()["data"]["images"]["train"])
        return Seen.read(self.model.folder / SEEN) if self.kind == "saved_model" else Seen()

    @property
    def preprocessor(self) -> Any:
        """What a KerasHub task applies in `predict`, and not in its call."""
        has_own_predict = self.kind == "keras" and type(self.model).predict is not keras.Model.predict
        return getattr(self.model, "preprocessor", None) if has_own_predict else None

    @property
    def input_shape(self) -> tuple[int | None, ...] | None:
        """(height, width, channels), or (height, width) for a grey model with no channel axis; None if unknown."""
        shape = None if self.kind == "function" else getattr(self.model, "input_shape", None)
        if shape is None and self.kind == "keras":  # A subclassed model remembers only how it was built.
            shape = (self.model.get_build_config() or {}).get("input_shape")
        if shape is None:
            return None
        is_image = isinstance(shape, tuple | list) and all(side is None or isinstance(side, int) for side in shape)
        if not is_image or len(shape) not in (3, 4) or (len(shape) == 4 and shape[-1] not in (None, 1, 3)):
            raise InputError(
                f"The model takes {shape}. It must take one batch of images with 1 or 3 channels, channels last. "
                "Wrap it in a function or a Keras model that does."
            )
        return tuple(shape[1:])

    def framing(self, size: Size | None = None, channels: int = 3) -> Framing:
        """The model's input. `size` and `channels` serve where it states none."""
        height, width, own_channels = (*(self.input_shape or (None, None, None)), 1)[:3]
        given = self.classifier.size
        if not (height and width):
            given = given or getattr(self.preprocessor, "image_size", None)
        if height and width:
            if given not in (None, (height, width)):
                raise InputError(f"The model takes {height}×{width} images, not {given}. Leave image_size out.")
            given = height, width
        size = given or size
        if size is None:
            raise InputError("The model does not state its input size. Give Classifier(image_size=) or --image_size.")
        return Framing(
            (size[0], size[1]), own_channels or channels, self.classifier.resize, self.classifier.crop_fraction or 1.0
        )

    def prepare(self, images: Any) -> Any:
        prepared = self.classifier.prepare(images)
        if self.preprocessor is not None:
            return self.preprocessor(prepared)
        return prepared[..., 0] if len(self.input_shape or ()) == 2 else prepared

    def trace(self, images: Any) -> Any:
        """Float32 scores for a float32 tensor in 0-255, in a form that can be differentiated."""
        batch = self.prepare(images)
        if self.kind == "keras":
            scores = self.model(batch, training=False)
        else:
            scores = self.model.trace(batch) if self.kind == "saved_model" else self.model(batch)
        return keras.ops.cast(the_scores(scores), "float32")

    @property
    def last_activation(self) -> str | None:
        """The name of a Keras model's final activation. It tells a one-unit logit from a one-unit probability."""
        layer = self.model
        while isinstance(layer, keras.Model) and layer.layers and hasattr(layer, "input_shape"):
            layer = layer.layers[-1]
        return getattr(getattr(layer, "activation", None), "__name__", None) if self.kind == "keras" else None

    def check_class_count(self, count: int) -> None:
        names = self.classifier.class_names
        if names is not None and len(names) != count:
            raise InputError(f"The model has {count} classes, but {len(names)} class names. Give one name for each.")


def open_model(model: Any, prefer_keras: bool = False) -> OpenModel:
    """A run folder stands for its SavedModel, or for its Keras model: with `prefer_keras`, or if none can run."""
    classifier = model if isinstance(model, Classifier) else Classifier(model)
    if isinstance(classifier.model, keras.Model):
        return OpenModel(classifier, "keras")
    if callable(classifier.model):
        return OpenModel(classifier, "function")
    if not isinstance(classifier.model, str | os.PathLike):
        raise InputError(
            f"A {type(classifier.model).__name__} is no model. Give a Keras model, a function of a batch of images, "
            "or the path of a run folder, a SavedModel or a .keras file."
        )

    path = Path(classifier.model).expanduser()
    if not path.exists():
        raise InputError(f"There is no model at {path}. Give a run folder, a SavedModel or a .keras file.")
    run = RunFolder.around(path)
    is_run = run is not None and run.path == path.resolve()
    if run and is_run and not run.finished:
        raise InputError(f"The run {path} has not finished. Repeat its train command to resume it.")
    is_served = run is not None and run.export.exists() and find_spec("tensorflow") is not None
    if path.is_file() or (run and run.keras_file.exists() and (prefer_keras or (is_run and not is_served))):
        described = _described(classifier, load_model(path), run.config() if run else {})
        return OpenModel(described, "keras", path, run)

    folder = newest_version(run.export if run and is_run else path)
    if folder is None:
        raise InputError(f"{path} holds no saved_model.pb. Give a run folder, a SavedModel or a .keras file.")
    from keras_vac.serving.load import SavedModel  # Keras models and functions need no TensorFlow.

    saved = SavedModel(folder)
    return OpenModel(_described(classifier, saved, saved.description), "saved_model", path, run)


def _described(classifier: Classifier, model: Any, recorded: dict[str, Any]) -> Classifier:
    """Fill in what the user left unsaid from what a run or an export recorded."""
    framing = recorded.get("input", {})
    return replace(
        classifier,
        model=model,
        class_names=classifier.class_names or recorded.get("class_names"),
        resize=framing.get("resize", "crop") if classifier.resize == "crop" else classifier.resize,
        crop_fraction=classifier.crop_fraction or framing.get("crop_fraction"),
    )

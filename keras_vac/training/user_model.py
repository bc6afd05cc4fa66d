"""A model that the user already has, as the source of a run."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.data.classes import match_classes
from keras_vac.data.seen import Seen
from keras_vac.data.split import Split
from keras_vac.formats.base import SEVERAL_OUTPUTS, as_logits
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.compilation import save_compiled_like
from keras_vac.formats.keras_model import KerasModel, preprocess_of
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import Framing
from keras_vac.layers.patch_embedding import Tensor
from keras_vac.models.catalog import NETWORKS
from keras_vac.models.inspection import all_layers
from keras_vac.training.recipes import OwnModel
from keras_vac.training.request import Request
from keras_vac.training.settings import Settings

# What a run decided about its data holds for the run that goes on from it.
_INHERITED = ("classes", "columns", "resplit", "split_seed", "crop", "min_crop_area", "flip", "label_smoothing")
_SMALL_SIDE = 64
_SMALL_MODEL = 1_000_000
_NORM_MOMENTUM = 0.9


def open_for_training(request: Request) -> OpenModel:
    """Refuse a model that cannot be trained, before the data are read."""
    opened = open_model(request.own_model, prefer_keras=True)
    model = opened.model.keras_model
    if model is None:
        raise InputError(
            "Training needs the Keras model, and an export or a function cannot be trained. Give a run folder, the "
            ".keras file that model.save() writes, or in Python the keras.Model itself."
        )
    if not model.weights:
        raise InputError(f"{model.name} has no weights. Give a model that has been built and trained.")
    _check_one_head(model)
    if opened.run and opened.run.path == request.output.resolve():
        raise InputError(
            f"{request.output} holds the model to start from, which stays as it is. Choose another --output."
        )
    _check_layers_are_kept(request.choices)
    if "image_size" in request.choices:
        return replace(opened, classifier=replace(opened.classifier, image_size=request.choices["image_size"]))
    return opened


def _check_one_head(model: keras.Model) -> None:
    """Training one head would spoil the others."""
    if len(getattr(model, "outputs", None) or ()) < 2:
        return
    is_one_in_two_forms = isinstance(model.output, Mapping) and set(model.output) == {"logits", "probabilities"}
    if not is_one_in_two_forms:
        raise InputError(SEVERAL_OUTPUTS)


def _check_layers_are_kept(choices: Mapping[str, Any]) -> None:
    flags = [name for name in ("equalize", "patch_norm", "patch_size", "precision") if choices.get(name)]
    if choices.get("method") in ("cbs", "fixres"):
        flags.append("method")
    if flags:
        raise InputError(f"--{flags[0]} would change your model's layers, which are kept. Leave it out.")


def inherited_settings(opened: OpenModel) -> dict[str, Any]:
    settings = opened.run.config()["settings"] if opened.run else {}
    return {name: value for name, value in settings.items() if name in _INHERITED}


def weights_digest(model: keras.Model) -> str:
    return hashlib.sha256(b"".join(weight.tobytes() for weight in model.get_weights())).hexdigest()[:12]


def fed_as_before(opened: OpenModel, earlier: Mapping[str, Any]) -> OpenModel:
    """A run that resumes feeds its model as it began to, where the user does not say otherwise."""
    classifier = opened.classifier
    if not classifier.names_its_range:
        name = earlier["feeding"]["preprocess"]
        preprocess = preprocess_of(name) if name else None
        classifier = replace(classifier, value_range=earlier["feeding"]["value_range"], preprocess=preprocess)
    if not classifier.names_its_resize:
        classifier = replace(classifier, resize=earlier["input"]["resize"])
    return replace(opened, classifier=classifier)


@dataclass(frozen=True)
class UserModel:
    """It is trained in place, which needs no copy and so suits any make, and is then put back as it was."""

    given: Classifier
    predictor: Predictor
    digest: str

    @property
    def opened(self) -> OpenModel:
        return self.predictor.opened

    @property
    def class_count(self) -> int:
        return self.predictor.class_count

    @property
    def scores_each_class(self) -> bool:
        return self.predictor.scores_each_class

    @property
    def seen(self) -> Seen | None:
        return self.opened.seen or None

    @property
    def trained_on(self) -> Mapping[str, list[str]] | None:
        return self.opened.trained_on

    @property
    def own_model(self) -> OwnModel:
        size = self.predictor.framing.size
        layers = all_layers(self.opened.model.keras_model)
        policies = {layer.dtype_policy.name for layer in layers}
        precision = next((name for name in ("mixed_float16", "mixed_bfloat16") if name in policies), "float32")
        # Nothing says that a foreign model's classes survive a mirror.
        usual = {"flip": False, "crop": "nudge" if min(size) <= _SMALL_SIDE else "resized"}
        has_frozen_norms = any(not norm.trainable for norm in _batch_norms(self.opened.model.keras_model))
        return OwnModel(
            settings={**usual, **inherited_settings(self.opened), "image_size": size, "precision": precision},
            may_be_pretrained_transformer=self.opened.model.family == "transformer" and not self._is_from_scratch,
            is_small=self.opened.model.keras_model.count_params() < _SMALL_MODEL and max(size) <= _SMALL_SIDE,
            suits_the_recipes=self.opened.run is not None and not has_frozen_norms,
        )

    @property
    def _is_from_scratch(self) -> bool:
        """Only a run folder can show this. Each run that goes on from it passes it on."""
        if not self.opened.run:
            return False
        config = self.opened.run.config()
        return config.get("from_scratch", False) or config["settings"]["model"] in NETWORKS

    def relabelled(self, split: Split) -> Split:
        """With the model's own classes, in its own order."""
        names = self.opened.classifier.class_names
        classes = match_classes(split, "the model", names, self.class_count)
        class_names = tuple(classes.names) if names or split.class_names else None
        return replace(split, labels=classes.targets, class_names=class_names)

    def framing(self, settings: Settings) -> Framing:
        return self.predictor.framing

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model:
        return self.opened.model.keras_model

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        if self.predictor.framing.channels == 1:
            images = keras.ops.image.rgb_to_grayscale(images)
        network = self.opened.model
        assert isinstance(network, KerasModel)
        with network.returning_logits() as gives_logits:
            scores = self.opened.trace(images, training=training)
        return as_logits(scores, "logits" if gives_logits else self.predictor.outputs, keras.ops)

    @contextmanager
    def in_training(self, model: keras.Model, settings: Settings) -> Iterator[None]:
        """Damage is undone in the early layers, so frozen ones learn too. A frozen norm keeps its statistics.

        A model that learns its own answers runs as it did when it gave them: with no dropout, and every norm frozen.
        """
        layers = [(layer, layer.trainable) for layer in all_layers(model)]
        weights = [(weight, weight.trainable) for weight in model.weights]
        momenta = [(norm, norm.momentum) for norm in _batch_norms(model)]
        frozen_norms = [norm for norm in _batch_norms(model) if settings.distil or not norm.trainable]
        dropouts = [(one, one.rate) for one, _ in layers if settings.distil and isinstance(one, keras.layers.Dropout)]
        try:
            for dropout, _ in dropouts:
                dropout.rate = 0.0
            for layer, _ in layers:  # A model that is trainable already passes nothing on.
                layer.trainable = True
            for norm, momentum in momenta:  # So that it keeps up with a short run.
                norm.momentum = min(momentum, _NORM_MOMENTUM)
            for norm in frozen_norms:
                _train_only_scale_and_offset(norm)
            _seed_random_layers(model, settings.seed)
            yield
        finally:
            for holder, trainable in (*layers, *weights):  # Outer layers come first, since they set those within.
                holder.trainable = trainable
            for norm, momentum in momenta:
                norm.momentum = momentum
            for dropout, rate in dropouts:
                dropout.rate = rate

    @contextmanager
    def lent(self) -> Iterator[None]:
        values = [(variable, np.array(variable.numpy())) for variable in self.opened.model.keras_model.variables]
        try:
            yield
        finally:
            for variable, value in values:
                variable.assign(value)

    def result(self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None) -> Classifier:
        return replace(self.opened.classifier, model=model, class_names=class_names, image_size=settings.image_size)

    def save(self, result: Classifier, file: Path) -> None:
        save_compiled_like(result.model, self.opened.source, file)

    def as_given(self) -> Classifier:
        return replace(self.opened.classifier, model=self.given.model)

    def record(self, settings: Settings) -> dict[str, Any]:
        described = self.predictor.description()["input"]
        feeding = {key: described[key] for key in ("value_range", "preprocess")}
        return {"feeding": feeding, "from_scratch": self._is_from_scratch, "model_revision": None}

    def fingerprint(self, of_data: str) -> str:
        return f"{of_data} and model {self.digest}"


def _batch_norms(model: keras.Model) -> list[keras.layers.BatchNormalization]:
    return [layer for layer in all_layers(model) if isinstance(layer, keras.layers.BatchNormalization)]


def _train_only_scale_and_offset(norm: keras.layers.BatchNormalization) -> None:
    """A norm that is not trainable uses its stored statistics, whatever its weights' own flags say."""
    weights = norm.trainable_weights
    norm.trainable = False
    for weight in weights:
        weight.trainable = True


def _seed_random_layers(model: keras.Model, seed: int) -> None:
    """Dropout and its like draw their seeds when they are built or loaded, differently each time."""
    weights = {id(weight) for weight in model.weights}
    states = [variable for variable in model.variables if id(variable) not in weights]
    random = np.random.default_rng(seed)
    for state in states:
        if state.name == "seed_generator_state":
            state.assign(np.array([random.integers(2**31), 0], state.dtype))

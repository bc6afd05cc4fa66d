"""A model that the user already has, as the source of a run."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import keras

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Tensor
from keras_vac.data.classes import match_classes
from keras_vac.data.manifest import Manifest
from keras_vac.data.split import Split
from keras_vac.formats.base import SEVERAL_OUTPUTS, as_logits
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.compilation import save_compiled_like
from keras_vac.formats.keras_model import KerasModel, preprocess_of
from keras_vac.formats.opening import OpenModel, open_model
from keras_vac.formats.predictor import Predictor
from keras_vac.images.framing import Framing
from keras_vac.records.config import Feeding, RunConfig
from keras_vac.records.settings import Settings
from keras_vac.training.choices import Choices, check_layers_are_kept
from keras_vac.training.precision import precision_of
from keras_vac.training.request import Request
from keras_vac.training.resolving import SMALL_SIDE, OwnModel
from keras_vac.training.source import Origin
from keras_vac.training.unfreezing import batch_norms, restored_afterwards, unfrozen

# What a run decided about its data holds for the run that goes on from it.
_INHERITED = (
    "classes",
    "columns",
    "resplit",
    "split_seed",
    "crop",
    "min_crop_area",
    "flip",
    "label_smoothing",
)
_SMALL_MODEL = 1_000_000


def open_for_training(request: Request) -> OpenModel:
    """Refuse a model that cannot be trained, before the data are read."""
    opened = open_model(request.own_model, prefer_keras=True)
    model = opened.model.keras_model
    if model is None:
        raise InputError(
            "Training needs the Keras model, and an export or a function cannot be trained. Give a "
            "run folder, the .keras file that model.save() writes, or in Python the keras.Model "
            "itself."
        )
    if not model.weights:
        raise InputError(
            f"{model.name} has no weights. Give a model that has been built and trained."
        )
    _check_one_head(model)
    if opened.run and opened.run.path == request.output.resolve():
        raise InputError(
            f"{request.output} holds the model to start from, which stays as it is. "
            "Choose another --output."
        )
    check_layers_are_kept(request.choices)
    if "image_size" not in request.choices:
        return opened
    sized = replace(opened.classifier, image_size=request.choices["image_size"])
    return replace(opened, classifier=sized)


def _check_one_head(model: keras.Model) -> None:
    """Training one head would spoil the others."""
    outputs = getattr(model, "outputs", None) or ()
    if len(outputs) < 2:
        return
    names = set(model.output) if isinstance(model.output, Mapping) else set()
    if names != {"logits", "probabilities"}:  # Those are one head in two forms.
        raise InputError(SEVERAL_OUTPUTS)


def inherited_settings(opened: OpenModel) -> Choices:
    if opened.run is None:
        return {}
    settings = opened.run.config().settings
    return {name: getattr(settings, name) for name in _INHERITED}


def weights_digest(opened: OpenModel) -> str:
    summary = hashlib.sha256()
    for weight in opened.model.keras_model.get_weights():
        summary.update(weight.tobytes())
    return summary.hexdigest()[:12]


def fed_as_before(opened: OpenModel, earlier: RunConfig) -> OpenModel:
    """A run that resumes feeds its model as it began to, where the user does not say otherwise."""
    classifier = opened.classifier
    feeding = earlier.feeding
    if feeding and not classifier.names_its_range:
        preprocess = preprocess_of(feeding.preprocess) if feeding.preprocess else None
        classifier = replace(classifier, value_range=feeding.value_range, preprocess=preprocess)
    if not classifier.names_its_resize:
        classifier = replace(classifier, resize=earlier.input.resize)
    return replace(opened, classifier=classifier)


@dataclass(frozen=True)
class UserModel:
    """It is trained in place, which suits a model of any make, and is then put back as it was.

    Attributes:
        given: As the user named it.
        digest: Of its weights before the run.
    """

    given: Classifier
    predictor: Predictor
    digest: str
    gives_logits_of_pixels = False

    @classmethod
    def of(cls, request: Request, predictor: Predictor) -> "UserModel":
        assert request.own_model is not None
        return cls(request.own_model, predictor, weights_digest(predictor.opened))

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
    def seen(self) -> Manifest | None:
        """The pictures that it has learnt from, or None if they are unknown."""
        return self.opened.seen or None

    def facts(self) -> OwnModel:
        model = self._keras_model
        size = self.predictor.framing.size
        is_transformer = self.opened.model.family == "transformer"
        has_frozen_norms = any(not norm.trainable for norm in batch_norms(model))
        return OwnModel(
            image_size=size,
            precision=precision_of(model),
            inherited=inherited_settings(self.opened),
            may_be_pretrained_transformer=is_transformer and not self._is_from_scratch,
            is_small=model.count_params() < _SMALL_MODEL and max(size) <= SMALL_SIDE,
            suits_the_recipes=self.opened.run is not None and not has_frozen_norms,
        )

    def relabelled(self, split: Split) -> Split:
        """With the model's own classes, in its own order."""
        names = self.opened.classifier.class_names
        classes = match_classes(split, "the model", names, self.class_count)
        class_names = tuple(classes.names) if names or split.class_names else None
        return replace(split, labels=classes.targets, class_names=class_names)

    def as_given(self) -> Classifier:
        """The model before the run, fed as the run found that it should be."""
        return replace(self.opened.classifier, model=self.given.model)

    def framing(self, settings: Settings) -> Framing:
        return self.predictor.framing

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model:
        return self._keras_model

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        if self.predictor.framing.channels == 1:
            images = keras.ops.image.rgb_to_grayscale(images)
        network = self.opened.model
        assert isinstance(network, KerasModel)
        with network.returning_logits() as gives_logits:
            scores = self.opened.trace(images, training=training)
        kind = "logits" if gives_logits else self.predictor.outputs
        return as_logits(scores, kind, keras.ops)

    def in_training(self, model: keras.Model, settings: Settings) -> AbstractContextManager[None]:
        # A model that learns its own answers runs as it did when it gave them.
        return unfrozen(model, settings.seed, as_in_inference=bool(settings.distil))

    def lent(self) -> AbstractContextManager[None]:
        return restored_afterwards(self._keras_model.variables)

    def result(
        self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None
    ) -> Classifier:
        return replace(
            self.opened.classifier,
            model=model,
            class_names=class_names,
            image_size=settings.image_size,
        )

    def save(self, result: Classifier, file: Path) -> None:
        save_compiled_like(result.model, self.opened.source, file)

    def origin(self) -> Origin:
        described = self.predictor.description()["input"]
        black, white = described["value_range"]
        return Origin(
            from_scratch=self._is_from_scratch,
            feeding=Feeding((black, white), described["preprocess"]),
            trained_on=self.opened.trained_on,
        )

    def fingerprint(self, of_data: str) -> str:
        return f"{of_data} and model {self.digest}"

    @property
    def _keras_model(self) -> keras.Model:
        return self.opened.model.keras_model

    @property
    def _is_from_scratch(self) -> bool:
        """Only a run folder can show this. Each run that goes on from it passes it on."""
        return self.opened.run is not None and self.opened.run.config().from_scratch

"""The sources that build one of our networks: from scratch, or around pretrained weights."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np

from keras_vac import models
from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images, Tensor
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier
from keras_vac.images.framing import Framing
from keras_vac.layers import Equalizer
from keras_vac.models.catalog import NETWORKS, is_pretrained
from keras_vac.models.inspection import all_layers
from keras_vac.models.pretrained.load import pretrained_network
from keras_vac.models.pretrained.source import Source as StoredWeights
from keras_vac.records.settings import Settings
from keras_vac.training.methods import METHODS
from keras_vac.training.source import Origin, Source

_CALIBRATION_IMAGES = 32


@dataclass(frozen=True)
class _NewNetwork(ABC):
    name: str
    class_count: int
    gives_logits_of_pixels = True
    scores_each_class = False

    @abstractmethod
    def _network(self, settings: Settings, train: Split) -> keras.Model: ...

    def framing(self, settings: Settings) -> Framing:
        return settings.framing

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model:
        keras.utils.set_random_seed(settings.seed)
        users_policy = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = self._network(settings, train)
            if settings.equalize:
                model = _with_equalizer(model)
            return METHODS[settings.method].network(model)
        finally:
            keras.config.set_dtype_policy(users_policy)

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        return model(images, training=training)

    def in_training(self, model: keras.Model, settings: Settings) -> AbstractContextManager[None]:
        return nullcontext()

    def lent(self) -> AbstractContextManager[None]:
        return nullcontext()

    def result(
        self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None
    ) -> Classifier:
        """A float32 copy with no optimizer and no tie to a distribution strategy."""
        copy = keras.Model.from_config(model.get_config())
        copy.set_weights(model.get_weights())
        for layer in all_layers(copy):
            layer.dtype_policy = "float32"
            layer.trainable = True  # FixRes leaves most of them frozen.
        crop_fraction = settings.framing.crop_fraction
        return Classifier(copy, (0, 255), class_names=class_names, crop_fraction=crop_fraction)

    def save(self, result: Classifier, file: Path) -> None:
        keras.saving.save_model(result.model, file)

    def fingerprint(self, of_data: str) -> str:
        return of_data


class Scratch(_NewNetwork):
    """A network of the catalogue, with random weights."""

    def _network(self, settings: Settings, train: Split) -> keras.Model:
        options = _shared_options(settings, self.class_count)
        if settings.patch_size:
            options["patch_size"] = settings.patch_size
        return models.build(self.name, **options)

    def origin(self) -> Origin:
        return Origin(from_scratch=True)


class Pretrained(_NewNetwork):
    """Weights from Hugging Face or a folder, under a new head."""

    def _network(self, settings: Settings, train: Split) -> keras.Model:
        if settings.patch_size:
            raise InputError(
                "A pretrained model's patch size is fixed by its weights. Leave --patch_size out."
            )
        options = _shared_options(settings, self.class_count)
        if settings.patch_norm in ("pre", "dual"):
            options["images"] = _calibration_images(settings, train)
        return models.load_pretrained(self.name, **options)

    def origin(self) -> Origin:
        return Origin(from_scratch=False, revision=StoredWeights(self.name).commit())


def new_network(name: str, class_count: int) -> Source:
    if is_pretrained(name):
        return Pretrained(name, class_count)
    return Scratch(name, class_count)


def is_transformer_by_config(name: str) -> bool:
    """A checkpoint's name may say anything, so its configuration decides."""
    if is_pretrained(name):
        return pretrained_network(name).is_transformer
    return NETWORKS[name].is_transformer


def _shared_options(settings: Settings, class_count: int) -> dict[str, Any]:
    options: dict[str, Any] = {"image_size": settings.image_size, "num_classes": class_count}
    if settings.patch_norm:
        options["patch_norm"] = settings.patch_norm
    return options


def _calibration_images(settings: Settings, train: Split) -> Images:
    sample = train.limited(_CALIBRATION_IMAGES, settings.seed)
    return np.stack([settings.framing(sample.picture(index)) for index in range(len(sample))])


def _with_equalizer(model: keras.Model) -> keras.Model:
    """In the same graph and not around it, so that the model's layers are found where they were."""
    first = model.get_layer("normalise")
    equalizer = Equalizer(name="equalizer")

    def call(layer: keras.Layer, inputs: Tensor, *arguments: object, **options: object) -> Tensor:
        if layer is first:
            inputs = equalizer(inputs)
        return layer(inputs, *arguments, **options)

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)

"""Where a run's model comes from: a network that is built or downloaded, or one that the user already has."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import keras
import numpy as np

from keras_vac import models
from keras_vac._utils.errors import InputError
from keras_vac.data.seen import Seen
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier
from keras_vac.images.framing import Framing
from keras_vac.layers import Equalizer
from keras_vac.layers.patch_embedding import Tensor
from keras_vac.models.catalog import NETWORKS, is_pretrained
from keras_vac.models.inspection import all_layers
from keras_vac.models.pretrained.load import pretrained_network
from keras_vac.models.pretrained.source import Source as Checkpoint
from keras_vac.training.methods import METHODS
from keras_vac.training.recipes import OwnModel
from keras_vac.training.settings import Settings

_CALIBRATION_IMAGES = 32


class Source(Protocol):
    @property
    def class_count(self) -> int: ...

    @property
    def seen(self) -> Seen | None:
        """The pictures that it has learnt from, or None if they are unknown."""

    @property
    def trained_on(self) -> Mapping[str, list[str]] | None:
        """The damage that it has learnt from, as `Damage.record` gives it."""

    @property
    def own_model(self) -> OwnModel | None:
        """What the settings must know of a model of the user's."""

    @property
    def scores_each_class(self) -> bool:
        """Whether each logit is that of a sigmoid of its own."""

    def framing(self, settings: Settings) -> Framing: ...

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model: ...

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        """For RGB in 0-255."""

    def in_training(self, model: keras.Model, settings: Settings) -> AbstractContextManager[None]:
        """While it lasts, the model may be trained."""

    def lent(self) -> AbstractContextManager[None]:
        """Once it ends, whatever the user gave is as it was."""

    def result(self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None) -> Classifier:
        """The trained model, to be saved and exported."""

    def save(self, result: Classifier, file: Path) -> None: ...

    def as_given(self) -> Classifier:
        """The model before the run."""

    def record(self, settings: Settings) -> dict[str, Any]:
        """Its entries in `config.json`."""

    def fingerprint(self, of_data: str) -> str: ...


@dataclass(frozen=True)
class NewNetwork:
    """From scratch, or with pretrained weights under a new head."""

    class_count: int
    seen = Seen()
    trained_on = None
    own_model = None
    scores_each_class = False

    def framing(self, settings: Settings) -> Framing:
        return settings.framing

    def model(self, settings: Settings, train: Split, precision: str) -> keras.Model:
        keras.utils.set_random_seed(settings.seed)
        before = keras.config.dtype_policy()
        keras.config.set_dtype_policy(precision)
        try:
            model = _network(settings, train, self.class_count)
            if settings.equalize:
                model = _with_equalizer(model)
            return METHODS[settings.method].network(model)
        finally:
            keras.config.set_dtype_policy(before)

    def logits(self, model: keras.Model, images: Tensor, training: bool) -> Tensor:
        return model(images, training=training)

    @contextmanager
    def in_training(self, model: keras.Model, settings: Settings) -> Iterator[None]:
        yield

    @contextmanager
    def lent(self) -> Iterator[None]:
        yield

    def result(self, model: keras.Model, settings: Settings, class_names: tuple[str, ...] | None) -> Classifier:
        """A float32 copy with no optimizer and no tie to a distribution strategy."""
        copy = keras.Model.from_config(model.get_config())
        copy.set_weights(model.get_weights())
        for layer in all_layers(copy):
            layer.dtype_policy = "float32"
            layer.trainable = True  # FixRes leaves most of them frozen.
        return Classifier(copy, (0, 255), class_names=class_names, crop_fraction=settings.framing.crop_fraction)

    def save(self, result: Classifier, file: Path) -> None:
        keras.saving.save_model(result.model, file)

    def as_given(self) -> Classifier:
        raise InputError("A new network has no earlier self to compare with. Give a trained model.")

    def record(self, settings: Settings) -> dict[str, Any]:
        revision = Checkpoint(settings.model).commit() if is_pretrained(settings.model) else None
        return {"model_revision": revision}

    def fingerprint(self, of_data: str) -> str:
        return of_data


def is_transformer_by_config(model: str) -> bool:
    """A checkpoint's name may say anything, so its configuration decides."""
    return pretrained_network(model).is_transformer if is_pretrained(model) else NETWORKS[model].is_transformer


def _network(settings: Settings, train: Split, class_count: int) -> keras.Model:
    options: dict[str, Any] = {"image_size": settings.image_size, "num_classes": class_count}
    if settings.patch_norm:
        options["patch_norm"] = settings.patch_norm
    if not is_pretrained(settings.model):
        if settings.patch_size:
            options["patch_size"] = settings.patch_size
        return models.build(settings.model, **options)

    if settings.patch_size:
        raise InputError("A pretrained model's patch size is fixed by its weights. Leave --patch_size out.")
    if settings.patch_norm in ("pre", "dual"):
        sample = train.limited(_CALIBRATION_IMAGES, settings.seed)
        options["images"] = np.stack([settings.framing(sample.picture(index)) for index in range(len(sample))])
    return models.load_pretrained(settings.model, **options)


def _with_equalizer(model: keras.Model) -> keras.Model:
    """In the same graph and not around it, so that the model's layers are found where they were."""
    first = model.get_layer("normalise")
    equalizer = Equalizer(name="equalizer")

    def call(layer: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        return layer(equalizer(inputs) if layer is first else inputs, *arguments, **options)

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)

"""The model that a run trains, and how it is compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_vac import models
from keras_vac._utils.errors import InputError
from keras_vac.layers import Equalizer
from keras_vac.methods import AdversarialTraining
from keras_vac.models.catalog import is_pretrained
from keras_vac.models.inspection import all_layers
from keras_vac.training.hardware import Execution
from keras_vac.training.inputs import Inputs
from keras_vac.training.methods import METHODS
from keras_vac.training.optimizers import SharedLossScale, make_optimizer
from keras_vac.training.settings import Settings

_CALIBRATION_IMAGES = 32


def make_model(settings: Settings, inputs: Inputs, precision: str) -> keras.Model:
    keras.utils.set_random_seed(settings.seed)
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(precision)
    try:
        model = _network(settings, inputs)
        model = _with_equalizer(model) if settings.equalize else model
        return METHODS[settings.method].network(model)
    finally:
        keras.config.set_dtype_policy(before)


def _network(settings: Settings, inputs: Inputs) -> keras.Model:
    options: dict[str, Any] = {"image_size": settings.image_size, "num_classes": inputs.class_count}
    if settings.patch_norm:
        options["patch_norm"] = settings.patch_norm
    if not is_pretrained(settings.model):
        if settings.patch_size:
            options["patch_size"] = settings.patch_size
        return models.build(settings.model, **options)

    if settings.patch_size:
        raise InputError("A pretrained model's patch size is fixed by its weights. Leave --patch_size out.")
    if settings.patch_norm in ("pre", "dual"):
        sample = inputs.train.limited(_CALIBRATION_IMAGES, settings.seed)
        options["images"] = np.stack([settings.framing(sample.picture(index)) for index in range(len(sample))])
    return models.load_pretrained(settings.model, **options)


def _with_equalizer(model: keras.Model) -> keras.Model:
    """In the same graph and not around it, so that the model's layers are found where they were."""
    first, equalizer = model.get_layer("normalise"), Equalizer(name="equalizer")

    def call(layer: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        return layer(equalizer(inputs) if layer is first else inputs, *arguments, **options)

    return keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=call)


def for_inference(model: keras.Model, weights: list[np.ndarray]) -> keras.Model:
    """A float32 copy with no optimizer and no tie to a distribution strategy."""
    copy = keras.Model.from_config(model.get_config())
    copy.set_weights(weights)
    for layer in all_layers(copy):
        layer.dtype_policy = "float32"
        layer.trainable = True  # FixRes leaves most of them frozen.
    return copy


@dataclass(frozen=True)
class Compiler:
    """`prepare` adds the stages of the input pipeline that run on the device."""

    steps_per_epoch: int
    execution: Execution
    prepare: Callable[[keras.Model], keras.Model]

    def __call__(self, model: keras.Model, settings: Settings) -> keras.Model:
        usual = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        loss = METHODS[settings.method].loss(model, settings) or usual
        model = self.prepare(model)
        if "adversarial" in settings.augment:
            model = AdversarialTraining(model)
        optimizer = make_optimizer(settings, self.steps_per_epoch, model)
        if self.execution.precision == "mixed_float16":
            optimizer = SharedLossScale(optimizer)
        execution = {"jit_compile": self.execution.xla, "steps_per_execution": self.execution.steps_per_execution}
        model.compile(optimizer, loss, metrics=[keras.metrics.CategoricalAccuracy("accuracy")], **execution)
        optimizer.build(model.trainable_variables)  # A checkpoint restores its variables before the first step.
        return model

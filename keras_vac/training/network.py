"""The model that a run trains, and how it is compiled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_vac import models
from keras_vac._utils.errors import InputError
from keras_vac.formats.base import as_logits
from keras_vac.layers import Equalizer
from keras_vac.methods import AdversarialTraining
from keras_vac.models.catalog import is_pretrained
from keras_vac.models.inspection import all_layers
from keras_vac.training.batches import Batches
from keras_vac.training.hardware import Execution
from keras_vac.training.inputs import Inputs
from keras_vac.training.methods import METHODS
from keras_vac.training.optimizers import SharedLossScale, make_optimizer
from keras_vac.training.settings import Settings
from keras_vac.training.start import Start
from keras_vac.training.teaching import Anchored, Student, accuracy, fit_head, tune_only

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


def to_fit(model: keras.Model, inputs: Inputs, batches: Batches, start: Start | None) -> tuple[keras.Model, float]:
    """What trains `model`, and the variance of the features that it is anchored to. It sets the batches' targets."""
    settings, variance = batches.settings, 1.0
    if settings.tune < 1:
        tune_only(model, settings.tune)
    if not (start or settings.probe or settings.anchor):
        return model, variance

    def logits(images: Any, training: bool) -> Any:
        if not start:
            return model(images, training=training)
        if start.predictor.framing.channels == 1:
            images = keras.ops.image.rgb_to_grayscale(images)
        return as_logits(start.opened.trace(images, training=training), start.predictor.outputs, keras.ops)

    student = Student(model, logits, inputs.class_count, anchored=bool(settings.anchor))
    if settings.probe or settings.anchor:
        features = student.features_of(inputs.train, batches.framing)
        if settings.probe:
            rows = inputs.train.evened(np.random.default_rng(settings.seed)) if settings.balance else slice(None)
            fit_head(model, features[rows], inputs.train.labels[rows])
        if settings.anchor:
            labels = batches.one_hot(inputs.train.labels) if inputs.answers is None else inputs.answers
            batches.targets, variance = np.hstack([labels, features]), float(features.var(axis=0).mean()) or 1.0
    return student.as_model(batches.framing), variance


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
    feature_variance: float = 1.0

    def __call__(self, model: keras.Model, settings: Settings) -> keras.Model:
        usual = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        loss = METHODS[settings.method].loss(model, settings) or usual
        class_count = model.output_shape[-1]
        loss = Anchored(loss, class_count, settings.anchor / self.feature_variance) if settings.anchor else loss
        model = self.prepare(model)
        if "adversarial" in settings.augment:
            model = AdversarialTraining(model)
        optimizer = make_optimizer(settings, self.steps_per_epoch, model)
        if self.execution.precision == "mixed_float16":
            optimizer = SharedLossScale(optimizer)
        execution = {"jit_compile": self.execution.xla, "steps_per_execution": self.execution.steps_per_execution}
        model.compile(optimizer, loss, metrics=[accuracy(class_count)], **execution)
        optimizer.build(model.trainable_variables)  # A checkpoint restores its variables before the first step.
        return model

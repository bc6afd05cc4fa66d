"""What is compiled and fitted for which epochs. Only FixRes needs more than one phase."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import keras

from keras_vac.evaluation.gradients import require_gradients
from keras_vac.methods import AdversarialTraining, SuperLoss, at_resolution, freeze_features
from keras_vac.training.hardware import Execution
from keras_vac.training.optimizers import SharedLossScale, make_optimizer
from keras_vac.training.settings import Settings

# The curriculum paper gives none of these.
_FIXRES_SCALE, _FIXRES_TUNING_SHARE, _FIXRES_TUNING_RATE = 28 / 32, 0.1, 0.01
_MANY_CLASSES, _SUPERLOSS_FOR_MANY = 100, 0.25


@dataclass(frozen=True)
class Phase:
    """`compile` returns the model to fit until `last_epoch`. It trains the weights of the run's own model."""

    last_epoch: int
    compile: Callable[[], keras.Model]


@dataclass(frozen=True)
class Compiler:
    """`prepare` adds the stages of the input pipeline that run on the device."""

    steps_per_epoch: int
    execution: Execution
    prepare: Callable[[keras.Model], keras.Model]

    def __call__(self, model: keras.Model, settings: Settings) -> keras.Model:
        loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        if settings.method == "superloss":
            regularisation = _SUPERLOSS_FOR_MANY if model.output_shape[-1] >= _MANY_CLASSES else 1.0
            loss = SuperLoss(regularisation, label_smoothing=settings.label_smoothing)
        model = self.prepare(model)
        if "adversarial" in settings.augment:
            model = AdversarialTraining(model)
        optimizer = make_optimizer(settings, self.steps_per_epoch, model)
        if self.execution.precision == "mixed_float16":
            optimizer = SharedLossScale(optimizer)
        model.compile(
            optimizer,
            loss,
            metrics=[keras.metrics.CategoricalAccuracy("accuracy")],
            jit_compile=self.execution.xla,
            steps_per_execution=self.execution.steps_per_execution,
        )
        optimizer.build(model.trainable_variables)  # A checkpoint restores its variables before the first step.
        return model


def phases(model: keras.Model, settings: Settings, compiled: Compiler) -> list[Phase]:
    if "adversarial" in settings.augment:
        require_gradients("Adversarial training")  # Now, before the run's folder is touched.
    if settings.method != "fixres":
        return [Phase(settings.epochs, lambda: compiled(model, settings))]

    tuning_epochs = max(round(_FIXRES_TUNING_SHARE * settings.epochs), 1)
    small = replace(settings, epochs=settings.epochs - tuning_epochs)
    rate = _FIXRES_TUNING_RATE * settings.learning_rate
    tuning = replace(settings, epochs=tuning_epochs, learning_rate=rate, warmup=0, rate_cuts=())
    height, width = (round(side * _FIXRES_SCALE) for side in settings.image_size)
    shrinking = at_resolution(model, (height, width))

    def compile_classifier() -> keras.Model:
        freeze_features(model)
        return compiled(model, tuning)

    return [
        Phase(small.epochs, lambda: compiled(shrinking, small)),
        Phase(settings.epochs, compile_classifier),
    ]

"""How the model that a run fits is compiled."""

from collections.abc import Callable
from dataclasses import dataclass

import keras

from keras_vac._utils.types import Tensor
from keras_vac.methods import AdversarialTraining
from keras_vac.records.settings import Settings
from keras_vac.training.hardware import Execution
from keras_vac.training.optimizers import SharedLossScale, make_optimizer


@dataclass(frozen=True)
class Compiler:
    """`prepare` adds the stages of the input pipeline that run on the device."""

    steps_per_epoch: int
    execution: Execution
    prepare: Callable[[keras.Model], keras.Model]
    loss: keras.Loss

    def __call__(self, model: keras.Model, settings: Settings) -> keras.Model:
        class_count = model.output_shape[-1]
        model = self.prepare(model)
        if "adversarial" in settings.augment:
            model = AdversarialTraining(model)
        optimizer = make_optimizer(settings, self.steps_per_epoch, model)
        if self.execution.precision == "mixed_float16":
            optimizer = SharedLossScale(optimizer)
        model.compile(
            optimizer,
            self.loss,
            metrics=[_accuracy(class_count)],
            jit_compile=self.execution.xla,
            steps_per_execution=self.execution.steps_per_execution,
        )
        # A checkpoint restores its variables before the first step.
        optimizer.build(model.trainable_variables)
        return model


def _accuracy(class_count: int) -> keras.Metric:
    def matches(targets: Tensor, outputs: Tensor) -> Tensor:
        labels = targets[:, :class_count]
        logits = outputs[:, :class_count]
        return keras.metrics.categorical_accuracy(labels, logits)

    return keras.metrics.MeanMetricWrapper(matches, name="accuracy")

"""How the model that a run fits is compiled."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import keras

from keras_vac.layers.patch_embedding import Tensor
from keras_vac.methods import AdversarialTraining
from keras_vac.training.hardware import Execution
from keras_vac.training.methods import METHODS
from keras_vac.training.objectives.base import JointLoss, Objective
from keras_vac.training.optimizers import SharedLossScale, make_optimizer
from keras_vac.training.settings import Settings


@dataclass(frozen=True)
class Compiler:
    """`prepare` adds the stages of the input pipeline that run on the device."""

    steps_per_epoch: int
    execution: Execution
    prepare: Callable[[keras.Model], keras.Model]
    objectives: Sequence[Objective] = ()
    scores_each_class: bool = False

    def __call__(self, model: keras.Model, settings: Settings) -> keras.Model:
        class_count = model.output_shape[-1]
        loss = METHODS[settings.method].loss(model, settings)
        if self.scores_each_class:
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
        elif loss is None:
            loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)
        if self.objectives:
            loss = JointLoss(loss, class_count, self.objectives)

        model = self.prepare(model)
        if "adversarial" in settings.augment:
            model = AdversarialTraining(model)
        optimizer = make_optimizer(settings, self.steps_per_epoch, model)
        if self.execution.precision == "mixed_float16":
            optimizer = SharedLossScale(optimizer)
        model.compile(
            optimizer,
            loss,
            metrics=[_accuracy(class_count)],
            jit_compile=self.execution.xla,
            steps_per_execution=self.execution.steps_per_execution,
        )
        optimizer.build(model.trainable_variables)  # A checkpoint restores its variables before the first step.
        return model


def _accuracy(class_count: int) -> keras.Metric:
    def matches(targets: Tensor, outputs: Tensor) -> Tensor:
        return keras.metrics.categorical_accuracy(targets[:, :class_count], outputs[:, :class_count])

    return keras.metrics.MeanMetricWrapper(matches, name="accuracy")

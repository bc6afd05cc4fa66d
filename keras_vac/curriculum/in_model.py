"""Putting the blur layer before a model, and steering it through one training run."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac.curriculum.blur_layer import MOMENTS, CurriculumBlur, levels_of
from keras_vac.curriculum.draws import Draws
from keras_vac.curriculum.running_fit import calling_fit
from keras_vac.curriculum.schedule import Mix, changes_within
from keras_vac.errors import InputError

WRAP_USAGE = "curriculum.wrap(model).fit(x, y, callbacks=[curriculum])"


def behind(layer: keras.Layer, model: keras.Model) -> keras.Model:
    """A model that passes its images through `layer` and then through `model`."""
    if not isinstance(model, keras.Model):
        raise InputError(f"wrap takes a Keras model, not {type(model).__name__}. For a tf.data.Dataset, use apply.")
    shape = getattr(model, "input_shape", None) if model.built else None
    shape = shape or (model.get_build_config() or {}).get("input_shape")  # All that a subclassed model remembers.
    if not shape or len(shape) not in (3, 4) or not all(side is None or isinstance(side, int) for side in shape):
        raise InputError(
            f"wrap needs a model whose one input is a batch of images, and {model.name} takes "
            f"{shape or 'no known shape'}. Start it with keras.Input, or blur in the pipeline with apply."
        )
    inputs = getattr(model, "inputs", None)
    images = keras.Input(shape[1:], dtype=inputs[0].dtype if inputs else None)
    return keras.Model(images, model(layer(images)), name=f"{model.name}_{layer.name}")


def insisting_on(curriculum: type, model: keras.Model) -> keras.Model:
    """Make `model.fit` refuse to start without such a callback.

    The layer cannot do this itself: on JAX, an error inside the training step leaves a model without its weights.
    """
    make_train_function = model.make_train_function

    def checked(*arguments: Any, **options: Any) -> Any:
        if (fit := calling_fit()) and not any(isinstance(callback, curriculum) for callback in fit.callback_list()):
            raise InputError(f"The curriculum is missing from callbacks=, so nothing would blur. Use {WRAP_USAGE}.")
        return make_train_function(*arguments, **options)

    model.make_train_function = checked
    return model


def blur_layers(model: keras.Model | None) -> list[CurriculumBlur]:
    """Those in the model, and in the models within it."""
    layers = getattr(model, "layers", ())
    own = [layer for layer in layers if isinstance(layer, CurriculumBlur)]
    return own + [found for layer in layers if isinstance(layer, keras.Model) for found in blur_layers(layer)]


class LayerSteering:
    """Gives the layer each epoch's mixes, and reads back what it drew."""

    def __init__(self, draws: Draws, layer: CurriculumBlur, epochs: int, steps: int | None) -> None:
        self.draws, self._layer, self._steps = draws, layer, steps
        self._sigmas: list[float] = []
        for epoch in range(epochs):
            if changes_within(draws.schedule, epoch) and not steps:
                raise InputError("The mix changes inside an epoch, whose length is unknown. Give fit steps_per_epoch.")
            levels_of([draws.schedule.probabilities(epoch)])

    def begin_epoch(self, epoch: int) -> None:
        schedule = self.draws.schedule
        moments = range(MOMENTS if changes_within(schedule, epoch) else 1)
        mixes = [schedule.probabilities(epoch + moment / MOMENTS) for moment in moments]
        self._sigmas = levels_of(mixes)
        key = np.random.default_rng([self.draws.seed, self.draws.worker, epoch]).integers(2**31)
        self._layer.begin_epoch(mixes, self._steps or 1, int(key))

    def end_epoch(self) -> Mix:
        tally = ops.convert_to_numpy(self._layer.tally).tolist()
        return {sigma: count / sum(tally) for sigma, count in zip(self._sigmas, tally, strict=False) if count}

    def end(self) -> None:
        """A later `fit` without the callback gets sharp images, and not a blur that never lifts."""
        self._layer.begin_epoch([{0: 1}], 1, 0)

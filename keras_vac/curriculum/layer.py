"""The curriculum's blur inside the model.

There it runs on the device, in the compiled training step.
"""

import inspect
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.tasks import image_layer_of
from keras_vac._utils.types import JsonObject, Tensor
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.curriculum.mistakes import WRAP_USAGE
from keras_vac.curriculum.schedule import Mix, changes_within
from keras_vac.images.sigmas import MAX_SIGMA, RADIUS_IN_SIGMAS
from keras_vac.images.tensor_blur import blur_by_level

_MAX_LEVELS = 10
# An epoch is cut into this many equal intervals, each with a mix of its own.
_INTERVALS = 1000


@keras.saving.register_keras_serializable(package="keras_vac")
class CurriculumBlur(keras.layers.Layer):
    """Blurs in training only.

    All that changes during a run is in weights, so the step is traced once.

    Attributes:
        sigmas: The sigma of each level.
        thresholds: For each interval, the cumulative shares of all the levels but the last.
        step: How many steps the epoch has had.
        step_length: In intervals.
        tally: How many images each level has had in the epoch.
    """

    def __init__(self, per_batch: bool = False, **kwargs: Any) -> None:
        kwargs["dtype"] = "float32"
        kwargs["autocast"] = False
        super().__init__(**kwargs)
        self.per_batch = per_batch
        self.seeds = keras.random.SeedGenerator(0)
        self.sigmas = self._add_state("sigmas", (_MAX_LEVELS,))
        self.thresholds = self._add_state("thresholds", (_INTERVALS, _MAX_LEVELS - 1))
        self.step = self._add_state("step", ())
        self.step_length = self._add_state("step_length", ())
        self.tally = self._add_state("tally", (_MAX_LEVELS,), aggregation="sum")

    def _add_state(
        self, name: str, shape: tuple[int, ...], aggregation: str = "only_first_replica"
    ) -> keras.Variable:
        # Counts are floats too, because TensorFlow keeps int32 variables off the GPU.
        return self.add_weight(shape, "zeros", trainable=False, aggregation=aggregation, name=name)

    def begin_epoch(self, mixes: list[Mix], steps: int, key: int) -> None:
        """`mixes` has one mix for the whole epoch, or one for each interval."""
        sigmas = _checked_sigmas(mixes)
        padded_sigmas = np.zeros(_MAX_LEVELS, np.float32)
        padded_sigmas[: len(sigmas)] = sigmas
        self.sigmas.assign(padded_sigmas)
        self.thresholds.assign(_thresholds(mixes, sigmas))
        self.step.assign(0)
        self.step_length.assign(_INTERVALS / steps)
        self.tally.assign(np.zeros(_MAX_LEVELS))
        self.seeds.state.assign(np.array([key, 0]))

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if not training:
            return images
        levels = self._draw_levels(batch_size=ops.shape(images)[0])
        self.step.assign_add(1.0)
        one_hot = ops.one_hot(levels, _MAX_LEVELS, dtype="float32")
        self.tally.assign_add(ops.sum(one_hot, axis=0))
        return blur_by_level(images, self.sigmas.value, levels, reach=RADIUS_IN_SIGMAS * MAX_SIGMA)

    def _draw_levels(self, batch_size: Tensor) -> Tensor:
        """For each image, an index into `sigmas`, drawn from the mix of its own interval."""
        draws = 1 if self.per_batch else batch_size
        share_of_step = ops.cast(ops.arange(draws), "float32") / ops.cast(batch_size, "float32")
        times = (self.step + share_of_step) * self.step_length
        intervals = ops.cast(times + 1e-3, "int32")  # A time may be rounded to just under a start.
        intervals = ops.minimum(intervals, _INTERVALS - 1)

        uniform = keras.random.uniform((draws, 1), dtype="float32", seed=self.seeds)
        passed = uniform >= ops.take(self.thresholds.value, intervals, axis=0)
        levels = ops.sum(ops.cast(passed, "int32"), axis=1)
        return ops.broadcast_to(levels, (batch_size,))

    def compute_output_spec(
        self, images: keras.KerasTensor, training: bool = False
    ) -> keras.KerasTensor:
        return keras.KerasTensor(images.shape, images.dtype)

    def get_config(self) -> JsonObject:
        return super().get_config() | {"per_batch": self.per_batch}


def _checked_sigmas(mixes: list[Mix]) -> list[float]:
    """Every sigma of the mixes, strongest first. More than the layer can hold are refused."""
    sigmas: set[float] = set()
    for mix in mixes:
        sigmas.update(mix)
    if len(sigmas) > _MAX_LEVELS:
        raise InputError(
            f"wrap takes up to {_MAX_LEVELS} sigmas in an epoch, not {len(sigmas)}. "
            "Use fewer, or apply."
        )
    return sorted(sigmas, reverse=True)


def _thresholds(mixes: list[Mix], sigmas: list[float]) -> np.ndarray:
    """Those past the last sigma are 1, which no draw reaches."""
    shares = []
    for mix in mixes:
        shares.append([mix.get(sigma, 0) for sigma in sigmas])
    thresholds = np.ones((_INTERVALS, _MAX_LEVELS - 1), np.float32)
    thresholds[:, : len(sigmas) - 1] = np.cumsum(shares, axis=1)[:, :-1]
    return thresholds


def preceded_by(
    layer: keras.Layer, model: keras.Model, kind: type[keras.Model] = keras.Model
) -> keras.Model:
    """A model that passes its images through `layer` and then through `model`."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"wrap takes a Keras model, not {type(model).__name__}. "
            "For a tf.data.Dataset, use apply."
        )
    images = _input_like(model)
    x = layer(images)
    preprocessor = image_layer_of(model)
    if preprocessor:
        x = preprocessor(x)
    return kind(images, model(x), name=f"{model.name}_{layer.name}")


def _input_like(model: keras.Model) -> keras.KerasTensor:
    shape = _input_shape(model)
    if not _is_one_image_batch(shape):
        described = shape or "no known shape"
        raise InputError(
            f"wrap needs a model whose one input is a batch of images, and {model.name} takes "
            f"{described}. Start it with keras.Input, or blur in the pipeline with apply."
        )
    dtype = None
    if getattr(model, "inputs", None):
        dtype = model.inputs[0].dtype
    return keras.Input(shape[1:], dtype=dtype)


def _input_shape(model: keras.Model) -> Sequence[object]:
    """Empty if it is unknown. A model with several inputs has a shape for each."""
    if model.built and getattr(model, "input_shape", None):
        return model.input_shape
    build_config = model.get_build_config() or {}  # All that a subclassed model remembers.
    return build_config.get("input_shape") or ()


def _is_one_image_batch(shape: Sequence[object]) -> bool:
    if len(shape) not in (3, 4):
        return False
    return all(side is None or isinstance(side, int) for side in shape)


@keras.saving.register_keras_serializable(package="keras_vac")
class WrappedModel(keras.Model):
    """Refuses a `fit` without the curriculum.

    The layer cannot: on JAX, an error in a step loses the weights.
    """

    def fit(self, *arguments: object, **options: object) -> keras.callbacks.History:
        bound = inspect.signature(super().fit).bind(*arguments, **options)
        callbacks = _as_list(bound.arguments.get("callbacks"))
        if not any(getattr(callback, "steers_blur", False) for callback in callbacks):
            raise InputError(
                "The curriculum is missing from callbacks=, so nothing would blur. "
                f"Use {WRAP_USAGE}."
            )
        return super().fit(*arguments, **options)


def _as_list(callbacks: object) -> list[keras.callbacks.Callback]:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks.callbacks
    return keras.tree.flatten(callbacks)


def blur_layers(model: keras.Model | None) -> list[CurriculumBlur]:
    """Those in the model, and then those in the models within it."""
    layers = getattr(model, "layers", ())
    found = [layer for layer in layers if isinstance(layer, CurriculumBlur)]
    for layer in layers:
        if isinstance(layer, keras.Model):
            found.extend(blur_layers(layer))
    return found


class LayerSteering:
    """Gives the layer each epoch's mixes, and reads back what it drew."""

    def __init__(
        self, draws: SigmaDraws, layer: CurriculumBlur, epochs: int, steps: int | None
    ) -> None:
        self.draws = draws
        self._layer = layer
        self._steps = steps
        self._sigmas: list[float] = []
        for epoch in range(epochs):
            if changes_within(draws.schedule, epoch) and not steps:
                raise InputError(
                    "The mix changes inside an epoch, whose length is unknown. "
                    "Give fit steps_per_epoch."
                )
            _checked_sigmas([draws.schedule.probabilities(epoch)])

    def begin_epoch(self, epoch: int) -> None:
        mixes = self._mixes(epoch)
        self._sigmas = _checked_sigmas(mixes)
        random = np.random.default_rng([self.draws.seed, self.draws.worker, epoch])
        key = int(random.integers(2**31))
        self._layer.begin_epoch(mixes, steps=self._steps or 1, key=key)

    def _mixes(self, epoch: int) -> list[Mix]:
        schedule = self.draws.schedule
        if not changes_within(schedule, epoch):
            return [schedule.probabilities(epoch)]
        times = [epoch + interval / _INTERVALS for interval in range(_INTERVALS)]
        return [schedule.probabilities(time) for time in times]

    def end_epoch(self) -> Mix:
        tally = ops.convert_to_numpy(self._layer.tally).tolist()
        total = sum(tally)
        counts = zip(self._sigmas, tally, strict=False)
        return {sigma: count / total for sigma, count in counts if count}

    def end(self) -> None:
        """A later `fit` without the callback gets sharp images, and not a blur that never lifts."""
        self._layer.begin_epoch([{0: 1}], steps=1, key=0)

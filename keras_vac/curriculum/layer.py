"""The curriculum's blur inside the model, so that it runs on the device, in the compiled training step."""

import inspect
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.tasks import image_layer_of
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.curriculum.mistakes import WRAP_USAGE
from keras_vac.curriculum.schedule import Mix, changes_within
from keras_vac.images.blur import MAX_SIGMA, RADIUS_IN_SIGMAS
from keras_vac.images.tensor_blur import blur_by_level

MOST_LEVELS = 10
# An epoch is cut into this many equal moments, each with a mix of its own.
MOMENTS = 1000


@keras.saving.register_keras_serializable(package="keras_vac")
class CurriculumBlur(keras.layers.Layer):
    """Blurs in training only. All that changes during a run is in weights, so the step is traced once."""

    def __init__(self, per_batch: bool = False, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "dtype": "float32", "autocast": False})
        self.per_batch = per_batch
        self.seeds = keras.random.SeedGenerator(0)

        def state(
            name: str, *shape: int, aggregation: str = "only_first_replica"
        ) -> keras.Variable:
            # Counts are floats too, because TensorFlow keeps int32 variables off the GPU.
            return self.add_weight(
                shape, "zeros", trainable=False, aggregation=aggregation, name=name
            )

        self.sigmas, self.thresholds = (
            state("sigmas", MOST_LEVELS),
            state("thresholds", MOMENTS, MOST_LEVELS - 1),
        )
        self.step, self.step_length = state("step"), state("step_length")
        self.tally = state("tally", MOST_LEVELS, aggregation="sum")

    def begin_epoch(self, mixes: list[Mix], steps: int, key: int) -> None:
        """`mixes` has one mix for the whole epoch, or one for each moment."""
        sigmas = levels_of(mixes)
        shares = np.array([[mix.get(sigma, 0) for sigma in sigmas] for mix in mixes])
        thresholds = np.ones(self.thresholds.shape, np.float32)
        thresholds[:, : len(sigmas) - 1] = shares.cumsum(axis=1)[:, :-1]
        self.sigmas.assign(np.pad(np.array(sigmas, np.float32), (0, MOST_LEVELS - len(sigmas))))
        self.thresholds.assign(thresholds)
        self.step.assign(0)
        self.step_length.assign(MOMENTS / steps)
        self.tally.assign(np.zeros(MOST_LEVELS))
        self.seeds.state.assign(np.array([key, 0]))

    def call(self, images: Any, training: bool = False) -> Any:
        if not training:
            return images
        count = ops.shape(images)[0]
        draws = 1 if self.per_batch else count
        places = ops.cast(ops.arange(draws), "float32") / ops.cast(count, "float32")
        moments = ops.minimum(
            ops.cast((self.step + places) * self.step_length + 1e-3, "int32"), MOMENTS - 1
        )
        chances = keras.random.uniform((draws, 1), dtype="float32", seed=self.seeds)
        passed = chances >= ops.take(self.thresholds.value, moments, axis=0)
        levels = ops.broadcast_to(ops.sum(ops.cast(passed, "int32"), axis=1), (count,))
        self.step.assign_add(1.0)
        self.tally.assign_add(ops.sum(ops.one_hot(levels, MOST_LEVELS, dtype="float32"), axis=0))
        return blur_by_level(images, self.sigmas.value, levels, reach=RADIUS_IN_SIGMAS * MAX_SIGMA)

    def compute_output_spec(
        self, images: keras.KerasTensor, training: bool = False
    ) -> keras.KerasTensor:
        return keras.KerasTensor(images.shape, images.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "per_batch": self.per_batch}


def levels_of(mixes: list[Mix]) -> list[float]:
    sigmas = sorted({sigma for mix in mixes for sigma in mix}, reverse=True)
    if len(sigmas) > MOST_LEVELS:
        raise InputError(
            f"wrap takes up to {MOST_LEVELS} sigmas in an epoch, not {len(sigmas)}. Use fewer, or apply."
        )
    return sigmas


def preceded_by(
    layer: keras.Layer, model: keras.Model, kind: type[keras.Model] = keras.Model
) -> keras.Model:
    """A model that passes its images through `layer` and then through `model`."""
    if not isinstance(model, keras.Model):
        raise InputError(
            f"wrap takes a Keras model, not {type(model).__name__}. For a tf.data.Dataset, use apply."
        )
    shape = getattr(model, "input_shape", None) if model.built else None
    shape = shape or (model.get_build_config() or {}).get(
        "input_shape"
    )  # All that a subclassed model remembers.
    if (
        not shape
        or len(shape) not in (3, 4)
        or not all(side is None or isinstance(side, int) for side in shape)
    ):
        raise InputError(
            f"wrap needs a model whose one input is a batch of images, and {model.name} takes "
            f"{shape or 'no known shape'}. Start it with keras.Input, or blur in the pipeline with apply."
        )
    inputs = getattr(model, "inputs", None)
    images = keras.Input(shape[1:], dtype=inputs[0].dtype if inputs else None)
    changed = layer(images)
    if preprocessor := image_layer_of(model):
        changed = preprocessor(changed)
    return kind(images, model(changed), name=f"{model.name}_{layer.name}")


@keras.saving.register_keras_serializable(package="keras_vac")
class WrappedModel(keras.Model):
    """Refuses a `fit` without the curriculum. The layer cannot: on JAX, an error in a step loses the weights."""

    def fit(self, *arguments: Any, **options: Any) -> Any:
        given = (
            inspect.signature(super().fit).bind(*arguments, **options).arguments.get("callbacks")
        )
        if not any(getattr(callback, "steers_blur", False) for callback in _listed(given)):
            raise InputError(
                f"The curriculum is missing from callbacks=, so nothing would blur. Use {WRAP_USAGE}."
            )
        return super().fit(*arguments, **options)


def _listed(callbacks: object) -> list[keras.callbacks.Callback]:
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return callbacks.callbacks
    return keras.tree.flatten(callbacks)


def blur_layers(model: keras.Model | None) -> list[CurriculumBlur]:
    """Those in the model, and in the models within it."""
    layers = getattr(model, "layers", ())
    own = [layer for layer in layers if isinstance(layer, CurriculumBlur)]
    return own + [
        found for layer in layers if isinstance(layer, keras.Model) for found in blur_layers(layer)
    ]


class LayerSteering:
    """Gives the layer each epoch's mixes, and reads back what it drew."""

    def __init__(
        self, draws: SigmaDraws, layer: CurriculumBlur, epochs: int, steps: int | None
    ) -> None:
        self.draws, self._layer, self._steps = draws, layer, steps
        self._sigmas: list[float] = []
        for epoch in range(epochs):
            if changes_within(draws.schedule, epoch) and not steps:
                raise InputError(
                    "The mix changes inside an epoch, whose length is unknown. Give fit steps_per_epoch."
                )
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
        return {
            sigma: count / sum(tally)
            for sigma, count in zip(self._sigmas, tally, strict=False)
            if count
        }

    def end(self) -> None:
        """A later `fit` without the callback gets sharp images, and not a blur that never lifts."""
        self._layer.begin_epoch([{0: 1}], 1, 0)

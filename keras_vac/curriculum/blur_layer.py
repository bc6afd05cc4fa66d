"""The curriculum's blur as a layer, so that it runs on the device, inside the compiled training step."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_vac.curriculum.schedule import Mix
from keras_vac.curriculum.tensor_blur import blur_by_level
from keras_vac.errors import InputError
from keras_vac.images.blur import MAX_SIGMA, RADIUS_IN_SIGMAS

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

        def state(name: str, *shape: int, aggregation: str = "only_first_replica") -> keras.Variable:
            # Counts are floats too, because TensorFlow keeps int32 variables off the GPU.
            return self.add_weight(shape, "zeros", trainable=False, aggregation=aggregation, name=name)

        self.sigmas, self.thresholds = state("sigmas", MOST_LEVELS), state("thresholds", MOMENTS, MOST_LEVELS - 1)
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
        moments = ops.minimum(ops.cast((self.step + places) * self.step_length + 1e-3, "int32"), MOMENTS - 1)
        chances = keras.random.uniform((draws, 1), dtype="float32", seed=self.seeds)
        passed = chances >= ops.take(self.thresholds.value, moments, axis=0)
        levels = ops.broadcast_to(ops.sum(ops.cast(passed, "int32"), axis=1), (count,))
        self.step.assign_add(1.0)
        self.tally.assign_add(ops.sum(ops.one_hot(levels, MOST_LEVELS, dtype="float32"), axis=0))
        return blur_by_level(images, self.sigmas.value, levels, reach=RADIUS_IN_SIGMAS * MAX_SIGMA)

    def compute_output_spec(self, images: keras.KerasTensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(images.shape, images.dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "per_batch": self.per_batch}


def levels_of(mixes: list[Mix]) -> list[float]:
    sigmas = sorted({sigma for mix in mixes for sigma in mix}, reverse=True)
    if len(sigmas) > MOST_LEVELS:
        raise InputError(f"wrap takes up to {MOST_LEVELS} sigmas in an epoch, not {len(sigmas)}. Use fewer, or apply.")
    return sigmas

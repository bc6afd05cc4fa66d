"""The layer that gives each image of a batch its operations."""

from collections.abc import Callable, Sequence

import keras
from keras import ops

from keras_vac._utils.types import Tensor
from keras_vac.augment.batched_damage import camera, generic
from keras_vac.augment.batched_damage.draws import Draws
from keras_vac.augment.batched_damage.primitives import as_pixels
from keras_vac.augment.damage_operations import FAMILIES, SECOND_OPERATION_PROBABILITY

Operation = Callable[[Tensor, Tensor, Draws], Tensor]

_MODULES = {"generic": generic, "camera": camera}


def twins_of(family: str) -> list[Operation]:
    return [getattr(_MODULES[family], one.change.__name__) for one in FAMILIES[family]]


class BatchedDamage(keras.layers.Layer):
    """It takes pixels in 0-255, and acts only in training."""

    def __init__(self, share: float, families: Sequence[str], seed: int) -> None:
        super().__init__(dtype="float32", name="damage")
        self.share = share
        self.families = tuple(families)
        self.seeds = keras.random.SeedGenerator(seed)

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        if not training:
            return images
        uniforms = keras.random.uniform((4, ops.shape(images)[0], 1, 1, 1), seed=self.seeds)
        is_damaged = uniforms[0] < self.share
        is_damaged_twice = uniforms[1] < SECOND_OPERATION_PROBABILITY
        strength = 1 - uniforms[2]
        second_strength = strength * uniforms[3]

        once = self._after_one_operation(ops.cast(images, "float32") / 255, strength)
        twice = self._after_one_operation(once, second_strength)
        damaged = ops.round(255 * ops.where(is_damaged_twice, twice, once))
        return ops.where(is_damaged, damaged, images)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape

    def _after_one_operation(self, images: Tensor, strength: Tensor) -> Tensor:
        """The images are dealt out at random, equally many to each operation.

        So every shape is fixed, and no operation works on the whole batch. Places that are left
        over get the last image, and are dropped.
        """
        operations = [one for family in self.families for one in twins_of(family)]
        count, height, width, _ = ops.shape(images)
        each = (count + len(operations) - 1) // len(operations)
        order = ops.argsort(keras.random.uniform((len(operations) * each,), seed=self.seeds))
        hands = ops.reshape(ops.minimum(order, count - 1), (len(operations), -1))

        draws = Draws.for_images(each, height, width, self.seeds)
        results = []
        for number, operation in enumerate(operations):
            own_images = ops.take(images, hands[number], axis=0)
            own_strength = ops.take(strength, hands[number], axis=0)
            results.append(as_pixels(operation(own_images, own_strength, draws.afresh())))
        places = ops.argsort(order)[:count]
        return ops.take(ops.concatenate(results), places, axis=0)

"""Random numbers for an operation."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import keras
from keras import ops

from keras_vac._utils.types import Tensor

_COLUMNS = 32
_FIELDS = 4


@dataclass(frozen=True)
class Draws:
    """It deals out the columns of two tables, since each call of a generator is slow to compile.

    A value has the shape (N, 1, 1, 1), unless another is asked for.

    Attributes:
        noise: Four fields of normal noise for each image, as (N, H, W, 4).
    """

    noise: Tensor
    _uniforms: Tensor
    _normals: Tensor
    _columns: Iterator[int]

    @classmethod
    def for_images(
        cls, number: Tensor, height: int, width: int, seeds: keras.random.SeedGenerator
    ) -> "Draws":
        noise = keras.random.normal((number, height, width, _FIELDS), seed=seeds)
        uniforms = keras.random.uniform((number, _COLUMNS), seed=seeds)
        normals = keras.random.normal((number, _COLUMNS), seed=seeds)
        return cls(noise, uniforms, normals, count())

    def afresh(self) -> "Draws":
        """The same numbers, for another operation on other images."""
        return replace(self, _columns=count())

    def uniform(self, low: float = 0, high: float = 1) -> Tensor:
        column = self._uniforms[:, next(self._columns)]
        return low + (high - low) * ops.reshape(column, (-1, 1, 1, 1))

    def log_uniform(self, low: float, high: float) -> Tensor:
        return ops.exp(self.uniform(math.log(low), math.log(high)))

    def chance(self, probability: float) -> Tensor:
        return self.uniform() < probability

    def normal(self, deviation: float | Tensor, channels: int = 1) -> Tensor:
        """As (N, 1, 1, channels)."""
        columns = [next(self._columns) for _ in range(channels)]
        return deviation * self._normals[:, None, None, columns[0] : columns[-1] + 1]

"""A run's batches in the form that the backend trains on."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Protocol

import keras

from keras_vac.data.split import Split
from keras_vac.training.array_feed import ArrayFeed
from keras_vac.training.batches import Batch, Batches
from keras_vac.training.blur_log import Curriculum


class Feed(Protocol):
    @property
    def curriculum(self) -> Curriculum | None:
        """The callback that `fit` must be given."""

    def prepared(self, model: keras.Model) -> keras.Model:
        """With the stages that run on the device."""

    def reporting_faults(self) -> AbstractContextManager[None]:
        """Within it, an error of ours in the pipeline is raised as itself."""

    def training(self, first_epoch: int) -> Iterable[Batch]:
        """Epoch after epoch, without end."""

    def validation(self, split: Split) -> Iterable[Batch]: ...


def feed_of(batches: Batches) -> Feed:
    if keras.backend.backend() != "tensorflow":
        return ArrayFeed(batches)
    from keras_vac.training.dataset_feed import DatasetFeed

    return DatasetFeed(batches)

"""A run's batches as plain arrays, for backends other than TensorFlow."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import in_order
from keras_vac.augment.keras_cv_layers import PREFIX
from keras_vac.augment.shift_and_flip import ShiftAndFlip
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.curriculum.layer import preceded_by
from keras_vac.data.split import Split
from keras_vac.images.blur import blur_each
from keras_vac.training.batches import Batch, Batches
from keras_vac.training.blur_log import BlurLog, Curriculum


class ArrayFeed:
    """The device shifts, flips and blurs, unless a NumPy stage must come after those."""

    def __init__(self, batches: Batches) -> None:
        if any(name.startswith(PREFIX) for name in batches.settings.augment):
            raise InputError(
                "KerasCV's layers run in tf.data. "
                "Leave them out, or train with KERAS_BACKEND unset."
            )
        self._batches = batches
        self._augments = bool(batches.changes or batches.mixings)
        self._crops_on_host = (
            self._augments
            or batches.settings.crop == "resized"
            or batches.steered_damage is not None
            or batches.targets is not None
        )
        self.curriculum = self._curriculum()

    def _curriculum(self) -> Curriculum | None:
        settings = self._batches.settings
        if settings.schedule is None:
            return None
        if self._batches.steered_damage:
            return BlurLog(self._batches.steered_damage.draws)
        per_batch = settings.sigma_per_batch
        if self._augments:
            return BlurLog(SigmaDraws(settings.schedule, settings.seed, per_batch=per_batch))
        return BlurCurriculum(schedule=settings.schedule, per_batch=per_batch, seed=settings.seed)

    def prepared(self, model: keras.Model) -> keras.Model:
        settings = self._batches.settings
        if isinstance(self.curriculum, BlurCurriculum):
            model = self.curriculum.wrap(model)
        if self._crops_on_host:
            return model
        return preceded_by(ShiftAndFlip(settings.crop, settings.flip, settings.seed), model)

    def reporting_faults(self) -> AbstractContextManager[None]:
        return nullcontext()

    def training(self, first_epoch: int) -> Iterator[Batch]:
        if isinstance(self.curriculum, BlurLog):
            self.curriculum.draws.tallies.clear()  # An earlier phase has read ahead.
        steps = itertools.count(first_epoch * self._batches.steps_per_epoch)
        jobs = (partial(self._batch, step, self._host_sigmas(step)) for step in steps)
        return in_order(jobs)

    def validation(self, split: Split) -> keras.utils.PyDataset:
        return _Validation(self._batches, split)

    def _host_sigmas(self, step: int) -> np.ndarray | None:
        batches = self._batches
        if not isinstance(self.curriculum, BlurLog) or batches.steered_damage:
            return None
        epoch, position = divmod(step, batches.steps_per_epoch)
        count = len(batches.indices(step))
        return self.curriculum.draws.sigmas(epoch, position, batches.steps_per_epoch, count)

    def _batch(self, step: int, sigmas: np.ndarray | None) -> Batch:
        if not self._crops_on_host:
            return self._batches.framed(step)
        images, targets = self._batches.cropped(step)
        if not self._augments:
            return images, targets
        if sigmas is not None:
            images = blur_each(images, sigmas)
        images, targets = self._batches.changed(step, images, targets)
        return self._batches.mixed(step, images, targets)


class _Validation(keras.utils.PyDataset):
    def __init__(self, batches: Batches, split: Split) -> None:
        super().__init__()
        self._batches = batches
        self._split = split

    def __len__(self) -> int:
        return self._batches.count_for(self._split)

    def __getitem__(self, number: int) -> Batch:
        return self._batches.of_validation(self._split, number)

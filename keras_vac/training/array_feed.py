"""A run's batches as plain arrays, for backends other than TensorFlow."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import in_order
from keras_vac.augment.keras_cv_layers import PREFIX
from keras_vac.augment.shift_and_flip import ShiftAndFlip
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.curriculum.draws import SigmaDraws
from keras_vac.curriculum.layer import preceded_by
from keras_vac.curriculum.schedule import Mix
from keras_vac.data.split import Split
from keras_vac.images.blur import blur_each
from keras_vac.training.batches import Batch, Batches


class ArrayFeed:
    """The device shifts, flips and blurs. Only what must come before a NumPy stage stays on the host."""

    def __init__(self, batches: Batches) -> None:
        self._batches, settings = batches, batches.settings
        if any(name.startswith(PREFIX) for name in settings.augment):
            raise InputError("KerasCV's layers run in tf.data. Leave them out, or train with KERAS_BACKEND unset.")
        self._augments = bool(batches.changes or batches.mixings)
        self._crops_on_host = (
            self._augments or settings.crop == "resized" or batches.steering or batches.targets is not None
        )
        self.curriculum: BlurCurriculum | HostBlur | None = None
        if batches.steering:
            self.curriculum = HostBlur(batches.steering)
        elif (schedule := settings.schedule) and self._augments:
            self.curriculum = HostBlur(SigmaDraws(schedule, settings.seed, per_batch=settings.sigma_per_batch))
        elif schedule:
            self.curriculum = BlurCurriculum(schedule=schedule, per_batch=settings.sigma_per_batch, seed=settings.seed)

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
        if isinstance(self.curriculum, HostBlur):
            self.curriculum.draws.tallies.clear()  # An earlier phase has read ahead.
        steps = itertools.count(first_epoch * self._batches.steps_per_epoch)
        jobs = (partial(self._batch, step, self._host_sigmas(step)) for step in steps)
        return in_order(jobs)

    def validation(self, split: Split) -> keras.utils.PyDataset:
        return _Validation(self._batches, split)

    def _host_sigmas(self, step: int) -> np.ndarray | None:
        if not isinstance(self.curriculum, HostBlur) or self._batches.steering:
            return None
        length = self._batches.steps_per_epoch
        return self.curriculum.draws.sigmas(*divmod(step, length), length, len(self._batches.indices(step)))

    def _batch(self, step: int, sigmas: np.ndarray | None) -> Batch:
        batches = self._batches
        images, labels = batches.cropped(step) if self._crops_on_host else batches.framed(step)
        if not self._augments:
            return images, labels
        images = images if sigmas is None else blur_each(images, sigmas)
        return batches.mixed(step, *batches.changed(step, images, labels))


class HostBlur(keras.callbacks.Callback):
    """Logs, as `BlurCurriculum` does, the sigmas that the feed itself has drawn."""

    def __init__(self, draws: SigmaDraws) -> None:
        super().__init__()
        self.draws = draws
        self.mixes: dict[int, Mix] = {}

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        mix = self.mixes[epoch] = self.draws.mix(epoch)
        logs["blur_sigma"] = sum(sigma * share for sigma, share in mix.items())


class _Validation(keras.utils.PyDataset):
    def __init__(self, batches: Batches, split: Split) -> None:
        super().__init__()
        self._batches, self._split = batches, split

    def __len__(self) -> int:
        return self._batches.count_for(self._split)

    def __getitem__(self, number: int) -> Batch:
        return self._batches.of_validation(self._split, number)

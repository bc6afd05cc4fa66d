"""The callback that shows progress, stops a diverged run, and keeps the checkpoint."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import keras

from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.errors import InputError
from keras_vac.progress import progress
from keras_vac.runs import SHARE_COLUMN
from keras_vac.training.array_feed import HostBlur
from keras_vac.training.checkpoint import Checkpoint, Row
from keras_vac.training.settings import Settings


class Monitor(keras.callbacks.Callback, ExitStack):
    """Use it as a context too, so that the bar is cleared however training ends."""

    async_safe = True  # Lets Keras start the next step without waiting for this one's loss.

    def __init__(
        self,
        checkpoint: Checkpoint,
        save: Callable[[Checkpoint], None],
        network: keras.Model,
        curriculum: BlurCurriculum | HostBlur | None,
        settings: Settings,
    ) -> None:
        keras.callbacks.Callback.__init__(self)
        ExitStack.__init__(self)
        self._checkpoint, self._save, self._curriculum, self._settings = checkpoint, save, curriculum, settings
        self._network = network  # The model being fitted may be a wrapper, with weights of its own.

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._label = f"Epoch {epoch + 1}/{self._settings.epochs}"
        self._advance = self.enter_context(progress(self._label, self.params["steps"]))
        self._steps_in_a_call = self.model.steps_per_execution
        self._began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._advance(self._steps_in_a_call)
        if not math.isfinite(logs["loss"]):
            self._diverged()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.close()
        checkpoint = self._checkpoint
        checkpoint.capture(self.model)
        # The last step's loss was measured before its update.
        if not all(math.isfinite(value.sum()) for value in checkpoint.variables):
            self._diverged()
        row: Row = {"epoch": epoch + 1, **logs, "seconds": round(time.monotonic() - self._began, 2)}
        mix = self._curriculum.mixes[epoch] if self._curriculum else {}
        checkpoint.history.append(row | {f"{SHARE_COLUMN}{sigma:g}": share for sigma, share in mix.items()})
        if self._settings.keep == "best" and best_epoch(checkpoint.history) == epoch + 1:
            checkpoint.best_weights = self._network.get_weights()
        self._save(checkpoint)
        figures = "  ".join(f"{name} {value:.3f}" for name, value in logs.items())
        print(f"{self._label}  {figures}  {row['seconds']:.0f} s", flush=True)

    def _diverged(self) -> None:
        raise InputError(
            f"{self._label}: the loss became NaN or infinite, so the run has stopped. "
            "Start again with a lower --learning_rate and --overwrite."
        )


def best_epoch(history: list[Row]) -> int:
    """The latest epoch, counted from 1, with the highest validation accuracy."""
    return int(max(history, key=lambda row: (row["val_accuracy"], row["epoch"]))["epoch"])

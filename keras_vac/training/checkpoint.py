"""All that a run needs to go on after its last finished epoch, and the callback that keeps it."""

import io
import json
import math
import time
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import keras
import numpy as np

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.progress import duration, progress
from keras_vac.curriculum.callback import BlurCurriculum
from keras_vac.formats.folders import SHARE_COLUMN
from keras_vac.training.array_feed import HostBlur
from keras_vac.training.settings import Settings

FORMAT = 1
Row = dict[str, float]


class Diverged(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Start again with a lower --learning_rate and --overwrite.")
        self.cause = cause


@dataclass
class Checkpoint:
    """`variables` are the model's, with its dropout seeds, and then the optimizer's, with its step count.

    `kept_weights` are the best epoch's, or the average of the late ones so far, as the run's `keep` says.
    """

    history: list[Row] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    kept_weights: list[np.ndarray] = field(default_factory=list)

    def capture(self, model: keras.Model) -> None:
        self.variables = [np.array(variable.numpy()) for variable in _state_of(model)]

    def restore(self, model: keras.Model) -> None:
        state = _state_of(model)
        if [tuple(variable.shape) for variable in state] != [value.shape for value in self.variables]:
            raise InputError("The checkpoint is of another network. Start again with --overwrite.")
        for variable, value in zip(state, self.variables, strict=True):
            variable.assign(value)

    def to_bytes(self) -> bytes:
        summary = {"format": FORMAT, "history": self.history, "variables": len(self.variables)}
        np.savez(content := io.BytesIO(), *self.variables, *self.kept_weights, summary=json.dumps(summary))
        return content.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as archive:
                summary = json.loads(str(archive["summary"]))
                arrays = [archive[f"arr_{index}"] for index in range(len(archive) - 1)]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"The checkpoint is damaged: {first_line(error)}. Start again with --overwrite."
            ) from error
        if summary["format"] > FORMAT:
            raise InputError(f"The checkpoint has format {summary['format']}, newer than we read. Upgrade keras-vac.")
        return cls(summary["history"], arrays[: summary["variables"]], arrays[summary["variables"] :])


def _state_of(model: keras.Model) -> list[keras.Variable]:
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]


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
        if not all(np.isfinite(value).all() for value in checkpoint.variables):
            self._diverged()
        row: Row = {"epoch": epoch + 1, **logs, "seconds": round(time.monotonic() - self._began, 2)}
        mix = self._curriculum.mixes[epoch] if self._curriculum else {}
        checkpoint.history.append(row | {f"{SHARE_COLUMN}{sigma:g}": share for sigma, share in mix.items()})
        if self._settings.keep == "best" and best_epoch(checkpoint.history) == epoch + 1:
            checkpoint.kept_weights = self._network.get_weights()
        late_epochs = epoch + 1 - self._settings.epochs // 2
        if self._settings.keep == "average" and late_epochs > 0:
            checkpoint.kept_weights = _averaged(checkpoint.kept_weights, self._network.get_weights(), late_epochs)
        self._save(checkpoint)
        figures = "  ".join(f"{name} {value:.3f}" for name, value in logs.items())
        epochs_left = self._settings.epochs - epoch - 1
        time_left = f", about {duration(epochs_left * row['seconds'])} left" if epochs_left else ""
        print(f"{self._label}  {figures}  {row['seconds']:.0f} s{time_left}", flush=True)

    def _diverged(self) -> None:
        raise Diverged(f"{self._label}: the loss became NaN or infinite, so the run has stopped.")


def _averaged(mean: list[np.ndarray], latest: list[np.ndarray], count: int) -> list[np.ndarray]:
    """The mean of `count` sets of weights, from that of all but the latest."""
    if count == 1:
        return latest
    return [(old + (new - old) / count).astype(old.dtype) for old, new in zip(mean, latest, strict=True)]


def best_epoch(history: list[Row]) -> int:
    """The latest epoch, counted from 1, with the highest validation accuracy."""
    return int(max(history, key=lambda row: (row["val_accuracy"], row["epoch"]))["epoch"])

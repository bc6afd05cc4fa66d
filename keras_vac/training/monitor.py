"""The callback that shows a run's progress, stops it if it diverges, and keeps its checkpoint."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack

import keras
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import duration, progress
from keras_vac.records.run_folder import SHARE_COLUMN
from keras_vac.records.settings import Settings
from keras_vac.training.blur_log import Curriculum
from keras_vac.training.checkpoint import Checkpoint, Row, Weights


class Diverged(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(f"{cause} Start again with a lower --learning_rate and --overwrite.")
        self.cause = cause


class Monitor(keras.callbacks.Callback):
    """Close it however training ends, so that its bar is cleared.

    Args:
        network: The run's own model. The one being fitted may wrap it, and have more weights.
    """

    async_safe = True  # Lets Keras start the next step without waiting for this one's loss.

    def __init__(
        self,
        checkpoint: Checkpoint,
        save: Callable[[Checkpoint], None],
        network: keras.Model,
        curriculum: Curriculum | None,
        settings: Settings,
    ) -> None:
        super().__init__()
        self._checkpoint = checkpoint
        self._save = save
        self._network = network
        self._curriculum = curriculum
        self._settings = settings
        self._bar = ExitStack()

    def close(self) -> None:
        self._bar.close()

    def on_epoch_begin(self, epoch: int, logs: Row | None = None) -> None:
        self._label = f"Epoch {epoch + 1}/{self._settings.epochs}"
        self._advance = self._bar.enter_context(progress(self._label, self.params["steps"]))
        self._steps_in_a_call = self.model.steps_per_execution
        self._began = time.monotonic()

    def on_train_batch_end(self, batch: int, logs: Row) -> None:
        self._advance(self._steps_in_a_call)
        if not math.isfinite(logs["loss"]):
            raise self._divergence()

    def on_epoch_end(self, epoch: int, logs: Row) -> None:
        self.close()
        self._checkpoint.capture(self.model)
        # The last step's loss was measured before its update.
        if not all(np.isfinite(value).all() for value in self._checkpoint.variables):
            raise self._divergence()
        seconds = round(time.monotonic() - self._began, 2)
        row = {"epoch": epoch + 1, **logs, "seconds": seconds, **self._blur_shares(epoch)}
        self._checkpoint.history.append(row)
        self._keep_weights(finished_epochs=epoch + 1)
        self._save(self._checkpoint)
        self._checkpoint.variables = []  # Three times the model's size, and now on disk.
        self._print_line(logs, seconds, epochs_left=self._settings.epochs - epoch - 1)

    def _blur_shares(self, epoch: int) -> Row:
        if self._curriculum is None:
            return {}
        mix = self._curriculum.mixes[epoch]
        return {f"{SHARE_COLUMN}{sigma:g}": share for sigma, share in mix.items()}

    def _keep_weights(self, finished_epochs: int) -> None:
        checkpoint = self._checkpoint
        if self._settings.keep == "best" and checkpoint.best_epoch == finished_epochs:
            checkpoint.kept_weights = self._network.get_weights()
        late_epochs = finished_epochs - self._settings.epochs // 2
        if self._settings.keep == "average" and late_epochs > 0:
            latest = self._network.get_weights()
            checkpoint.kept_weights = _averaged(checkpoint.kept_weights, latest, late_epochs)

    def _print_line(self, logs: Row, seconds: float, epochs_left: int) -> None:
        figures = "  ".join(f"{name} {value:.3f}" for name, value in logs.items())
        line = f"{self._label}  {figures}  {seconds:.0f} s"
        if epochs_left:
            line += f", about {duration(epochs_left * seconds)} left"
        print(line, flush=True)

    def _divergence(self) -> Diverged:
        return Diverged(f"{self._label}: the loss became NaN or infinite, so the run has stopped.")


def _averaged(mean: Weights, latest: Weights, count: int) -> Weights:
    """The mean of `count` sets of weights, from that of all but the latest."""
    if count == 1:
        return latest
    pairs = zip(mean, latest, strict=True)
    return [(old + (new - old) / count).astype(old.dtype) for old, new in pairs]

"""All that a run needs to go on after its last finished epoch."""

import io
import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import keras
import numpy as np

from keras_vac._utils.errors import InputError, first_line

FORMAT = 1
Row = dict[str, float]
Weights = list[np.ndarray]


@dataclass
class Checkpoint:
    """The state of a run between two epochs.

    Attributes:
        history: A row of `history.csv` for each finished epoch.
        variables: The model's, with its dropout seeds, and then the optimizer's, with its step.
        kept_weights: The best epoch's, or the late ones' average so far, as the run's `keep` says.
    """

    history: list[Row] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    kept_weights: Weights = field(default_factory=list)

    @property
    def best_epoch(self) -> int:
        """The latest epoch, counted from 1, with the highest validation accuracy."""
        best = max(self.history, key=lambda row: (row["val_accuracy"], row["epoch"]))
        return int(best["epoch"])

    def capture(self, model: keras.Model) -> None:
        self.variables = [np.array(variable.numpy()) for variable in _state_of(model)]

    def restore(self, model: keras.Model) -> None:
        state = _state_of(model)
        shapes = [tuple(variable.shape) for variable in state]
        if shapes != [value.shape for value in self.variables]:
            raise InputError("The checkpoint is of another network. Start again with --overwrite.")
        for variable, value in zip(state, self.variables, strict=True):
            variable.assign(value)

    def write(self, file: Path) -> None:
        summary = {"format": FORMAT, "history": self.history, "variables": len(self.variables)}
        with file.open("wb") as stream:
            np.savez(stream, *self.variables, *self.kept_weights, summary=json.dumps(summary))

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
            raise InputError(
                f"The checkpoint has format {summary['format']}, newer than we read. "
                "Upgrade keras-vac."
            )
        count = summary["variables"]
        return cls(summary["history"], variables=arrays[:count], kept_weights=arrays[count:])


def _state_of(model: keras.Model) -> list[keras.Variable]:
    return [*model.trainable_variables, *model.non_trainable_variables, *model.optimizer.variables]

"""All that a run needs to go on after its last finished epoch, in one file of plain arrays."""

import io
import json
import zipfile
from dataclasses import dataclass, field

import keras
import numpy as np

from keras_vac.errors import InputError, first_line

FORMAT = 1
Row = dict[str, float]


@dataclass
class Checkpoint:
    """`variables` are the model's, with its dropout seeds, and then the optimizer's, with its step count."""

    history: list[Row] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    best_weights: list[np.ndarray] = field(default_factory=list)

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
        np.savez(content := io.BytesIO(), *self.variables, *self.best_weights, summary=json.dumps(summary))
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

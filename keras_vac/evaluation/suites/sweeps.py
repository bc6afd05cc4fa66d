"""A sweep: error against the strength of one change."""

import numpy as np

from keras_vac._utils.types import Images
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.evaluation.changes import Change, Chunk
from keras_vac.evaluation.suites.base import Suite, curve
from keras_vac.evaluation.trial import Trial
from keras_vac.images.framing import Size
from keras_vac.results.schema import Sweep


class SweepSuite(Suite):
    def __init__(self, name: str) -> None:
        self.key = name
        self._change_name = f"sweep/{name}"
        self._sweep = SWEEPS[name]

    def changes(self, size: Size) -> list[Change]:
        """The neutral point is the clean one, unless it is cut from a canvas."""
        sweep = self._sweep
        strengths = list(sweep.strengths)
        canvas: Size | None = sweep.canvas(size)
        if canvas == size:
            canvas = None
            strengths.remove(sweep.neutral)

        def make(chunk: Chunk) -> list[Images]:
            return [sweep.apply(chunk.images, strength, size) for strength in strengths]

        return [Change(self._change_name, strengths, make, canvas)]

    def block(self, trial: Trial) -> Sweep:
        sweep = self._sweep
        neutral = sweep.strengths.index(sweep.neutral)
        wrong = trial.wrong(self._change_name)
        if len(wrong) < len(sweep.strengths):
            wrong = np.insert(wrong, neutral, trial.wrong(), axis=0)
        errors = curve(wrong, trial.groups, neutral)
        return {
            "factors": list(sweep.strengths),
            "neutral": sweep.neutral,
            "axis": sweep.axis,
            "log_scale": sweep.log_scale,
            **errors,
            "rise": errors["mean_error"] - errors["errors"][neutral],
        }

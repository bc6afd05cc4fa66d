"""A sweep: error against the strength of one change."""

import numpy as np

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.evaluation.scoring import Change, Trial
from keras_vac.evaluation.suites.base import Suite, curve
from keras_vac.images.framing import Size
from keras_vac.results.schema import Sweep


class SweepSuite(Suite):
    def __init__(self, name: str) -> None:
        self.key, self._id, self._sweep = name, f"sweep/{name}", SWEEPS[name]

    def changes(self, size: Size) -> list[Change]:
        """The neutral point is the clean one, unless it is cut from a canvas."""
        sweep = self._sweep
        canvas = None if sweep.canvas(size) == size else sweep.canvas(size)
        levels = [strength for strength in sweep.strengths if strength != sweep.neutral or canvas]
        return [
            Change(
                self._id,
                levels,
                lambda x: [sweep.apply(x.images, level, size) for level in levels],
                canvas,
            )
        ]

    def block(self, trial: Trial) -> Sweep:
        sweep, wrong = self._sweep, trial.wrong(self._id)
        neutral = sweep.strengths.index(sweep.neutral)
        if len(wrong) < len(sweep.strengths):
            wrong = np.insert(wrong, neutral, trial.wrong(), axis=0)
        errors = curve(wrong, trial.groups, counted=np.arange(len(wrong)) != neutral)
        return {
            "factors": list(sweep.strengths),
            "neutral": sweep.neutral,
            "axis": sweep.axis,
            "log_scale": sweep.log_scale,
            **errors,
            "rise": errors["mean_error"] - errors["errors"][neutral],
        }

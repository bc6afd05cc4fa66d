"""Which pictures with no labels a second model answers differently from the first."""

import numpy as np

from keras_vac.data.folder import files_of
from keras_vac.data.split import Split
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.trial import Trial, Trials
from keras_vac.images.framing import thumbnail
from keras_vac.results.schema import ChangedAnswer, ChangedAnswers

_PICTURED = 24


class ChangedAnswersSuite(Suite):
    """For two models with the same outputs. The second gets the block."""

    key = "changed_answers"

    def __init__(self, pictures: Split) -> None:
        self._pictures = pictures

    def other_predictions(self, trial: Trial) -> float:
        return len(self._pictures)

    def blocks(self, trials: Trials) -> dict[str, ChangedAnswers]:
        first, second = trials.values()
        before = self._answers(first)
        after = self._answers(second)
        names = second.classes.names
        files = files_of(self._pictures) or []

        changed = np.flatnonzero(before != after)
        # At random, since the surest would flatter the second model.
        pictured = np.random.default_rng(0).permutation(changed)[:_PICTURED]
        changes = []
        for index in changed.tolist():
            change: ChangedAnswer = {
                "file": files[index].as_posix(),
                "before": names[before[index]],
                "after": names[after[index]],
            }
            if index in pictured:
                change["picture"] = thumbnail(self._pictures.picture(index))
            changes.append(change)
        return {second.name: {"images": len(self._pictures), "changes": changes}}

    def _answers(self, trial: Trial) -> np.ndarray:
        label = f"Asking {trial.name} about the field pictures"
        return trial.predictor.logits_of(self._pictures, label).argmax(axis=1)

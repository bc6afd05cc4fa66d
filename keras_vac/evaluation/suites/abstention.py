"""Error against the share of images answered, and what a model that can abstain does answer."""

import numpy as np

from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.corruptions import Benchmark
from keras_vac.evaluation.trial import Trial, groups_among
from keras_vac.results.risk import COVERAGES, risks_by_coverage
from keras_vac.results.schema import Answered, Risk
from keras_vac.results.statistics import Groups, error_interval, ratio_interval


class RiskSuite(Suite):
    """It asks for no images of its own, and reads the answers that `benchmark` asks for."""

    key = "risk"

    def __init__(self, benchmark: Suite | None) -> None:
        self._benchmark = benchmark

    def block(self, trial: Trial) -> Risk:
        curves = {"clean": risks_by_coverage(trial.confidences, trial.wrong())}
        answered = {"clean": answered_when_clean(trial)}
        # A published benchmark keeps only its mistakes, and no confidences.
        if isinstance(self._benchmark, Benchmark):
            changes = self._benchmark.changes(trial.framing.size)
            # Each of these is (corruptions, severities, images).
            picked = np.array([change.picked(0, len(trial.images)) for change in changes])
            wrong = np.array([trial.wrong(change.name) for change in changes])
            replies = np.array([trial.replies[change.name] for change in changes])
            curves["corrupted"] = risks_by_coverage(replies["confidence"][picked], wrong[picked])
            for level, severity in enumerate(SEVERITIES):
                answered[f"severity {severity}"] = _answered(
                    replies["abstains"][:, level], wrong[:, level], picked[:, level], trial.groups
                )

        block: Risk = {"coverages": (100 * COVERAGES).round().tolist(), "curves": curves}
        if trial.predictor.can_abstain:
            abstention = trial.opened.model.recorded.get("abstention", {})
            block["answered"] = answered
            block["max_risk"] = abstention.get("max_risk")
        return block


def answered_when_clean(trial: Trial) -> Answered:
    """The share of the clean images that the model answers, and its error on those."""
    wrong = trial.wrong()[None]
    picked = np.ones_like(wrong)
    return _answered(trial.abstains[None], wrong, picked, trial.groups)


def _answered(
    abstains: np.ndarray, wrong: np.ndarray, picked: np.ndarray, groups: Groups
) -> Answered:
    """From booleans of shape (cells, images).

    The interval is over images, since the cells of one image are not independent.
    """
    is_answered = picked & ~abstains
    share = float(100 * is_answered.sum() / picked.sum())
    has_an_answer = is_answered.any(axis=0)
    if not has_an_answer.any():
        return {"share": share, "error": None, "interval": [0, 100]}

    answers = is_answered.sum(axis=0)[has_an_answer]
    mistakes = (is_answered & wrong).sum(axis=0)[has_an_answer]
    groups = groups_among(groups, has_an_answer)
    if answers.max() == 1:
        interval = error_interval(mistakes, groups)
    else:
        interval = ratio_interval(mistakes, answers, groups)
    error = mistakes.sum() / answers.sum()
    return {"share": share, "error": float(100 * error), "interval": interval}

"""Error against the share of images answered, and what a model that can abstain does answer."""

import numpy as np

from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.evaluation.scoring import Trial
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.corruptions import Benchmark
from keras_vac.results.risk import COVERAGES, risks_by_coverage
from keras_vac.results.schema import Answered, Risk
from keras_vac.results.statistics import Groups, error_interval, ratio_interval


class RiskSuite(Suite):
    """It reads the answers that `benchmark` asks for."""

    key = "risk"

    def __init__(self, benchmark: Suite | None) -> None:
        self._benchmark = benchmark if isinstance(benchmark, Benchmark) else None

    def block(self, trial: Trial) -> Risk:
        curves = {"clean": risks_by_coverage(trial.confidences, trial.wrong())}
        answered = {"clean": answered_of(trial.abstains[None], trial.wrong()[None], trial.groups)}
        if self._benchmark:
            changes = self._benchmark.changes(trial.framing.size)
            picked = np.array([change.picked(0, len(trial.images)) for change in changes])
            wrong = np.array([trial.wrong(change.name) for change in changes])
            replies = np.array([trial.replies[change.name] for change in changes])
            curves["corrupted"] = risks_by_coverage(replies["confidence"][picked], wrong[picked])
            for level, severity in enumerate(SEVERITIES):
                answered[f"severity {severity}"] = answered_of(
                    replies["abstains"][:, level], wrong[:, level], trial.groups, picked[:, level]
                )
        block: Risk = {"coverages": (100 * COVERAGES).round().tolist(), "curves": curves}
        if trial.predictor.can_abstain:
            block["answered"] = answered
            block["max_risk"] = trial.opened.model.recorded.get("abstention", {}).get("max_risk")
        return block


def answered_of(
    abstains: np.ndarray, wrong: np.ndarray, groups: Groups, picked: np.ndarray | None = None
) -> Answered:
    """From booleans of shape (cells, images). The interval is over images, whose cells are not independent."""
    picked = np.ones_like(wrong) if picked is None else picked
    answers, mistakes = (picked & ~abstains).sum(axis=0), (picked & ~abstains & wrong).sum(axis=0)
    share = float(100 * answers.sum() / picked.sum())
    if not answers.any():
        return {"share": share, "error": None, "interval": [0, 100]}
    groups = None if groups is None else groups[answers > 0]
    answers, mistakes, error = (
        answers[answers > 0],
        mistakes[answers > 0],
        mistakes.sum() / answers.sum(),
    )
    interval = (
        error_interval(mistakes, groups)
        if answers.max() == 1
        else ratio_interval(mistakes, answers, groups)
    )
    return {"share": share, "error": float(100 * error), "interval": interval}

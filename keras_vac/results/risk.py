"""Calibrating a model's confidence, and finding the least at which its risk is bounded."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from keras_vac._utils.errors import InputError

DOUBT = 0.05  # The chance, over the choice of validation images, that the bound is wrong.
PILOT_SHARE = 0.25
COVERAGES = np.arange(1, 21) / 20
_TEMPERATURE_RANGE = (1e-3, 1e3)


class _Candidate(NamedTuple):
    threshold: float
    alpha: float  # Its share of `DOUBT`.


class _Outcome(NamedTuple):
    """What one threshold gives. Outcomes sort by their bound on the risk."""

    bound: float
    mistakes: int
    answers: int


def _least_answers(risk: float, alpha: float) -> int:
    """How many answers, all of them right, show that the risk is below `risk`."""
    return math.ceil(math.log(alpha) / math.log1p(-risk))


def check_enough(images: int, risk: float) -> None:
    least = math.ceil(_least_answers(risk, DOUBT) / (1 - PILOT_SHARE))
    if images < least:
        raise InputError(
            f"{images:,} validation images are too few to bound the risk at {100 * risk:g}%. "
            f"That takes {least:,} even if none is wrong, and several times as many otherwise. "
            "Give more, or raise --max_risk."
        )


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """The temperature of greatest likelihood.

    The labels are smoothed as Platt (1999) does, or a sample without mistakes would drive it to 0.
    """
    smoothing = 1 / (len(targets) + 2)
    rows = np.arange(len(targets))
    is_target = np.arange(logits.shape[1]) == targets[:, None]

    def loss(log_temperature: float) -> float:
        scaled = logits.astype(float) / math.exp(log_temperature)
        log_probabilities = special.log_softmax(scaled, axis=1)
        of_target = log_probabilities[rows, targets]
        of_likeliest_other = np.where(is_target, -np.inf, log_probabilities).max(axis=1)
        return -float(np.mean((1 - smoothing) * of_target + smoothing * of_likeliest_other))

    best = optimize.minimize_scalar(loss, bounds=np.log(_TEMPERATURE_RANGE), method="bounded")
    return math.exp(best.x)


def fit_threshold(
    pilot: np.ndarray, confidences: np.ndarray, wrong: np.ndarray, risk: float
) -> float:
    """The lowest threshold that is shown to keep the share of wrong answers under `risk`.

    This is Learn then Test (Angelopoulos et al., 2021). The candidates come from the `pilot`
    confidences, which are of other images. From the strictest on, each takes an exact binomial
    test, and one that passes hands its share of `DOUBT` to the next (Wiens, 2003). So all that pass
    hold together, with a chance of 1 - `DOUBT`.
    """
    passed = []
    best = _Outcome(bound=1.0, mistakes=0, answers=0)
    alpha = 0.0
    for candidate in _candidates(pilot, len(wrong), risk):
        alpha += candidate.alpha
        outcome = _binomial_bound(wrong[confidences >= candidate.threshold], alpha)
        best = min(best, outcome)
        if outcome.bound <= risk:
            passed.append(candidate.threshold)
        else:
            alpha = 0.0
    if not passed:
        raise InputError(
            f"No threshold is shown to keep the risk under {100 * risk:g}%. The best gives "
            f"{best.mistakes:,} wrong answers in {best.answers:,}, which bounds it at "
            f"{100 * best.bound:.1f}%. Give more validation images, or raise --max_risk."
        )
    return min(passed)


def _candidates(pilot: np.ndarray, images: int, risk: float) -> list[_Candidate]:
    """From the strictest, which has half of `DOUBT`, to 0, which answers everything."""
    # One that answers too few could not pass, and would waste its share.
    enough_answers = 1.5 * _least_answers(risk, DOUBT / 2)
    coverages = COVERAGES[:-1]
    coverages = coverages[coverages * images >= enough_answers]
    if not len(coverages):
        return [_Candidate(0.0, DOUBT)]

    strictest, *others = np.quantile(pilot, 1 - coverages).tolist()
    others.append(0.0)
    candidates = [_Candidate(strictest, DOUBT / 2)]
    for threshold in others:
        candidates.append(_Candidate(threshold, DOUBT / 2 / len(others)))
    return candidates


def _binomial_bound(wrong: np.ndarray, alpha: float) -> _Outcome:
    """The exact (Clopper-Pearson) upper bound on the share of answers that are wrong."""
    answers = len(wrong)
    mistakes = int(wrong.sum())
    if mistakes == answers:
        return _Outcome(1.0, mistakes, answers)
    bound = special.betaincinv(mistakes + 1, answers - mistakes, 1 - alpha)
    return _Outcome(bound, mistakes, answers)


def risks_by_coverage(confidences: np.ndarray, wrong: np.ndarray) -> list[float]:
    """The error, in percent, on the most confident share of answers, for each of `COVERAGES`."""
    answers = np.ceil(COVERAGES * len(wrong) - 1e-9).astype(int)
    most_confident_first = np.argsort(-confidences, kind="stable")
    mistakes = np.cumsum(wrong[most_confident_first])[answers - 1]
    return (100 * mistakes / answers).tolist()

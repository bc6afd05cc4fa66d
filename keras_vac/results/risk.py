"""Calibrating a model's confidence, and finding the least at which it may answer for a bounded risk."""

import math

import numpy as np
from scipy import optimize, special

from keras_vac._utils.errors import InputError

DOUBT = 0.05  # The chance, over the choice of validation images, that the bound is wrong.
PILOT_SHARE = 0.25
COVERAGES = np.arange(1, 21) / 20
_TEMPERATURES = 1e-3, 1e3


def flawless_answers(risk: float, doubt: float = DOUBT) -> int:
    """How many answers, all of them right, show that the risk is below `risk`."""
    return math.ceil(math.log(doubt) / math.log1p(-risk))


def check_enough(images: int, risk: float) -> None:
    if images < (least := math.ceil(flawless_answers(risk) / (1 - PILOT_SHARE))):
        raise InputError(
            f"{images:,} validation images are too few to bound the risk at {100 * risk:g}%. That takes {least:,} even "
            "if none is wrong, and several times as many otherwise. Give more, or raise --max_risk."
        )


def fit_temperature(logits: np.ndarray, targets: np.ndarray) -> float:
    """By likelihood. The labels are softened as Platt (1999) does, or a flawless sample would drive it to zero."""
    softening = 1 / (len(targets) + 2)

    def loss(log_temperature: float) -> float:
        logs = special.log_softmax(logits.astype(float) / math.exp(log_temperature), axis=1)
        own = logs[np.arange(len(targets)), targets]
        likeliest_other = np.where(np.arange(logs.shape[1]) == targets[:, None], -np.inf, logs).max(
            axis=1
        )
        return -float(np.mean((1 - softening) * own + softening * likeliest_other))

    return math.exp(
        optimize.minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x
    )


def fit_threshold(
    pilot: np.ndarray, confidences: np.ndarray, wrong: np.ndarray, risk: float
) -> float:
    """The lowest threshold that is shown to keep the share of wrong answers under `risk`.

    This is Learn then Test (Angelopoulos et al., 2021). The candidates come from the `pilot` confidences, which are of
    other images. From the strictest on, each takes an exact binomial test, and one that passes hands its share of the
    doubt to the next (Wiens, 2003). So all that pass hold together, with a chance of 1 - `DOUBT`.
    """
    # One that answers too few could not pass, and would waste its share.
    worthwhile = COVERAGES[:-1][
        COVERAGES[:-1] * len(wrong) >= 1.5 * flawless_answers(risk, DOUBT / 2)
    ]
    candidates = [*np.quantile(pilot, 1 - worthwhile).tolist(), 0.0]
    shares = (
        [DOUBT / 2, *[DOUBT / 2 / len(worthwhile)] * len(worthwhile)]
        if len(worthwhile)
        else [DOUBT]
    )
    passed, doubt, best = [], 0.0, (1.0, 0, 0)
    for threshold, share in zip(candidates, shares, strict=True):
        answered = confidences >= threshold
        count, mistakes, doubt = int(answered.sum()), int(wrong[answered].sum()), doubt + share
        bound = (
            special.betaincinv(mistakes + 1, count - mistakes, 1 - doubt)
            if mistakes < count
            else 1.0
        )
        best = min(best, (bound, mistakes, count))
        if bound <= risk:
            passed.append(threshold)
        else:
            doubt = 0.0
    if not passed:
        raise InputError(
            f"No threshold is shown to keep the risk under {100 * risk:g}%. The best gives {best[1]:,} wrong answers "
            f"in {best[2]:,}, which bounds it at {100 * best[0]:.1f}%. Give more validation images, or raise "
            "--max_risk."
        )
    return min(passed)


def risks_by_coverage(confidences: np.ndarray, wrong: np.ndarray) -> list[float]:
    """The error, in percent, on the most confident share of the answers, for each of `COVERAGES`."""
    counts = np.ceil(COVERAGES * len(wrong) - 1e-9).astype(int)
    return (
        100 * np.cumsum(wrong[np.argsort(-confidences, kind="stable")])[counts - 1] / counts
    ).tolist()

"""The paper's schedule and its ablations, by name. Lengths given for 200 epochs scale with the run."""

import math
from collections import defaultdict
from fractions import Fraction

from keras_vac.curriculum.schedule import DEFICIT, FunctionSchedule, Mix, Schedule, deficit_epochs, halvings
from keras_vac.errors import InputError, check_name

WITH_REPLAY = ("vac", "linear", "inverse", "unordered")
WITH_DEFICIT = (*WITH_REPLAY, "steep")
NAMES = (*WITH_DEFICIT, "continuous", "constant-100", "constant-20")
PAPER_EPOCHS = 200
_CONTINUOUS_RATE = 0.1


def named_schedule(name: str, epochs: int, sigma_max: float, deficit: float | None, cumulative: bool) -> Schedule:
    check_name("curriculum", name, NAMES)
    if deficit is not None and name not in WITH_DEFICIT:
        raise InputError(
            f"The curriculum {name} has no deficit to set. Leave it out, or use {', '.join(WITH_DEFICIT)}."
        )
    if cumulative and name not in WITH_REPLAY:
        raise InputError(f"The curriculum {name} has no replay to weigh. Leave out cumulative replay.")
    deficit = DEFICIT if deficit is None else deficit
    blurred, sigmas = deficit_epochs(epochs, deficit), halvings(sigma_max)
    strongest = sigmas[0]

    match name:
        case "vac":
            return Schedule.vac(epochs, sigma_max, deficit, cumulative=cumulative)
        case "linear":
            levels = [(_plain(blurred / len(sigmas)), sigma) for sigma in sigmas]
            return Schedule([*levels, (_plain(epochs - blurred), 0)], cumulative=cumulative)
        case "inverse":
            lengths = [length for length, _ in Schedule.vac(epochs, sigma_max, deficit).segments]
            return Schedule(zip(lengths, [0, *sigmas[::-1]], strict=True), cumulative=cumulative)
        case "unordered":
            overall = _overall_mix(Schedule.vac(epochs, sigma_max, deficit, cumulative=cumulative))
            return Schedule.from_function(lambda epoch: overall)
        case "steep":
            return Schedule([(_plain(blurred / 2), strongest), (_plain(epochs - blurred / 2), 0)], replay=False)
        case "continuous":

            def mix(paper_epoch: int) -> dict[float, float]:
                share = math.exp(-_CONTINUOUS_RATE * paper_epoch)
                return {strongest: share, 0: 1 - share}

            return FunctionSchedule(mix, steps_per_epoch=PAPER_EPOCHS / epochs)
        case "constant-100":
            return Schedule([(epochs, strongest)])
        case _:
            return Schedule.from_function(lambda epoch: {strongest: 0.2, 0: 0.8})


def _overall_mix(schedule: Schedule) -> Mix:
    """Each sigma's share of all the images of a run."""
    epochs_at: Mix = defaultdict(float)
    elapsed = 0.0
    for length, _ in schedule.segments:
        for sigma, share in schedule.probabilities(elapsed).items():
            epochs_at[sigma] += share * length
        elapsed += length
    return {sigma: epochs / elapsed for sigma, epochs in epochs_at.items()}


def _plain(length: Fraction) -> float:
    return int(length) if length.denominator == 1 else float(length)

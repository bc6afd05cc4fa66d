"""Holding results to those of the last release."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

from keras_vac._utils.errors import InputError
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.comparison import measure_name, scores
from keras_vac.results.schema import ATTACKS, Models
from keras_vac.results.statistics import Z, paired_interval

Model = Mapping[str, Any]
_Figure = tuple[str, float, float, float, float]  # A measure, before, after, the rise, and its standard error.
_FALSE_ALARMS = 0.025


@dataclass(frozen=True)
class Comparison:
    """`least_rise` is what the rise exceeds beyond noise, allowing for all the comparisons that were made."""

    model: str
    measure: str
    before: float
    after: float
    least_rise: float


def baseline_for(name: str, stored: Models) -> Model:
    """The stored model of that name, or the only one."""
    if name not in stored and len(stored) > 1:
        raise InputError(
            f"The baseline holds {', '.join(map(repr, stored))}, and none is named {name!r}. "
            "Give the results of the one model to hold it to."
        )
    return stored.get(name) or next(iter(stored.values()))


def check_same_images(old: Model, images: Mapping[str, Any]) -> None:
    if any(old["images"][key] != images[key] for key in ("fingerprint", "seed")):
        then = old["images"]
        raise InputError(
            f"The baseline was scored on other images: {then['count']:,} from {then['data'] or 'arrays'}, seed "
            f"{then['seed']}. Use its --data, --limit and --seed, or evaluate the last release again on these."
        )


def compared(stored: Models, models: Models) -> list[Comparison]:
    """Every figure that a model shares with its baseline."""
    found = [(name, row) for name, new in models.items() for row in _figures(baseline_for(name, stored), new)]
    # Bonferroni's bound, one-sided: an equal model fails no more often than that, however many figures there are.
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(found))
    return [Comparison(name, what, old, new, rise - z * error) for name, (what, old, new, rise, error) in found]


def unchecked(stored: Models, models: Models) -> list[str]:
    """The measures that only one side has."""
    differing = (s for name, new in models.items() for s in {*_suites(baseline_for(name, stored))} ^ {*_suites(new)})
    return sorted({suite if suite in ATTACKS else measure_name(suite) for suite in differing})


def _suites(model: Model) -> list[str]:
    inner = [
        f"{key}.{name}"
        for key in ("field", "conditions")
        for name, one in model.get(key, {}).items()
        if "per_image" in one
    ]
    return [suite for suite in ("clean", "corruptions", *SWEEPS, *ATTACKS) if suite in model] + inner


def _figures(old: Model, new: Model) -> Iterator[_Figure]:
    check_same_images(old, new["images"])
    for suite in (suite for suite in _suites(new) if suite in _suites(old)):
        if suite in ATTACKS:
            yield from _attack_figures(suite, old[suite], new[suite])
            continue
        before, after = scores({"before": old, "after": new}, suite).values()
        if not before.comparable_with(after):
            raise InputError(
                f"The baseline's {measure_name(suite)} is from other images, --cells or strengths, which follow the "
                "input size. Evaluate the last release again with these flags, or leave that suite out."
            )
        low, high = paired_interval(after.per_image, before.per_image)
        yield measure_name(suite), before.error, after.error, (low + high) / 2, (high - low) / 2 / Z


def _attack_figures(suite: str, old: Model, new: Model) -> Iterator[_Figure]:
    """Each model is attacked on the images that it gets right, so these cannot be paired."""
    rows = (zip(one["epsilons"], one["success_rates"], one["intervals"], strict=True) for one in (old, new))
    for (epsilon, before, wide), (same, after, wider) in zip(*rows, strict=False):
        if epsilon == same and before is not None and after is not None:
            deviation = math.hypot(wide[1] - wide[0], wider[1] - wider[0]) / 2 / Z
            yield f"{suite.upper()} success at ε = {epsilon:g}", before, after, after - before, deviation

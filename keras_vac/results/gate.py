"""Holding results to those of the last release."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.comparison import Score, measure_name, scores
from keras_vac.results.schema import ATTACKS, Models
from keras_vac.results.statistics import Z, paired_interval, unpack_numbers, wilson_interval

Model = Mapping[str, Any]
Rows = np.ndarray | slice
_FALSE_ALARMS = 0.025
_DOUBT_IF_A_CLASS_IS_LOST = 0.1
LEAST_IMAGES = 30  # With fewer, a rise of 20 points could pass for noise.


@dataclass(frozen=True)
class Comparison:
    """`least_rise` is what the rise exceeds beyond noise, allowing for all the comparisons that were made."""

    model: str
    measure: str
    before: float
    after: float
    least_rise: float


class _Figure(NamedTuple):
    measure: str
    before: float
    after: float
    rise: float
    standard_error: float


def baseline_for(name: str, stored: Models) -> Model:
    """The stored model of that name, or the only one."""
    if name not in stored and len(stored) > 1:
        raise InputError(
            f"The baseline holds {', '.join(map(repr, stored))}, and none is named {name!r}. "
            "Give the results of the one model to hold it to."
        )
    return stored.get(name) or next(iter(stored.values()))


def shared_rows(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Rows, Rows]:
    """Where each side has the images that both scored. They may differ only by those that a model had trained on."""
    if old["seed"] == new["seed"]:
        if old["fingerprint"] == new["fingerprint"]:
            return slice(None), slice(None)
        if "ids" in old and "ids" in new and (old.get("left_out") or new.get("left_out")):
            ids = unpack_numbers(old["ids"]), unpack_numbers(new["ids"])
            shared, old_rows, new_rows = np.intersect1d(*ids, return_indices=True)
            if len(shared):
                return old_rows, new_rows
    raise InputError(
        f"The baseline was scored on other images: {old['count']:,} from {old['data'] or 'arrays'}, seed "
        f"{old['seed']}. Use its --data, --limit and --seed, or evaluate the last release again on these."
    )


def compared(stored: Models, models: Models) -> list[Comparison]:
    """Every figure that a model shares with its baseline, and each class that has got worse."""
    found = [
        (name, one)
        for name, new in models.items()
        for one in _figures(baseline_for(name, stored), new)
    ]
    # Bonferroni's bound, one-sided: an equal model fails no more often than that, however many figures there are.
    z = NormalDist().inv_cdf(1 - _FALSE_ALARMS / len(found))
    comparisons = [
        Comparison(name, one.measure, one.before, one.after, one.rise - z * one.standard_error)
        for name, one in found
    ]
    for name, new in models.items():
        comparisons += _worse_classes(name, baseline_for(name, stored), new)
    return comparisons


def suites_of(model: Model) -> list[str]:
    inner = [
        f"{key}.{name}"
        for key in ("field", "conditions")
        for name, one in model.get(key, {}).items()
        if "per_image" in one
    ]
    return [
        suite for suite in ("clean", "corruptions", *SWEEPS, *ATTACKS) if suite in model
    ] + inner


def paired_scores(
    old: Model, new: Model, suite: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each side's value for the images that they share, and those images' groups."""
    before, after = scores({"before": old, "after": new}, suite).values()
    old_rows: Rows = slice(None)
    new_rows: Rows = slice(None)
    is_on_main_images = (
        not suite.startswith("field.")
        and _has_all_images(before, old)
        and _has_all_images(after, new)
    )
    if before.conditions == after.conditions and is_on_main_images:
        old_rows, new_rows = shared_rows(old["images"], new["images"])
    elif not before.comparable_with(after):
        raise InputError(
            f"The baseline's {measure_name(suite)} is from other images, --cells or strengths, which follow the "
            "input size. Evaluate the last release again with these flags."
        )
    return (
        before.per_image[old_rows],
        after.per_image[new_rows],
        None if after.groups is None else after.groups[new_rows],
    )


def _has_all_images(score: Score, model: Model) -> bool:
    return score.per_image.size == model["images"].get("count")


def _figures(old: Model, new: Model) -> Iterator[_Figure]:
    shared_rows(old["images"], new["images"])
    for suite in (suite for suite in suites_of(new) if suite in suites_of(old)):
        if suite in ATTACKS:
            yield from _attack_figures(suite, old[suite], new[suite])
            continue
        before, after, groups = paired_scores(old, new, suite)
        low, high = paired_interval(after, before, groups)
        rise = (low + high) / 2
        yield _Figure(
            measure_name(suite), 100 * before.mean(), 100 * after.mean(), rise, (high - low) / 2 / Z
        )
    yield from _answered_figures(old, new)


def _unpaired(
    measure: str, before: float, wide: list[float], after: float, wider: list[float]
) -> _Figure:
    return _Figure(
        measure,
        before,
        after,
        after - before,
        math.hypot(wide[1] - wide[0], wider[1] - wider[0]) / 2 / Z,
    )


def _attack_figures(suite: str, old: Model, new: Model) -> Iterator[_Figure]:
    """Each model is attacked on the images that it gets right, so these cannot be paired."""
    rows = (
        zip(one["epsilons"], one["success_rates"], one["intervals"], strict=True)
        for one in (old, new)
    )
    for (epsilon, before, wide), (same, after, wider) in zip(*rows, strict=False):
        if epsilon == same and before is not None and after is not None:
            yield _unpaired(
                f"{suite.upper()} success at ε = {epsilon:g}", before, wide, after, wider
            )


def answered_by(model: Model) -> dict[str, tuple[Mapping[str, Any], int]]:
    """For a model that can abstain: what it answers under each condition, and of how many images."""
    found = {
        name: (one, model["images"]["count"])
        for name, one in model.get("risk", {}).get("answered", {}).items()
    }
    fields = model.get("field", {}).items()
    return found | {
        name: (one["answered"], one["images"]) for name, one in fields if "answered" in one
    }


def _answered_figures(old: Model, new: Model) -> Iterator[_Figure]:
    """Each answers its own share of the images, so these cannot be paired either."""
    earlier = answered_by(old)
    for condition, (after, count) in answered_by(new).items():
        if condition not in earlier:
            continue
        before, old_count = earlier[condition]
        if before["error"] is not None and after["error"] is not None:
            figures = before["error"], before["interval"], after["error"], after["interval"]
            yield _unpaired(f"error on answered images ({condition})", *figures)
        old_share, share = 100 - before["share"], 100 - after["share"]
        wide = wilson_interval(min(old_share / 100, 1) * old_count, old_count)
        wider = wilson_interval(min(share / 100, 1) * count, count)
        yield _unpaired(f"the share not answered ({condition})", old_share, wide, share, wider)


def _worse_classes(name: str, old: Model, new: Model) -> Iterator[Comparison]:
    """By an exact sign test, since a rare class has too few images for any other. A group has one vote."""
    if "labels" not in new["clean"]:
        return
    before, after, groups = paired_scores(old, new, "clean")
    labels = unpack_numbers(new["clean"]["labels"])[shared_rows(old["images"], new["images"])[1]]
    units = np.arange(len(labels)) if groups is None else groups
    present = np.unique(labels)
    for label in present:
        own = labels == label
        votes = np.bincount(np.unique(units[own], return_inverse=True)[1], after[own] - before[own])
        losses, gains = int(np.sum(votes > 0)), int(np.sum(votes < 0))
        doubt = _DOUBT_IF_A_CLASS_IS_LOST if after[own].all() else _FALSE_ALARMS / len(present)
        least_share = special.betaincinv(losses, gains + 1, doubt) if losses else 0.0
        least_rise = 100 * (2 * least_share - 1) * (losses + gains) / len(votes)
        if least_rise > 0:
            measure = f"clean error on {new['clean']['classes'][label]['name']}"
            yield Comparison(
                name, measure, 100 * before[own].mean(), 100 * after[own].mean(), least_rise
            )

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
from keras_vac.results.comparison import Estimate, Score, measure_name, scores
from keras_vac.results.schema import ATTACKS, Answered, Attack, Model, Models
from keras_vac.results.statistics import Groups, Z, paired_interval, unpack_numbers, wilson_interval

Rows = np.ndarray | slice
_ALL_ROWS = slice(None)
_ALPHA = 0.025  # The chance of a false alarm.
_ALPHA_IF_A_CLASS_IS_LOST = 0.1  # For a class of which every image is now wrong.
LEAST_IMAGES = 30  # With fewer, a rise of 20 points could pass for noise.


@dataclass(frozen=True)
class Comparison:
    """`least_rise` is what the rise exceeds beyond noise, allowing for all the comparisons made."""

    model: str
    measure: str
    before: float
    after: float
    least_rise: float


class PairedScores(NamedTuple):
    """Each side's value for the images that they share, and those images' groups."""

    before: np.ndarray
    after: np.ndarray
    groups: Groups


class Answers(NamedTuple):
    """What a model that can abstain answers, and out of how many images."""

    answered: Answered
    images: int


class _Change(NamedTuple):
    measure: str
    before: float
    after: float
    rise: float
    standard_error: float


def compared(stored: Models, models: Models) -> list[Comparison]:
    """Every figure that a model shares with its baseline, and each class that has got worse."""
    changes = []
    for name, new in models.items():
        for change in _changes(baseline_for(name, stored), new):
            changes.append((name, change))

    # Bonferroni's bound, one-sided: an equal model fails with a chance of at most `_ALPHA`, however
    # many figures there are.
    z = NormalDist().inv_cdf(1 - _ALPHA / len(changes))
    comparisons = []
    for name, change in changes:
        least_rise = change.rise - z * change.standard_error
        comparison = Comparison(name, change.measure, change.before, change.after, least_rise)
        comparisons.append(comparison)
    for name, new in models.items():
        comparisons += _worse_classes(name, baseline_for(name, stored), new)
    return comparisons


def baseline_for(name: str, stored: Models) -> Model:
    """The stored model of that name, or the only one."""
    if name in stored:
        return stored[name]
    if len(stored) > 1:
        names = ", ".join(map(repr, stored))
        raise InputError(
            f"The baseline holds {names}, and none is named {name!r}. "
            "Give the results of the one model to hold it to."
        )
    return next(iter(stored.values()))


def suites_of(model: Model) -> list[str]:
    suites = [suite for suite in ("clean", "corruptions", *SWEEPS, *ATTACKS) if suite in model]
    for key in ("field", "conditions"):
        for name, block in model.get(key, {}).items():
            if "per_image" in block:
                suites.append(f"{key}.{name}")
    return suites


def shared_suites(old: Model, new: Model) -> list[str]:
    old_suites = suites_of(old)
    return [suite for suite in suites_of(new) if suite in old_suites]


def shared_rows(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Rows, Rows]:
    """Where each side has the images that both scored, from the two models' "images" entries.

    The sides may differ only by the images that a model had trained on.
    """
    same_seed = old["seed"] == new["seed"]
    if same_seed and old["fingerprint"] == new["fingerprint"]:
        return _ALL_ROWS, _ALL_ROWS

    have_ids = "ids" in old and "ids" in new
    some_left_out = bool(old.get("left_out") or new.get("left_out"))
    if same_seed and have_ids and some_left_out:
        old_ids = unpack_numbers(old["ids"])
        new_ids = unpack_numbers(new["ids"])
        shared, old_rows, new_rows = np.intersect1d(old_ids, new_ids, return_indices=True)
        if len(shared):
            return old_rows, new_rows

    data = old["data"] or "arrays"
    raise InputError(
        f"The baseline was scored on other images: {old['count']:,} from {data}, "
        f"seed {old['seed']}. Use its --data, --limit and --seed, or evaluate the last release "
        "again on these."
    )


def paired_scores(old: Model, new: Model, suite: str) -> PairedScores:
    before, after = scores({"before": old, "after": new}, suite).values()
    is_on_main_images = (
        not suite.startswith("field.")
        and _has_all_images(before, old)
        and _has_all_images(after, new)
    )
    if before.conditions == after.conditions and is_on_main_images:
        old_rows, new_rows = shared_rows(old["images"], new["images"])
    elif before.comparable_with(after):
        old_rows = new_rows = _ALL_ROWS
    else:
        raise InputError(
            f"The baseline's {measure_name(suite)} is from other images, --cells or strengths, "
            "which follow the input size. Evaluate the last release again with these flags."
        )
    groups = None if after.groups is None else after.groups[new_rows]
    return PairedScores(before.per_image[old_rows], after.per_image[new_rows], groups)


def _has_all_images(score: Score, model: Model) -> bool:
    return score.per_image.size == model["images"].get("count")


def answered_by(model: Model) -> dict[str, Answers]:
    """What a model answers under each condition. It is empty unless the model can abstain."""
    found = {}
    for name, answered in model.get("risk", {}).get("answered", {}).items():
        found[name] = Answers(answered, model["images"]["count"])
    for name, block in model.get("field", {}).items():
        if "answered" in block:
            found[name] = Answers(block["answered"], block["images"])
    return found


def _changes(old: Model, new: Model) -> Iterator[_Change]:
    shared_rows(old["images"], new["images"])  # Refuses a baseline on other images.
    for suite in shared_suites(old, new):
        if suite in ATTACKS:
            yield from _attack_changes(suite, old[suite], new[suite])
        else:
            yield _paired_change(measure_name(suite), paired_scores(old, new, suite))
    yield from _abstention_changes(old, new)


def _paired_change(measure: str, paired: PairedScores) -> _Change:
    low, high = paired_interval(paired.after, paired.before, paired.groups)
    return _Change(
        measure,
        before=100 * paired.before.mean(),
        after=100 * paired.after.mean(),
        rise=(low + high) / 2,
        standard_error=(high - low) / 2 / Z,
    )


def _unpaired_change(measure: str, before: Estimate, after: Estimate) -> _Change:
    width_before = before.interval[1] - before.interval[0]
    width_after = after.interval[1] - after.interval[0]
    standard_error = math.hypot(width_before, width_after) / 2 / Z
    return _Change(measure, before.value, after.value, after.value - before.value, standard_error)


def _attack_changes(suite: str, old: Attack, new: Attack) -> Iterator[_Change]:
    """Each model is attacked on the images that it gets right, so these cannot be paired."""
    epsilons = zip(old["epsilons"], new["epsilons"], strict=False)
    for index, (epsilon, new_epsilon) in enumerate(epsilons):
        old_rate = old["success_rates"][index]
        new_rate = new["success_rates"][index]
        if epsilon != new_epsilon or old_rate is None or new_rate is None:
            continue
        yield _unpaired_change(
            f"{suite.upper()} success at ε = {epsilon:g}",
            Estimate(old_rate, old["intervals"][index]),
            Estimate(new_rate, new["intervals"][index]),
        )


def _abstention_changes(old: Model, new: Model) -> Iterator[_Change]:
    """Each model answers its own share of the images, so these cannot be paired either."""
    old_answers = answered_by(old)
    for condition, after in answered_by(new).items():
        if condition not in old_answers:
            continue
        before = old_answers[condition]
        old_error = before.answered["error"]
        new_error = after.answered["error"]
        if old_error is not None and new_error is not None:
            yield _unpaired_change(
                f"error on answered images ({condition})",
                Estimate(old_error, before.answered["interval"]),
                Estimate(new_error, after.answered["interval"]),
            )
        yield _unpaired_change(
            f"the share not answered ({condition})", _not_answered(before), _not_answered(after)
        )


def _not_answered(answers: Answers) -> Estimate:
    percent = 100 - answers.answered["share"]
    count = min(percent / 100, 1) * answers.images
    return Estimate(percent, wilson_interval(count, answers.images))


def _worse_classes(name: str, old: Model, new: Model) -> Iterator[Comparison]:
    if "labels" not in new["clean"]:
        return
    before, after, groups = paired_scores(old, new, "clean")
    _, new_rows = shared_rows(old["images"], new["images"])
    labels = unpack_numbers(new["clean"]["labels"])[new_rows]
    if groups is None:
        groups = np.arange(len(labels))

    present = np.unique(labels)
    for label in present:
        in_class = labels == label
        is_lost = after[in_class].all()
        alpha = _ALPHA_IF_A_CLASS_IS_LOST if is_lost else _ALPHA / len(present)
        least_rise = _least_rise(after[in_class] - before[in_class], groups[in_class], alpha)
        if least_rise > 0:
            class_name = new["clean"]["classes"][label]["name"]
            yield Comparison(
                model=name,
                measure=f"clean error on {class_name}",
                before=100 * before[in_class].mean(),
                after=100 * after[in_class].mean(),
                least_rise=least_rise,
            )


def _least_rise(differences: np.ndarray, groups: np.ndarray, alpha: float) -> float:
    """A lower bound on the rise of one class's error, in points. A group has one vote.

    It is by an exact sign test, since a rare class has too few images for any other.
    """
    _, group_indices = np.unique(groups, return_inverse=True)
    votes = np.bincount(group_indices, weights=differences)
    losses = int(np.sum(votes > 0))
    gains = int(np.sum(votes < 0))
    if not losses:
        return 0.0
    least_share_of_losses = special.betaincinv(losses, gains + 1, alpha)
    return 100 * (2 * least_share_of_losses - 1) * (losses + gains) / len(votes)

"""The suites, and the names that stand for them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.files import PathLike
from keras_vac.corruptions.generate import CORRUPTIONS, NAMED_GROUPS, Corruption, from_users_file
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.data.cache import Cache
from keras_vac.evaluation.budget import Budget
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.abstention import RiskSuite
from keras_vac.evaluation.suites.attacks import AttackSuite
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.clean import CleanSuite
from keras_vac.evaluation.suites.corruptions import Benchmark, Conditions
from keras_vac.evaluation.suites.ecpe import EcpeSuite
from keras_vac.evaluation.suites.field import FieldSuite
from keras_vac.evaluation.suites.published import PublishedBenchmark
from keras_vac.evaluation.suites.serving import ServingSuite
from keras_vac.evaluation.suites.sweeps import SweepSuite
from keras_vac.evaluation.suites.training import OverlapSuite, TrainingSuite
from keras_vac.results.schema import ATTACKS

SuiteLike: TypeAlias = str | Corruption | Suite | type[Suite]


def suites_for(
    asked: SuiteLike | Iterable[SuiteLike],
    field: Mapping[str, PathLike] | None,
    corruptions_from: PathLike | None,
    selection: Selection,
    budget: Budget,
) -> list[Suite]:
    """From `evaluate`'s arguments.

    The clean images are always scored, since the rest are read against them.
    """
    cache = Cache.from_environment()
    benchmark: Suite
    if corruptions_from is None:
        benchmark = Benchmark(cache, budget)
    else:
        benchmark = PublishedBenchmark(corruptions_from, selection, budget)
    named = _named_suites(benchmark, cache)

    suites = [_as_suite(given, named, cache) for given in _as_list(asked)]
    if not suites:
        raise InputError(f"No suite is named. Choose from: {', '.join(named)}.")
    has_benchmark = benchmark in suites
    if not has_benchmark:
        _refuse_benchmark_options(corruptions_from, budget)
    _check_corruption_names(suites)

    every_suite = [
        named["clean"],
        *suites,
        *_field_suites(field or {}, selection),
        RiskSuite(benchmark if has_benchmark else None),
        ServingSuite(),
        TrainingSuite(),
        OverlapSuite(),
    ]
    return _without_repeats(every_suite)


def _named_suites(benchmark: Suite, cache: Cache) -> dict[str, Suite]:
    named = {"clean": CleanSuite(), "corruptions": benchmark}
    for name in SWEEPS:
        named[name] = SweepSuite(name)
    named["ecpe"] = EcpeSuite()
    for name in ATTACKS:
        named[name] = AttackSuite(name)
    for name, suite in _named_conditions(cache).items():
        # A sweep keeps the name that it shares with a corruption or a group.
        if name in named:
            name = f"corruptions/{name}"
        named[name] = suite
    return named


def _named_conditions(cache: Cache) -> dict[str, Conditions]:
    """A suite for each corruption, and for each group of them."""
    conditions = {name: Conditions([corruption], cache) for name, corruption in CORRUPTIONS.items()}
    for group, names in NAMED_GROUPS.items():
        corruptions = [CORRUPTIONS[name] for name in names]
        conditions[group] = Conditions(corruptions, cache, group)
    return conditions


def _as_list(asked: object) -> list[object]:
    if isinstance(asked, str):
        return [name.strip() for name in asked.split(",")]
    if isinstance(asked, Iterable):
        return list(asked)
    return [asked]


def _as_suite(given: object, named: Mapping[str, Suite], cache: Cache) -> Suite:
    if isinstance(given, str) and ".py:" in given:
        given = from_users_file(given)
    if isinstance(given, str):
        return _suite_named(given, named)
    if isinstance(given, Suite):
        return given
    if isinstance(given, type) and issubclass(given, Suite):
        return given()
    if isinstance(given, Corruption):
        return Conditions([given], cache)
    raise InputError(
        f"{given!r} is no suite. Give a name, a vac.Corruption(name, function) or a vac.Suite."
    )


def _suite_named(name: str, named: Mapping[str, Suite]) -> Suite:
    """Any corruption may have the prefix, though only those with a sweep's name need it."""
    if name not in named:
        name = name.removeprefix("corruptions/")
    check_name("suite", name, named)
    return named[name]


def _refuse_benchmark_options(corruptions_from: PathLike | None, budget: Budget) -> None:
    if corruptions_from is not None:
        option = "corruptions_from"
    elif not budget.is_full:
        option = "cells"
    else:
        return
    raise InputError(f"{option} is for the corruptions suite. Add that suite, or leave it out.")


def _check_corruption_names(suites: Sequence[Suite]) -> None:
    corruptions: set[Corruption] = set()
    for suite in suites:
        if isinstance(suite, Conditions):
            corruptions.update(suite.corruptions)
    names = {corruption.name for corruption in corruptions}
    if len(names) < len(corruptions):
        raise InputError("Two of the corruptions have one name. Give each a name of its own.")


def _field_suites(field: Mapping[str, PathLike], selection: Selection) -> list[FieldSuite]:
    if not isinstance(field, Mapping):
        raise InputError('field takes names and folders, such as {"night": "photos/night"}.')
    return [FieldSuite(str(name), folder, selection) for name, folder in field.items()]


def _without_repeats(suites: Sequence[Suite]) -> list[Suite]:
    """With no set, since a user's suite that is a dataclass cannot be hashed."""
    distinct: list[Suite] = []
    for suite in suites:
        if suite not in distinct:
            distinct.append(suite)
    return distinct

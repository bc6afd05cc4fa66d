"""The suites, and the names that stand for them."""

from collections.abc import Iterable, Mapping
from typing import Any

from keras_vac._utils.errors import InputError, check_name
from keras_vac._utils.files import PathLike
from keras_vac.corruptions.generate import CORRUPTIONS, NAMED_GROUPS, Corruption, from_users_file
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.data.cache import Cache
from keras_vac.evaluation.budget import ALL_CELLS, Budget
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.abstention import RiskSuite
from keras_vac.evaluation.suites.always import CleanSuite, OverlapSuite, ServingSuite, TrainingSuite
from keras_vac.evaluation.suites.attacks import AttackSuite
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.corruptions import Benchmark, Conditions, PublishedBenchmark
from keras_vac.evaluation.suites.ecpe import EcpeSuite
from keras_vac.evaluation.suites.field import FieldSuite
from keras_vac.evaluation.suites.sweeps import SweepSuite
from keras_vac.results.schema import ATTACKS


def suites_for(
    asked: Any,
    field: Mapping[str, PathLike] | None,
    corruptions_from: PathLike | None,
    selection: Selection,
    budget: Budget,
) -> list[Suite]:
    """From `evaluate`'s arguments. The clean images are always scored, since the rest are read against them."""
    cache = Cache.from_environment()
    conditions = {name: Conditions([corruption], cache) for name, corruption in CORRUPTIONS.items()}
    conditions |= {
        group: Conditions([CORRUPTIONS[name] for name in names], cache, group)
        for group, names in NAMED_GROUPS.items()
    }
    named: dict[str, Suite] = {
        "clean": CleanSuite(),
        "corruptions": Benchmark(cache, budget)
        if corruptions_from is None
        else PublishedBenchmark(corruptions_from, selection, budget),
        **{name: SweepSuite(name) for name in SWEEPS},
        "ecpe": EcpeSuite(),
        **{name: AttackSuite(name) for name in ATTACKS},
    }
    # A sweep keeps the name that it shares with a corruption or a group.
    named |= {
        f"corruptions/{name}" if name in named else name: suite
        for name, suite in conditions.items()
    }

    def suite_for(given: Any) -> Suite:
        given = from_users_file(given) if isinstance(given, str) and ".py:" in given else given
        if isinstance(given, str):
            given = given if given in named else given.removeprefix("corruptions/")
            check_name("suite", given, named)
            return named[given]
        given = given() if isinstance(given, type) and issubclass(given, Suite) else given
        if not isinstance(given, Suite | Corruption):
            raise InputError(
                f"{given!r} is no suite. Give a name, a vac.Corruption(name, function) or a vac.Suite."
            )
        return given if isinstance(given, Suite) else Conditions([given], cache)

    if isinstance(asked, str):
        asked = [name.strip() for name in asked.split(",")]
    suites = [suite_for(given) for given in (asked if isinstance(asked, Iterable) else [asked])]
    if not suites:
        raise InputError(f"No suite is named. Choose from: {', '.join(named)}.")
    if (corruptions_from is not None or budget.cells < ALL_CELLS) and named[
        "corruptions"
    ] not in suites:
        given = "cells" if corruptions_from is None else "corruptions_from"
        raise InputError(f"{given} is for the corruptions suite. Add that suite, or leave it out.")
    corruptions = {
        one for suite in suites if isinstance(suite, Conditions) for one in suite.corruptions
    }
    if len(corruptions) > len({one.name for one in corruptions}):
        raise InputError("Two of the corruptions have one name. Give each a name of its own.")
    if not isinstance(field or {}, Mapping):
        raise InputError('field takes names and folders, such as {"night": "photos/night"}.')
    suites += [FieldSuite(str(name), folder, selection) for name, folder in (field or {}).items()]
    risk = RiskSuite(named["corruptions"] if named["corruptions"] in suites else None)
    return list(
        dict.fromkeys(
            [named["clean"], *suites, risk, ServingSuite(), TrainingSuite(), OverlapSuite()]
        )
    )

"""The benchmark's mCE on generated images, and corruptions that are asked for by themselves."""

from collections.abc import Sequence

import numpy as np

from keras_vac.corruptions import BENCHMARK, VALIDATION
from keras_vac.corruptions.generate import CORRUPTIONS, Corruption
from keras_vac.corruptions.strengths import table_for
from keras_vac.data.cache import Cache
from keras_vac.evaluation.budget import Budget
from keras_vac.evaluation.changes import Change
from keras_vac.evaluation.corrupted import benchmark_change, budgeted_change, own_change
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.examples import examples_of
from keras_vac.evaluation.suites.mce import mce_block
from keras_vac.evaluation.trial import Trial, Trials, first_of
from keras_vac.images.framing import Size
from keras_vac.results.schema import Condition, Corruptions


class Conditions(Suite):
    """Corruptions beside mCE. One of the benchmark's has the very images that it has in mCE."""

    def __init__(
        self, corruptions: Sequence[Corruption], cache: Cache, group: str | None = None
    ) -> None:
        self.corruptions = corruptions
        self.group = group
        self._cache = cache

    def changes(self, size: Size) -> list[Change]:
        return [self._change_for(corruption) for corruption in self.corruptions]

    def block(self, trial: Trial) -> dict[str, Condition]:
        return {
            corruption.name: self.condition(trial, self._change_for(corruption))
            for corruption in self.corruptions
        }

    def _change_for(self, corruption: Corruption) -> Change:
        name = corruption.name
        # A user's corruption may have the name of one of the benchmark's.
        if name in (*BENCHMARK, *VALIDATION) and corruption is CORRUPTIONS[name]:
            return benchmark_change(name, self._cache)
        return own_change(corruption)


class Benchmark(Suite):
    """mCE, on images that are corrupted as they are scored."""

    key = "corruptions"

    def __init__(self, cache: Cache, budget: Budget) -> None:
        self._cache = cache
        self._budget = budget

    def changes(self, size: Size) -> list[Change]:
        if self._budget.is_full:
            return [benchmark_change(name, self._cache) for name in BENCHMARK]
        return [budgeted_change(name, self._budget) for name in BENCHMARK]

    def check(self, trials: Trials) -> None:
        self._budget.check(len(first_of(trials).images))

    def blocks(self, trials: Trials) -> dict[str, Corruptions]:
        blocks = {}
        for name, trial in trials.items():
            changes = self.changes(trial.framing.size)
            wrong = np.array([trial.wrong(change.name) for change in changes])
            table = table_for(*trial.framing.size)
            block = mce_block(trial, wrong, self._budget, source="generated", table=table)
            peers = [other for other in trials.values() if other.framing == trial.framing]
            block["examples"] = examples_of(trial, peers, changes)
            blocks[name] = block
        return blocks

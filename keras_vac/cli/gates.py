"""The flags with which `evaluate` passes or fails a release."""

import math
import sys
from pathlib import Path
from typing import Any

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_writable
from keras_vac.report.markdown import markdown
from keras_vac.report.wording import MAY_BE_SEEN, figure, framed_apart, listed, printable
from keras_vac.results.comparison import read_results
from keras_vac.results.gate import baseline_for, compared, suites_of
from keras_vac.results.gate_faults import faults_against, serving_faults, suite_title
from keras_vac.results.schema import Models

# Each limit's flag, and the suite and figure that it reads.
_LIMITS = {"max_error": ("clean", "error"), "max_mce": ("corruptions", "mce")}


def define_gate_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_float(
        "max_error",
        None,
        "Fail if a model's clean error is above this percentage.",
        flag_values=values,
    )
    flags.DEFINE_float(
        "max_mce", None, "Fail if a model's mCE is above this percentage.", flag_values=values
    )
    flags.DEFINE_string(
        "baseline",
        None,
        "Fail if a figure is worse than in this earlier evaluation's folder.",
        values,
    )
    flags.DEFINE_float(
        "max_rise", 0, "The points by which it may be worse, beyond noise.", flag_values=values
    )
    flags.DEFINE_string("summary", None, "Append the outcome to this file, as Markdown.", values)


class Gates:
    """Making it checks the flags and reads the baseline, before any scoring."""

    def __init__(self, values: flags.FlagValues, output: Path) -> None:
        self._limits = {
            gate: limit for gate in _LIMITS if (limit := getattr(values, gate)) is not None
        }
        for gate, limit in {**self._limits, "max_rise": values.max_rise}.items():
            if not (math.isfinite(limit) and 0 <= limit <= 100):
                raise InputError(f"--{gate} is a percentage from 0 to 100, not {limit:g}.")
            if gate in _LIMITS and _LIMITS[gate][0] not in ("clean", *values.suites):
                raise InputError(
                    f"--{gate} needs the {_LIMITS[gate][0]} suite. Add it to --suites."
                )
        self._max_rise, self.stored = values.max_rise, {}
        if values.baseline is not None:
            baseline = Path(values.baseline).expanduser()
            if baseline.resolve() in (output.resolve(), output.resolve() / "results.json"):
                raise InputError(
                    "These results would replace their own --baseline. Choose another --output."
                )
            self.stored = read_results(baseline)["models"]
        elif values.max_rise:
            raise InputError("--max_rise needs stored results to rise from. Add --baseline.")
        self._summary = Path(values.summary).expanduser() if values.summary else None
        if self._summary:
            check_writable(self._summary.parent)
            if self._summary.is_dir():
                raise InputError(
                    f"--summary is a file, and {self._summary} is a folder. Give one such as summary.md."
                )

    def passed(self, models: Models) -> bool:
        """It also says why."""
        comparisons = compared(self.stored, models) if self.stored else []
        failures = [
            f"{name} fails --{gate}={limit:g} with {value:.2f}"
            for name, model in models.items()
            for gate, limit in self._limits.items()
            if (value := round(model[_LIMITS[gate][0]][_LIMITS[gate][1]], 9)) > limit
        ] + [
            f"{one.model} is worse than the baseline in {one.measure}: {figure(one.after)}% against "
            f"{figure(one.before)}%, a rise of at least {figure(one.least_rise)} points beyond noise"
            for one in comparisons
            if one.least_rise > self._max_rise
        ]
        for name, model in models.items():
            faults = (
                [*faults_against(baseline_for(name, self.stored), model)] if self.stored else []
            )
            faults += serving_faults(model) if self.stored or self._limits else []
            failures += [f"{name} {fault}" for fault in faults]
        remarks = self._remarks(models, len(comparisons), failures)
        for remark in remarks:
            print(printable(remark), flush=True)
        for failure in failures:
            print(f"keras-vac: {printable(failure)}", file=sys.stderr)
        if self._summary:
            self._summary.parent.mkdir(parents=True, exist_ok=True)
            with self._summary.open("a", encoding="utf-8") as stream:
                stream.write(
                    markdown(
                        models, [*(f"Failed: {one}." for one in failures), *remarks], comparisons
                    )
                )
        return not failures

    def _remarks(self, models: Models, count: int, failures: list[str]) -> list[str]:
        if not self.stored:
            return (
                ["Passed: within the limits."]
                if self._limits and self._summary and not failures
                else []
            )
        allowance = f" by more than {self._max_rise:g} points" if self._max_rise else ""
        remarks = (
            []
            if failures
            else [
                f"Passed: none of {count} figures is worse than the baseline{allowance} beyond noise."
            ]
        )
        added = {
            suite_title(suite)
            for name, model in models.items()
            for suite in suites_of(model)
            if suite not in suites_of(baseline_for(name, self.stored))
        }
        if added:
            remarks.append(f"Not compared, since the baseline lacks it: {listed(sorted(added))}.")
        if any(model["images"].get("may_be_seen") for model in models.values()):
            remarks.append(MAY_BE_SEEN)
        pairs: list[dict[str, Any]] = [
            {"the baseline": baseline_for(n, self.stored), n: models[n]} for n in models
        ]
        return remarks + [warning for pair in pairs for warning in framed_apart(pair)]

"""The flags with which `evaluate` passes or fails a release."""

import sys
from pathlib import Path
from typing import NamedTuple

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import check_writable
from keras_vac.cli.parsing import optional_path
from keras_vac.report.markdown import markdown
from keras_vac.report.wording import MAY_BE_SEEN, figure, framed_apart, listed, printable
from keras_vac.results.comparison import read_results
from keras_vac.results.gate import Comparison, baseline_for, compared, suites_of
from keras_vac.results.gate_faults import faults_against, serving_faults, suite_title
from keras_vac.results.schema import Models


class _Limit(NamedTuple):
    """The most that `flag` allows for one figure of one suite."""

    flag: str
    most: float
    suite: str
    key: str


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
    """Making it checks the flags and reads the baseline, before any scoring.

    Attributes:
        baseline: The models of the earlier evaluation. Empty without `--baseline`.
    """

    def __init__(self, values: flags.FlagValues, output: Path) -> None:
        self._limits = _checked_limits(values)
        _check_percentage("max_rise", values.max_rise)
        self._max_rise = values.max_rise
        self.baseline = _read_baseline(values, output)
        self._summary = optional_path(values.summary)
        if self._summary:
            _check_summary_file(self._summary)

    def judge(self, models: Models) -> bool:
        """Whether the models pass. It prints why, and appends that to the summary."""
        comparisons = compared(self.baseline, models) if self.baseline else []
        failures = [*self._past_limits(models), *self._rises(comparisons), *self._faults(models)]
        remarks = []
        if not failures:
            remarks += self._pass_remarks(comparisons)
        if self.baseline:
            remarks += self._caveats(models)

        for remark in remarks:
            print(printable(remark), flush=True)
        for failure in failures:
            print(f"keras-vac: {printable(failure)}", file=sys.stderr)
        if self._summary:
            verdicts = [f"Failed: {failure}." for failure in failures]
            _append(self._summary, markdown(models, verdicts + remarks, comparisons))
        return not failures

    def _past_limits(self, models: Models) -> list[str]:
        failures = []
        for name, model in models.items():
            for limit in self._limits:
                # Rounded, so that a figure at the limit cannot fail by floating-point error.
                value = round(model[limit.suite][limit.key], 9)
                if value > limit.most:
                    failures.append(f"{name} fails --{limit.flag}={limit.most:g} with {value:.2f}")
        return failures

    def _rises(self, comparisons: list[Comparison]) -> list[str]:
        too_much = [one for one in comparisons if one.least_rise > self._max_rise]
        return [_describe_rise(comparison) for comparison in too_much]

    def _faults(self, models: Models) -> list[str]:
        """What fails a release whatever its figures."""
        if not self.baseline and not self._limits:
            return []
        failures = []
        for name, model in models.items():
            faults: list[str] = []
            if self.baseline:
                faults += faults_against(baseline_for(name, self.baseline), model)
            faults += serving_faults(model)
            failures += [f"{name} {fault}" for fault in faults]
        return failures

    def _pass_remarks(self, comparisons: list[Comparison]) -> list[str]:
        if self.baseline:
            allowance = f" by more than {self._max_rise:g} points" if self._max_rise else ""
            return [
                f"Passed: none of {len(comparisons)} figures is worse than the "
                f"baseline{allowance} beyond noise."
            ]
        if self._limits and self._summary:
            return ["Passed: within the limits."]
        return []

    def _caveats(self, models: Models) -> list[str]:
        """What the comparison with the baseline could not show."""
        new_suites = set()
        framing_warnings = []
        for name, model in models.items():
            baseline = baseline_for(name, self.baseline)
            new_suites |= set(suites_of(model)) - set(suites_of(baseline))
            framing_warnings += framed_apart({"the baseline": baseline, name: model})

        caveats = []
        if new_suites:
            titles = sorted({suite_title(suite) for suite in new_suites})
            caveats.append(f"Not compared, since the baseline lacks it: {listed(titles)}.")
        if any(model["images"].get("may_be_seen") for model in models.values()):
            caveats.append(MAY_BE_SEEN)
        return caveats + framing_warnings


def _checked_limits(values: flags.FlagValues) -> list[_Limit]:
    limits = []
    if values.max_error is not None:
        limits.append(_Limit("max_error", values.max_error, suite="clean", key="error"))
    if values.max_mce is not None:
        limits.append(_Limit("max_mce", values.max_mce, suite="corruptions", key="mce"))
    scored_suites = ("clean", *values.suites)
    for limit in limits:
        _check_percentage(limit.flag, limit.most)
        if limit.suite not in scored_suites:
            raise InputError(f"--{limit.flag} needs the {limit.suite} suite. Add it to --suites.")
    return limits


def _check_percentage(flag: str, value: float) -> None:
    if not 0 <= value <= 100:  # NaN fails this too.
        raise InputError(f"--{flag} is a percentage from 0 to 100, not {value:g}.")


def _read_baseline(values: flags.FlagValues, output: Path) -> Models:
    if values.baseline is None:
        if values.max_rise:
            raise InputError("--max_rise needs stored results to rise from. Add --baseline.")
        return {}
    baseline = Path(values.baseline).expanduser()
    if baseline.resolve() in (output.resolve(), output.resolve() / "results.json"):
        raise InputError(
            "These results would replace their own --baseline. Choose another --output."
        )
    return read_results(baseline)["models"]


def _check_summary_file(summary: Path) -> None:
    check_writable(summary.parent)
    if summary.is_dir():
        raise InputError(
            f"--summary is a file, and {summary} is a folder. Give one such as summary.md."
        )


def _describe_rise(comparison: Comparison) -> str:
    return (
        f"{comparison.model} is worse than the baseline in {comparison.measure}: "
        f"{figure(comparison.after)}% against {figure(comparison.before)}%, "
        f"a rise of at least {figure(comparison.least_rise)} points beyond noise"
    )


def _append(file: Path, text: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a", encoding="utf-8") as stream:
        stream.write(text)

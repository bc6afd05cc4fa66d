"""The table of `scripts/check_harden.py`."""

import json
from statistics import fmean, geometric_mean

from figures import RESULTS, grid
from keras_vac._utils.types import JsonObject

_HEADER = ["Error, %", "Clean", "Change (95%)", "mCE†", "Unseen damage", "Rate", "Kept"]


def owners() -> str:
    """One row for each run, and their means."""
    files = sorted((RESULTS / "owners").glob("*.json"))
    runs = [json.loads(file.read_text("utf-8")) for file in files]
    rows = {f"{run['title']}, {run['side']} px, seed {run['seed']}": _cells(run) for run in runs}
    mean_change = fmean(map(_clean_change, runs))
    ratios = [f"{_mean_ratio(runs, suite):.2f}" for suite in ("mce", "unseen")]
    rows["**Mean change; geometric mean ratio**"] = ["", f"{mean_change:+.1f}", *ratios, "", ""]
    return grid(_HEADER, rows)


def _cells(run: JsonObject) -> list[str]:
    lowest, highest = run["clean_change_interval"]
    return [
        _before_and_after(run, "clean"),
        f"{_clean_change(run):+.1f} ({lowest:+.1f} to {highest:+.1f})",
        _before_and_after(run, "mce"),
        _before_and_after(run, "unseen"),
        f"{run['outcome']['learning_rate']:.2g}",
        _in_one_word(run["outcome"]["kept"]),
    ]


def _before_and_after(run: JsonObject, suite: str) -> str:
    if suite not in run["before"]:
        return "-"
    return f"{run['before'][suite]:.1f} → {run['after'][suite]:.1f}"


def _clean_change(run: JsonObject) -> float:
    return run["after"]["clean"] - run["before"]["clean"]


def _mean_ratio(runs: list[JsonObject], suite: str) -> float:
    scored = [run for run in runs if suite in run["before"]]
    return geometric_mean(run["after"][suite] / run["before"][suite] for run in scored)


def _in_one_word(kept: str) -> str:
    """That is "last", "average", or a blend's share of new weights."""
    return kept.removeprefix("a blend of ").removeprefix("the ").split()[0]

"""The table of `scripts/check_harden.py`."""

import json
from itertools import groupby
from statistics import fmean, geometric_mean

from figures import RESULTS, grid
from keras_vac._utils.types import JsonObject

_HEADER = ["Error, %", "Clean", "Its change in each seed (95%)", "mCE†", "Unseen damage"]


def owners() -> str:
    """One row for each model, with the means of its seeds, and one for them all."""
    files = sorted((RESULTS / "owners").glob("*.json"))
    runs = [json.loads(file.read_text("utf-8")) for file in files]
    rows = {}
    for title, seeds in groupby(runs, lambda run: f"{run['title']}, {run['side']} px"):
        rows[title] = _cells(list(seeds))
    mean_change = fmean(map(_clean_change, runs))
    ratios = [f"{_mean_ratio(runs, suite):.2f}" for suite in ("mce", "unseen")]
    rows["**Mean change; geometric mean ratio**"] = ["", f"{mean_change:+.1f}", *ratios]
    return grid(_HEADER, rows)


def _cells(seeds: list[JsonObject]) -> list[str]:
    return [
        _before_and_after(seeds, "clean"),
        ", ".join(map(_change_with_interval, seeds)),
        _before_and_after(seeds, "mce"),
        _before_and_after(seeds, "unseen"),
    ]


def _change_with_interval(run: JsonObject) -> str:
    lowest, highest = run["clean_change_interval"]
    return f"{_clean_change(run):+.1f} (±{(highest - lowest) / 2:.1f})"


def _before_and_after(seeds: list[JsonObject], suite: str) -> str:
    if suite not in seeds[0]["before"]:
        return "-"
    before = fmean(run["before"][suite] for run in seeds)
    after = fmean(run["after"][suite] for run in seeds)
    return f"{before:.1f} → {after:.1f}"


def _clean_change(run: JsonObject) -> float:
    return run["after"]["clean"] - run["before"]["clean"]


def _mean_ratio(runs: list[JsonObject], suite: str) -> float:
    scored = [run for run in runs if suite in run["before"]]
    return geometric_mean(run["after"][suite] / run["before"][suite] for run in scored)

"""Timings as a Markdown table of ratios."""

from collections.abc import Mapping
from statistics import median
from typing import Any

from benchmarks.contests import CONTESTS


def as_markdown(timings: Mapping[str, Any]) -> str:
    lines = ["| Work | Peer | Median (range) | Target | Met | Peak MB, ours / peer's |", "|---|---|---|---|---|--:|"]
    for name, contest in CONTESTS.items():
        if name not in timings:
            continue
        *sides, peer = timings[name]["sides"]
        for entry, side in zip(contest.entries, sides, strict=True):
            times = [
                ours / entry.amount / theirs for ours, theirs in zip(side["seconds"], peer["seconds"], strict=True)
            ]
            ratios = times if entry.as_time else [1 / time for time in times]
            ratio = median(ratios)
            met = ratio <= entry.target if entry.as_time else ratio >= entry.target
            lines.append(
                f"| {entry.work} | {contest.peer} | {ratio:.3g}× the {'time' if entry.as_time else 'speed'} "
                f"({min(ratios):.3g}–{max(ratios):.3g}) | {'≤' if entry.as_time else '≥'} {entry.target:g} "
                f"| {'yes' if met else 'no'} | {side['peak_mb']:,} / {peer['peak_mb']:,} |"
            )
    return "\n".join(lines)

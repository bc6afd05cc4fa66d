"""Timings as a Markdown table of ratios."""

from collections.abc import Mapping
from statistics import median
from typing import Any

from benchmarks.contests import CONTESTS, Entry


def as_markdown(timings: Mapping[str, Any]) -> str:
    lines = [
        "| Work | Peer | Median (range) | Target | Met | Peak MB, ours / peer's |",
        "|---|---|---|---|---|--:|",
    ]
    for name, contest in CONTESTS.items():
        if name not in timings:
            continue
        *sides, peer = timings[name]["sides"]
        for entry, side in zip(contest.entries, sides, strict=True):
            times = [
                ours / entry.amount / theirs
                for ours, theirs in zip(side["seconds"], peer["seconds"], strict=True)
            ]
            ratios = times if entry.as_time else [1 / time for time in times]
            ratio = median(ratios)
            cells = [
                entry.work,
                contest.peer,
                f"{ratio:.3g}× the {'time' if entry.as_time else 'speed'} ({min(ratios):.3g}–{max(ratios):.3g})",
                *_verdict(entry, ratio),
                f"{side['peak_mb']:,} / {peer['peak_mb']:,}",
            ]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _verdict(entry: Entry, ratio: float) -> tuple[str, str]:
    if entry.target is None:
        return "", ""
    met = ratio <= entry.target if entry.as_time else ratio >= entry.target
    return f"{'≤' if entry.as_time else '≥'} {entry.target:g}", "yes" if met else "no"

"""Timings as a Markdown table of ratios."""

from collections.abc import Mapping
from statistics import median

from benchmarks.contests import CONTESTS, Entry
from benchmarks.timing import ContestTimings, SideTimings


def as_markdown(timings: Mapping[str, ContestTimings]) -> str:
    lines = [
        "| Work | Peer | Median (range) | Peak MB, ours / peer's |",
        "|---|---|---|--:|",
    ]
    for name, contest in CONTESTS.items():
        if name not in timings:
            continue
        *sides, peer = timings[name]["sides"]
        for entry, side in zip(contest.entries, sides, strict=True):
            ratios = _ratios(entry, side, peer)
            memory = f"{side['peak_mb']:,} / {peer['peak_mb']:,}"
            cells = [entry.work, contest.peer, _summary(entry, ratios), memory]
            lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _ratios(entry: Entry, side: SideTimings, peer: SideTimings) -> list[float]:
    """Our time or our speed in each round, as a multiple of the peer's."""
    rounds = zip(side["seconds"], peer["seconds"], strict=True)
    time_ratios = [ours / entry.amount / theirs for ours, theirs in rounds]
    if entry.as_time:
        return time_ratios
    return [1 / ratio for ratio in time_ratios]


def _summary(entry: Entry, ratios: list[float]) -> str:
    quantity = "time" if entry.as_time else "speed"
    return f"{median(ratios):.3g}× the {quantity} ({min(ratios):.3g}–{max(ratios):.3g})"

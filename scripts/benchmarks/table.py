"""Timings as a Markdown table of ratios."""

from collections.abc import Mapping
from statistics import median

from benchmarks.contests import CONTESTS, Entry
from benchmarks.timing import ContestTimings, SideTimings


def as_markdown(timings: Mapping[str, ContestTimings]) -> str:
    lines = [
        "| Work | Peer | Median (range) | Target | Met | Peak MB, ours / peer's |",
        "|---|---|---|---|---|--:|",
    ]
    for name, contest in CONTESTS.items():
        if name not in timings:
            continue
        *sides, peer = timings[name]["sides"]
        for entry, side in zip(contest.entries, sides, strict=True):
            ratios = _ratios(entry, side, peer)
            target, is_met = _verdict(entry, median(ratios))
            memory = f"{side['peak_mb']:,} / {peer['peak_mb']:,}"
            cells = [entry.work, contest.peer, _summary(entry, ratios), target, is_met, memory]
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


def _verdict(entry: Entry, ratio: float) -> tuple[str, str]:
    """The cells for the target, and for whether it is met."""
    if entry.target is None:
        return "", ""
    if entry.as_time:
        target = f"≤ {entry.target:g}"
        is_met = ratio <= entry.target
    else:
        target = f"≥ {entry.target:g}"
        is_met = ratio >= entry.target
    return target, "yes" if is_met else "no"

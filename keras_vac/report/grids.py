"""The page's shaded tables: corruption by severity, and errors by class."""

import math
from collections import Counter
from dataclasses import dataclass, field
from statistics import fmean

from keras_vac.report.schema import Models, having
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import figure, heading, span

STEPS = 20  # Shades in a ramp, less one. The page has a CSS class for each.


@dataclass(frozen=True)
class Square:
    text: str
    shade: str
    detail: str = ""


@dataclass(frozen=True)
class HeatMap:
    model: str
    rows: dict[str, list[Square]]  # The five severities, then their mean.
    minus: str | None = None  # The model whose errors were taken away, in a map of differences.


@dataclass
class ClassRow:
    name: str
    images: set[int] = field(default_factory=set)
    errors: dict[str, float] = field(default_factory=dict)

    def squares(self) -> dict[str, Square]:
        return {model: Square(figure(error), _error_shade(error)) for model, error in self.errors.items()}


def heat_maps(models: Models, verdict: Verdict) -> list[HeatMap]:
    """One map for each model, and one of the difference between the two that the verdict compares."""
    corruptions, maps = having(models, "corruptions"), []
    for name, block in corruptions.items():
        rows = {}
        for corruption, errors in block["errors"].items():
            details = [f", 95% interval {span(interval)}" for interval in block["intervals"][corruption]]
            rows[heading(corruption)] = [
                Square(f"{error:.0f}", _error_shade(error), f"{figure(error)}%{detail}")
                for error, detail in zip([*errors, fmean(errors)], [*details, ""], strict=True)
            ]
        maps.append(HeatMap(name, rows))
    if verdict.ranked and verdict.suite == "corruptions":
        maps.append(_difference_map(corruptions, verdict.scores[0].model, verdict.scores[1].model))
    return maps


def class_rows(models: Models) -> list[ClassRow]:
    """Every class that has images, worst first by the mean error of the models."""
    rows: dict[tuple[str, int], ClassRow] = {}
    for model, clean in having(models, "clean").items():
        seen = Counter[str]()  # ImageNet has two classes called "crane".
        for entry in clean["classes"]:
            seen[entry["name"]] += 1
            if entry["images"] and entry["error"] is not None:
                row = rows.setdefault((entry["name"], seen[entry["name"]]), ClassRow(entry["name"]))
                row.images.add(entry["images"])
                row.errors[model] = entry["error"]
    return sorted(rows.values(), key=lambda row: -fmean(row.errors.values()))


def _difference_map(corruptions: Models, best: str, rival: str) -> HeatMap:
    ours, theirs = corruptions[best]["errors"], corruptions[rival]["errors"]
    gaps = {key: [a - b for a, b in zip(ours[key], theirs[key], strict=True)] for key in ours if key in theirs}
    # The floor keeps differences that are mere noise pale.
    reach = max([10, *(math.ceil(abs(points)) for row in gaps.values() for points in row)])
    rows = {
        heading(corruption): [
            Square(
                f"{points:+.0f}" if round(points) else "0",
                f"g{round(STEPS * (1 + points / reach) / 2)}",
                f"{figure(points, signed=True)} points",
            )
            for points in [*row, fmean(row)]
        ]
        for corruption, row in gaps.items()
    }
    return HeatMap(best, rows, minus=rival)


def _error_shade(error: float) -> str:
    return f"e{round(STEPS * error / 100)}"

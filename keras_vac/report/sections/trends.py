"""The line of corrupted against clean accuracy through the CNNs, and how far each transformer lies from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import linear_regression
from typing import TYPE_CHECKING

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.palette import GUIDE, ROUND_STEPS, Marks, marks
from keras_vac.report.section import Cell, Panel, Plot, Section, Table
from keras_vac.report.wording import Verdict, figure, heading
from keras_vac.results.comparison import scores
from keras_vac.results.schema import Models

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_CNNS = 3


@dataclass(frozen=True)
class Trend:
    slope: float
    intercept: float
    cnns: dict[str, tuple[float, float]]  # Clean and corrupted accuracy, in percent.
    transformers: dict[str, tuple[float, float]]

    def expected(self, clean_accuracy: float) -> float:
        return self.slope * clean_accuracy + self.intercept

    def distance(self, transformer: str) -> float:
        """Points of accuracy above what a CNN of the same clean accuracy would keep."""
        clean, corrupted = self.transformers[transformer]
        return corrupted - self.expected(clean)

    def extrapolates(self, transformer: str) -> bool:
        fitted = [clean for clean, _ in self.cnns.values()]
        return not min(fitted) <= self.transformers[transformer][0] <= max(fitted)


def trends(models: Models) -> dict[str, Trend]:
    """The least-squares line of each suite that enough CNNs took on the same images."""
    return {suite: trend for suite in ("corruptions", *SWEEPS) if (trend := _fit(models, suite))}


def _fit(models: Models, suite: str) -> Trend | None:
    everyone = scores(models, suite).values()

    def points(family: str, like: str) -> dict[str, tuple[float, float]]:
        reference = next(score for score in everyone if score.model == like)
        return {
            score.model: (100 - models[score.model]["clean"]["error"], 100 - score.error)
            for score in everyone
            if models[score.model]["family"] == family and score.comparable_with(reference)
        }

    cnns = max((points("cnn", like=score.model) for score in everyone), key=len, default={})
    if len(cnns) < FEWEST_CNNS or len({clean for clean, _ in cnns.values()}) == 1:
        return None
    slope, intercept = linear_regression(*zip(*cnns.values(), strict=True))
    return Trend(slope, intercept, cnns, points("transformer", like=next(iter(cnns))))


class TrendSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        plots, columns = [], {}
        for suite, trend in trends(models).items():
            shown = [name for name in models if name in trend.cnns | trend.transformers]
            draw = partial(_trend, trend, marks(models))
            plots.append(Plot(f"trend_{suite}", f"{heading(suite)}, against the CNNs", draw, shown))
            columns["mCE" if suite == "corruptions" else heading(suite)] = {
                name: Cell(
                    figure(trend.distance(name), signed=True), remark="*" * trend.extrapolates(name)
                )
                for name in trend.transformers
            }
        note = (
            "Above zero, a transformer keeps more accuracy than a CNN of the same clean accuracy."
        )
        if any(cell.remark for column in columns.values() for cell in column.values()):
            note += " * Its clean accuracy is outside the CNNs' range, so the line is extrapolated."
        lead = (
            "A model that is more accurate on clean images tends to stay so on corrupted ones. The dashed line is "
            "fitted through the CNNs (hollow marks), so a transformer's distance from it (filled marks) is robustness "
            "that its clean accuracy does not explain."
        )
        table = Table(
            "Distance from the CNNs' line, points of accuracy", list(models), columns, note
        )
        yield Panel("trends", "Against the CNNs", lead, plots, table)


def _trend(trend: Trend, mark: Marks, figure: "Figure") -> None:
    axes = figure.add_subplot(xlabel="Clean accuracy, %", ylabel="Corrupted accuracy, %")
    points = trend.cnns | trend.transformers
    ends = min(points.values())[0], max(points.values())[0]
    axes.plot(ends, [trend.expected(end) for end in ends], **GUIDE)
    for name, (clean, corrupted) in points.items():
        colour, _, marker = mark[name]
        if name in trend.transformers:
            axes.plot(
                [clean, clean], [trend.expected(clean), corrupted], color=colour, linewidth=1.2
            )
        fill = colour if name in trend.transformers else "white"
        axes.plot(
            clean,
            corrupted,
            marker=marker,
            color=colour,
            markerfacecolor=fill,
            ms=7,
            mew=1.5,
            zorder=3,
        )
    axes.margins(0.08)
    axes.locator_params(nbins=5, steps=ROUND_STEPS)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:g}")

"""The CNNs' line of corrupted against clean accuracy, and how far each transformer lies from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from statistics import linear_regression
from typing import TYPE_CHECKING, NamedTuple

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.palette import GUIDE_LINE, TICK_STEPS, Marks, marks
from keras_vac.report.section import Cell, Columns, Panel, Plot, Section, Table
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import figure, heading
from keras_vac.results.comparison import Score, scores
from keras_vac.results.schema import Models

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FEWEST_CNNS = 3
_LEAD = (
    "A model that is more accurate on clean images tends to stay so on corrupted ones. The dashed "
    "line is fitted through the CNNs (hollow marks), so a transformer's distance from it (filled "
    "marks) is robustness that its clean accuracy does not explain."
)


class Accuracy(NamedTuple):
    """In percent."""

    clean: float
    corrupted: float


@dataclass(frozen=True)
class Trend:
    slope: float
    intercept: float
    cnns: dict[str, Accuracy]
    transformers: dict[str, Accuracy]

    def expected(self, clean_accuracy: float) -> float:
        return self.slope * clean_accuracy + self.intercept

    def distance(self, transformer: str) -> float:
        """Points of accuracy above what a CNN of the same clean accuracy would keep."""
        accuracy = self.transformers[transformer]
        return accuracy.corrupted - self.expected(accuracy.clean)

    def extrapolates(self, transformer: str) -> bool:
        fitted = [accuracy.clean for accuracy in self.cnns.values()]
        return not min(fitted) <= self.transformers[transformer].clean <= max(fitted)


def trends(models: Models) -> dict[str, Trend]:
    """The least-squares line of each suite that enough CNNs took on the same images."""
    found = {}
    for suite in ("corruptions", *SWEEPS):
        trend = _fit(models, suite)
        if trend:
            found[suite] = trend
    return found


def _fit(models: Models, suite: str) -> Trend | None:
    all_scores = scores(models, suite)
    cnns: dict[str, Accuracy] = {}
    for score in all_scores.values():
        comparable = _accuracies(models, all_scores, "cnn", like=score)
        if len(comparable) > len(cnns):
            cnns = comparable

    clean = [accuracy.clean for accuracy in cnns.values()]
    corrupted = [accuracy.corrupted for accuracy in cnns.values()]
    if len(cnns) < _FEWEST_CNNS or len(set(clean)) == 1:
        return None
    slope, intercept = linear_regression(clean, corrupted)
    first_cnn = next(iter(cnns))
    transformers = _accuracies(models, all_scores, "transformer", like=all_scores[first_cnn])
    return Trend(slope, intercept, cnns, transformers)


def _accuracies(
    models: Models, all_scores: dict[str, Score], family: str, like: Score
) -> dict[str, Accuracy]:
    """For the models of one family that took the same test as `like`."""
    accuracies = {}
    for name, score in all_scores.items():
        model = models[name]
        if model["family"] == family and score.comparable_with(like):
            accuracies[name] = Accuracy(100 - model["clean"]["error"], 100 - score.error)
    return accuracies


class TrendSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        by_suite = trends(models)
        plots = []
        for suite, trend in by_suite.items():
            title = f"{heading(suite)}, against the CNNs"
            draw = partial(_draw_trend, trend, marks(models))
            shown = [name for name in models if name in trend.cnns or name in trend.transformers]
            plots.append(Plot(f"trend_{suite}", title, draw, legend=shown))
        yield Panel("trends", "Against the CNNs", _LEAD, plots, _distance_table(models, by_suite))


def _distance_table(models: Models, by_suite: dict[str, Trend]) -> Table:
    columns: Columns = {}
    any_extrapolated = False
    for suite, trend in by_suite.items():
        cells = {}
        for name in trend.transformers:
            distance = figure(trend.distance(name), signed=True)
            if trend.extrapolates(name):
                cells[name] = Cell(distance, remark="*")
                any_extrapolated = True
            else:
                cells[name] = Cell(distance)
        title = "mCE" if suite == "corruptions" else heading(suite)
        columns[title] = cells

    note = "Above zero, a transformer keeps more accuracy than a CNN of the same clean accuracy."
    if any_extrapolated:
        note += " * Its clean accuracy is outside the CNNs' range, so the line is extrapolated."
    return Table("Distance from the CNNs' line, points of accuracy", list(models), columns, note)


def _draw_trend(trend: Trend, model_marks: Marks, figure: "Figure") -> None:
    axes = figure.add_subplot(xlabel="Clean accuracy, %", ylabel="Corrupted accuracy, %")
    accuracies = trend.cnns | trend.transformers
    clean_accuracies = [accuracy.clean for accuracy in accuracies.values()]
    ends = [min(clean_accuracies), max(clean_accuracies)]
    axes.plot(ends, [trend.expected(end) for end in ends], **GUIDE_LINE)

    for name, (clean, corrupted) in accuracies.items():
        mark = model_marks[name]
        fill = "white"
        if name in trend.transformers:
            fill = mark.colour
            expected = trend.expected(clean)
            axes.plot([clean, clean], [expected, corrupted], color=mark.colour, linewidth=1.2)
        axes.plot(
            clean,
            corrupted,
            marker=mark.marker,
            color=mark.colour,
            markerfacecolor=fill,
            markersize=7,
            markeredgewidth=1.5,
            zorder=3,
        )
    axes.margins(0.08)
    axes.locator_params(nbins=5, steps=TICK_STEPS)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_major_formatter("{x:g}")

"""Figures against a strength: the sweeps and ECPE."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.palette import GUIDE_LINE, TICK_STEPS, Mark, Marks, marks
from keras_vac.report.section import (
    Cell,
    Columns,
    Panel,
    Plot,
    Row,
    Section,
    Table,
    error_column,
    errors_of,
)
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import figure, heading, printable
from keras_vac.results.schema import Ecpe, Model, Models, Sweep, blocks_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_SWEEPS_LEAD = (
    "Error as one property of the image changes. Bands are 95% intervals, and the dashed line "
    "marks the unchanged image."
)
_ECPE_LEAD = (
    "ECPE is the effective contribution of the position embedding to what the first block sees. "
    "Where it falls as contrast rises, the patches are drowning out their positions."
)


class _Curve(NamedTuple):
    factors: list[float]
    values: list[float]
    intervals: list[list[float]]
    mark: Mark


class SweepSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns = {heading(suite): _sweep_column(models, suite) for suite in SWEEPS}
        title = "Mean error in each sweep, % [95% interval], and its rise over unchanged images"
        yield Table(title, list(models), columns)

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        plots = []
        for suite in SWEEPS:
            sweeps = blocks_of(models, suite)
            if sweeps:
                draw = partial(_draw_sweep, sweeps, marks(models))
                plots.append(Plot(suite, heading(suite), draw, legend=sweeps))
        yield Panel("sweeps", "Sweeps", _SWEEPS_LEAD, plots, half=len(plots) == 1)

    def rows(self, model: Model) -> Iterator[Row]:
        for suite in SWEEPS:
            if suite not in model:
                continue
            sweep: Sweep = model[suite]
            yield Row(suite, "mean_error", sweep["mean_error"], sweep["interval"])
            yield Row(suite, "rise", sweep["rise"])
            points = zip(sweep["factors"], sweep["errors"], sweep["intervals"], strict=True)
            for factor, error, interval in points:
                yield Row(suite, "error", error, interval, level=factor)


def _sweep_column(models: Models, suite: str) -> dict[str, Cell]:
    """Each model's mean error, with its rise at the start of the remark."""
    cells = error_column(models, suite, errors_of(models, suite, "mean_error"))
    column = {}
    for name, cell in cells.items():
        rise = figure(models[name][suite]["rise"], signed=True)
        column[name] = cell._replace(remark=rise + cell.remark)
    return column


def _draw_sweep(sweeps: dict[str, Sweep], model_marks: Marks, figure: "Figure") -> None:
    curves = [
        _Curve(sweep["factors"], sweep["errors"], sweep["intervals"], model_marks[name])
        for name, sweep in sweeps.items()
    ]
    first = next(iter(sweeps.values()))
    axes = figure.add_subplot()
    _draw_curves(axes, curves, log_scale=first["log_scale"], neutral=first["neutral"])
    top = min(axes.get_ylim()[1], 102)
    axes.set(xlabel=printable(first["axis"]), ylabel="Error, %", ylim=(0, top))


class EcpeSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        blocks: dict[str, Ecpe] = blocks_of(models, "ecpe")
        if not blocks:
            return
        title = "ECPE by contrast factor, mean for an image"
        table = Table(title, list(models), _ecpe_columns(blocks))
        draw = partial(_draw_ecpe, blocks, marks(models))
        plot = Plot("ecpe", "ECPE against contrast", draw, legend=blocks)
        yield Panel("ecpe", "Position embedding", _ECPE_LEAD, [plot], table)

    def rows(self, model: Model) -> Iterator[Row]:
        if "ecpe" not in model:
            return
        ecpe: Ecpe = model["ecpe"]
        points = zip(ecpe["factors"], ecpe["values"], ecpe["intervals"], strict=True)
        for factor, value, interval in points:
            yield Row("ecpe", "ecpe", value, interval, level=factor, images=ecpe["images"])


def _ecpe_columns(blocks: dict[str, Ecpe]) -> Columns:
    """A column for each factor that any model has, lowest first."""
    points = []
    for name, ecpe in blocks.items():
        for factor, value in zip(ecpe["factors"], ecpe["values"], strict=True):
            points.append((factor, value, name))

    columns: Columns = {}
    for factor, value, name in sorted(points):
        columns.setdefault(f"{factor:g}", {})[name] = Cell(_ecpe_text(value))
    return columns


def _ecpe_text(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.3g}"


def _draw_ecpe(blocks: dict[str, Ecpe], model_marks: Marks, figure: "Figure") -> None:
    curves = [
        _Curve(ecpe["factors"], ecpe["values"], ecpe["intervals"], model_marks[name])
        for name, ecpe in blocks.items()
    ]
    axes = figure.add_subplot()
    _draw_curves(axes, curves, log_scale=True, neutral=1)
    axes.set(xlabel="Contrast factor", ylabel="ECPE, mean for an image", ylim=(0, None))
    axes.yaxis.set_major_formatter(_tick_in_thousands)


def _tick_in_thousands(value: float, position: float) -> str:
    if value >= 1000:
        return f"{value / 1000:g}k"
    return f"{value:g}"


def _draw_curves(axes: "Axes", curves: list[_Curve], log_scale: bool, neutral: float) -> None:
    """Each curve in the band of its intervals, and a dashed line at the `neutral` factor."""
    factors: set[float] = set()
    for curve in curves:
        factors.update(curve.factors)
    if min(*factors, neutral) <= 0:
        log_scale = False
    if log_scale:
        axes.set_xscale("log")
        axes.minorticks_off()

    band_alpha = 0.16 if len(curves) < 4 else 0.08
    for curve in curves:
        _draw_curve(axes, curve, band_alpha)
    axes.axvline(neutral, **GUIDE_LINE)

    ticks = _spaced_ticks(sorted(factors), neutral, log_scale)
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.locator_params("y", nbins=5, steps=TICK_STEPS)
    axes.grid(axis="x", visible=False)


def _draw_curve(axes: "Axes", curve: _Curve, band_alpha: float) -> None:
    order = np.argsort(curve.factors)
    factors = np.array(curve.factors, float)[order]
    values = np.array(curve.values, float)[order]
    lows, highs = np.array(curve.intervals, float)[order].T
    axes.fill_between(factors, lows, highs, color=curve.mark.colour, alpha=band_alpha, linewidth=0)
    axes.plot(factors, values, color=curve.mark.colour, marker=curve.mark.marker, clip_on=False)


def _spaced_ticks(factors: list[float], neutral: float, log_scale: bool) -> list[float]:
    """As many of `factors` as can be labelled without touching: the neutral and the ends first."""
    position = np.log if log_scale else float
    least_distance = (position(factors[-1]) - position(factors[0])) / 9
    ticks = [neutral]
    for factor in [factors[-1], *factors]:
        if all(abs(position(factor) - position(tick)) > least_distance for tick in ticks):
            ticks.append(factor)
    return sorted(ticks)

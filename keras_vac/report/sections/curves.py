"""Figures against a strength: the sweeps, ECPE and the attacks."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.palette import GUIDE, ROUND_STEPS, Marks, marks
from keras_vac.report.section import (
    Cell,
    Columns,
    Panel,
    Plot,
    Row,
    Section,
    Table,
    bracketed,
    error_column,
)
from keras_vac.report.wording import Verdict, figure, heading, printable
from keras_vac.results.schema import ATTACKS, Models, blocks_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class SweepSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns = {}
        for suite in SWEEPS:
            sweeps = blocks_of(models, suite)
            cells = error_column(
                models,
                suite,
                {name: (s["mean_error"], s["interval"]) for name, s in sweeps.items()},
            )
            columns[heading(suite)] = {
                name: cells[name]._replace(remark=figure(s["rise"], True) + cells[name].remark)
                for name, s in sweeps.items()
            }
        yield Table(
            "Mean error in each sweep, % [95% interval], and its rise over unchanged images",
            list(models),
            columns,
        )

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        blocks = {suite: sweeps for suite in SWEEPS if (sweeps := blocks_of(models, suite))}
        plots = [
            Plot(suite, heading(suite), partial(_sweep, sweeps, marks(models)), sweeps)
            for suite, sweeps in blocks.items()
        ]
        lead = (
            "Error as one property of the image changes. Bands are 95% intervals, and the dashed line marks the "
            "unchanged image."
        )
        yield Panel("sweeps", "Sweeps", lead, plots, half=len(plots) == 1)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        for suite, sweep in ((suite, model[suite]) for suite in SWEEPS if suite in model):
            yield Row(suite, "mean_error", sweep["mean_error"], sweep["interval"])
            yield Row(suite, "rise", sweep["rise"])
            for factor, error, interval in zip(
                sweep["factors"], sweep["errors"], sweep["intervals"], strict=True
            ):
                yield Row(suite, "error", error, interval, level=factor)


class EcpeSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        curves, columns = blocks_of(models, "ecpe"), dict[str, dict[str, Cell]]()
        points = [
            (*point, name)
            for name, one in curves.items()
            for point in zip(one["factors"], one["values"], strict=True)
        ]
        for factor, value, name in sorted(points):
            columns.setdefault(f"{factor:g}", {})[name] = Cell(
                f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
            )
        lead = (
            "ECPE is the effective contribution of the position embedding to what the first block sees. Where it falls "
            "as contrast rises, the patches are drowning out their positions."
        )
        if table := Table("ECPE by contrast factor, mean for an image", list(models), columns):
            plot = Plot(
                "ecpe", "ECPE against contrast", partial(_ecpe, curves, marks(models)), curves
            )
            yield Panel("ecpe", "Position embedding", lead, [plot], table)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        if ecpe := model.get("ecpe"):
            for factor, value, interval in zip(
                ecpe["factors"], ecpe["values"], ecpe["intervals"], strict=True
            ):
                yield Row("ecpe", "ecpe", value, interval, level=factor, images=ecpe["images"])


def _sweep(sweeps: Models, mark: Marks, figure: "Figure") -> None:
    first = next(iter(sweeps.values()))
    axes = _curves(figure, sweeps, "errors", mark, first["log_scale"], first["neutral"])
    axes.set(
        xlabel=printable(first["axis"]), ylabel="Error, %", ylim=(0, min(axes.get_ylim()[1], 102))
    )


def _ecpe(curves: Models, mark: Marks, figure: "Figure") -> None:
    axes = _curves(figure, curves, "values", mark, log_scale=True, neutral=1)
    axes.set(xlabel="Contrast factor", ylabel="ECPE, mean for an image", ylim=(0, None))
    axes.yaxis.set_major_formatter(
        lambda value, _: f"{value / 1000:g}k" if value >= 1000 else f"{value:g}"
    )


def _curves(
    figure: "Figure", blocks: Models, key: str, mark: Marks, log_scale: bool, neutral: float
) -> "Axes":
    axes = figure.add_subplot()
    factors = sorted({factor for block in blocks.values() for factor in block["factors"]})
    log_scale = log_scale and min(factors[0], neutral) > 0
    if log_scale:
        axes.set_xscale("log")
        axes.minorticks_off()
    for name, block in blocks.items():
        order = np.argsort(block["factors"])
        x, y, bounds = (
            np.array(block[part], float)[order] for part in ("factors", key, "intervals")
        )
        axes.fill_between(
            x,
            *bounds.T,
            color=mark[name].colour,
            alpha=0.16 if len(blocks) < 4 else 0.08,
            linewidth=0,
        )
        axes.plot(x, y, color=mark[name].colour, marker=mark[name].marker, clip_on=False)
    axes.axvline(neutral, **GUIDE)
    ticks = _spaced(factors, neutral, log_scale)
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.locator_params("y", nbins=5, steps=ROUND_STEPS)
    axes.grid(axis="x", visible=False)
    return axes


def _spaced(factors: list[float], neutral: float, log_scale: bool) -> list[float]:
    """As many of `factors` as can be labelled without touching, the neutral one and the ends first."""
    place = np.log if log_scale else float
    room = (place(factors[-1]) - place(factors[0])) / 9
    ticks = [neutral]
    for factor in [factors[-1], *factors]:
        if all(abs(place(factor) - place(tick)) > room for tick in ticks):
            ticks.append(factor)
    return sorted(ticks)


class AttackSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns: Columns = {}
        for name, model in models.items():
            for row in (row for row in self.rows(model) if row.value is not None):
                cell = Cell(figure(row.value or 0), bracketed(row.interval))
                columns.setdefault(f"{row.suite.upper()} {row.level:g}/255", {})[name] = cell
        note = (
            "Among the images that a model gets right when clean, the share that the attack flips."
        )
        yield Table("Attack success rate, % [95% interval]", list(models), columns, note)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        for suite, attack in ((suite, model[suite]) for suite in ATTACKS if suite in model):
            for epsilon, rate, interval in zip(
                attack["epsilons"], attack["success_rates"], attack["intervals"], strict=True
            ):
                yield Row(
                    suite, "success_rate", rate, interval, level=epsilon, images=attack["images"]
                )

"""The plots of the report: sweeps, ECPE, the CNNs' line, calibration and the blur mix."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from keras_vac.report.canvas import Plot
from keras_vac.report.lettering import drawable
from keras_vac.report.palette import BLUR_RAMP, MUTED, Mark, marks, shade
from keras_vac.report.schema import SWEEPS, Models, having
from keras_vac.report.trend import Trend, trends
from keras_vac.report.wording import heading, listed

_GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 1, "linestyle": (0, (4, 3)), "zorder": 1.5}
_MOST_LEGEND_SIGMAS = 5


def page_plots(models: Models) -> Iterator[Plot]:
    """Each plot that the results hold the figures for."""
    mark = marks(models)
    for suite in SWEEPS:
        if sweeps := having(models, suite):
            yield Plot(suite, "sweeps", heading(suite), partial(_sweep, sweeps, mark), sweeps)
    if curves := having(models, "ecpe"):
        yield Plot("ecpe", "ecpe", "ECPE against contrast", partial(_ecpe, curves, mark), curves)
    for suite, trend in trends(models).items():
        shown = [name for name in models if name in trend.cnns | trend.transformers]
        title = f"{heading(suite)}, against the CNNs"
        yield Plot(f"trend_{suite}", "trends", title, partial(_trend, trend, mark), shown)
    yield Plot("calibration", "calibration", "Accuracy against confidence", partial(_calibration, models, mark), models)
    for index, (mix, names) in enumerate(_distinct_mixes(models)):
        name = f"blur_mix_{index + 1}" if index else "blur_mix"
        yield Plot(name, "mixes", f"Blur seen by {listed(names)}", partial(_mix, mix))


def _sweep(sweeps: Models, mark: dict[str, Mark], figure: Figure) -> None:
    first = next(iter(sweeps.values()))
    axes = _curves(figure, sweeps, "errors", mark, first["log_scale"], first["neutral"])
    axes.set(xlabel=drawable(first["axis"], width=50), ylabel="Error, %", ylim=(0, min(axes.get_ylim()[1], 102)))


def _ecpe(curves: Models, mark: dict[str, Mark], figure: Figure) -> None:
    axes = _curves(figure, curves, "values", mark, log_scale=True, neutral=1)
    axes.set(xlabel="Contrast factor", ylabel="ECPE, mean for an image", ylim=(0, None))
    axes.yaxis.set_major_formatter(lambda value, _: f"{value / 1000:g}k" if value >= 1000 else f"{value:g}")


def _curves(figure: Figure, blocks: Models, key: str, mark: dict[str, Mark], log_scale: bool, neutral: float) -> Axes:
    axes = figure.add_subplot()
    factors = sorted({factor for block in blocks.values() for factor in block["factors"]})
    log_scale = log_scale and min(factors[0], neutral) > 0
    if log_scale:
        axes.set_xscale("log")
        axes.minorticks_off()
    for name, block in blocks.items():
        order = np.argsort(block["factors"])
        x, y, bounds = (np.array(block[part], float)[order] for part in ("factors", key, "intervals"))
        axes.fill_between(x, *bounds.T, color=mark[name].colour, alpha=0.16 if len(blocks) < 4 else 0.08, linewidth=0)
        axes.plot(x, y, color=mark[name].colour, marker=mark[name].marker, clip_on=False)
    axes.axvline(neutral, **_GUIDE)
    ticks = _spaced(factors, neutral, log_scale)
    axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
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


def _trend(trend: Trend, mark: dict[str, Mark], figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Clean accuracy, %", ylabel="Corrupted accuracy, %")
    points = trend.cnns | trend.transformers
    ends = min(points.values())[0], max(points.values())[0]
    axes.plot(ends, [trend.expected(end) for end in ends], **_GUIDE)
    for name, (clean, corrupted) in points.items():
        colour, _, marker = mark[name]
        if name in trend.transformers:
            axes.plot([clean, clean], [trend.expected(clean), corrupted], color=colour, linewidth=1.2)
        fill = colour if name in trend.transformers else "white"
        axes.plot(clean, corrupted, marker=marker, color=colour, markerfacecolor=fill, ms=7, mew=1.5, zorder=3)
    axes.margins(0.08)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter("{x:g}")


def _calibration(models: Models, mark: dict[str, Mark], figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 100), ylim=(0, 100))
    axes.plot([0, 100], [0, 100], **_GUIDE)
    for name, clean in having(models, "clean").items():
        x, y, images = (
            np.array([entry[key] for entry in clean["calibration"]["bins"]], float)
            for key in ("confidence", "accuracy", "images")
        )
        colour, _, marker = mark[name]
        axes.plot(x, y, color=colour, linewidth=1, alpha=0.6, clip_on=False)
        areas = 8 + 110 * images / max(images.sum(), 1)
        axes.scatter(x, y, areas, color=colour, marker=marker, linewidths=0, clip_on=False, zorder=3)


def _distinct_mixes(models: Models) -> list[tuple[list[dict[str, float]], list[str]]]:
    """Each mix that holds any blur, and the models trained on it."""
    found: dict[str, tuple[list[dict[str, float]], list[str]]] = {}
    for name, training in having(models, "training").items():
        if any(float(sigma) and share for epoch in training["mix"] for sigma, share in epoch.items()):
            found.setdefault(repr(training["mix"]), (training["mix"], []))[1].append(name)
    return list(found.values())


def _mix(mix: list[dict[str, float]], figure: Figure) -> None:
    axes = figure.add_subplot(xlabel="Epochs done", ylabel="Share of images, %", xlim=(0, len(mix)), ylim=(0, 116))
    epochs = [{float(sigma): share for sigma, share in epoch.items()} for epoch in mix]
    sigmas = sorted({sigma for epoch in epochs for sigma in epoch}, reverse=True)
    blurs = [sigma for sigma in sigmas if sigma]
    floor, areas = np.zeros(len(epochs)), []
    for rank, sigma in enumerate(sigmas):
        top = floor + [100 * epoch.get(sigma, 0) for epoch in epochs]
        areas.append(axes.stairs(top, baseline=floor, fill=True, color=shade(BLUR_RAMP, 1 - rank / len(blurs)), lw=0))
        floor = top
    keyed = np.unique(np.linspace(0, len(sigmas) - 1, _MOST_LEGEND_SIGMAS).round().astype(int))
    labels = [f"σ {sigmas[rank]:.3g}" if sigmas[rank] else "sharp" for rank in keyed]
    tight = {"handlelength": 0.8, "handletextpad": 0.4, "columnspacing": 0.9, "borderaxespad": 0, "borderpad": 0.2}
    axes.legend([areas[rank] for rank in keyed], labels, loc="upper left", ncols=len(keyed), **tight)
    axes.set_yticks(range(0, 101, 25))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
    axes.grid(visible=False)

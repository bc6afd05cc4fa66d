"""The report's tables as plots that stand alone, for a README or a slide."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.fonts import drawable
from keras_vac.report.palette import ERROR_RAMP, TEXT_COLOUR, marks, shade, text_colour_on
from keras_vac.report.section import Plot, errors_of
from keras_vac.report.wording import heading
from keras_vac.results.comparison import Estimate
from keras_vac.results.schema import Corruptions, Models, blocks_of

# By the title of a cluster of bars, then by model.
_Bars = dict[str, dict[str, Estimate]]
_MOST_MAPS_IN_A_ROW = 4
_MOST_LEVEL_LABELS = 24  # With more bars, their labels are turned upright.


def summary_plots(models: Models) -> Iterator[Plot]:
    bars = _bars(models)
    cluster_width = 0.3 + 0.36 * len(models)
    width = min(max(6.4, 1 + len(bars) * cluster_width), 12)
    draw = partial(_draw_bars, bars, models)
    yield Plot("headline", "Error, with 95% intervals", draw, legend=models, size=(width, 3.2))

    corruptions = blocks_of(models, "corruptions")
    if corruptions:
        rows, columns = _grid_shape(len(corruptions))
        size = (1.8 + 2.3 * columns, 0.4 + 4.2 * rows)
        draw = partial(_draw_heat_maps, corruptions)
        yield Plot("corruptions", "Error, %, by corruption", draw, size=size)


def _bars(models: Models) -> _Bars:
    """Clean error, mCE and its groups. The sweeps stand in when no model has an mCE."""
    bars = {"Clean": errors_of(models, "clean", "error")}
    corruptions: dict[str, Corruptions] = blocks_of(models, "corruptions")
    if not corruptions:
        for suite in SWEEPS:
            errors = errors_of(models, suite, "mean_error")
            if errors:
                bars[heading(suite)] = errors
        return bars

    bars["mCE"] = errors_of(models, "corruptions", "mce")
    bars["Non-blur mCE"] = {}
    for name, block in corruptions.items():
        bars["Non-blur mCE"][name] = Estimate(block["non_blur_mce"], block["non_blur_interval"])
        for group, error in block["groups"].items():
            bars.setdefault(heading(group), {})[name] = Estimate(error)
    return bars


def _draw_bars(bars: _Bars, models: Models, figure: Figure) -> None:
    axes = figure.add_subplot(ylabel="Error, %")
    spacing = 0.8 / max(len(models), 2)
    is_crowded = len(bars) * len(models) > _MOST_LEVEL_LABELS
    rotation = 90 if is_crowded else 0
    for index, (name, mark) in enumerate(marks(models).items()):
        offset = (index - (len(models) - 1) / 2) * spacing
        for cluster, errors in enumerate(bars.values()):
            if name in errors:
                x = cluster + offset
                axes.bar(x, errors[name].value, 0.9 * spacing, color=mark.colour)
                _annotate_bar(axes, x, errors[name], rotation)

    titles = [drawable(title, width=11) for title in bars]
    axes.set_xticks(range(len(bars)), titles, color=TEXT_COLOUR)
    axes.margins(x=0.02, y=0.16)
    axes.grid(axis="x", visible=False)


def _annotate_bar(axes: Axes, x: float, error: Estimate, rotation: int) -> None:
    """Draw its interval, and write its value above that."""
    top = error.value
    if error.interval:
        axes.plot([x, x], error.interval, color=TEXT_COLOUR, linewidth=1)
        top = error.interval[1]
    axes.annotate(
        f"{error.value:.1f}",
        xy=(x, top),
        xytext=(0, 3),
        textcoords="offset points",
        ha="center",
        va="bottom",
        fontsize=8.5,
        rotation=rotation,
    )


def _grid_shape(maps: int) -> tuple[int, int]:
    columns = min(maps, _MOST_MAPS_IN_A_ROW)
    return math.ceil(maps / columns), columns


def _draw_heat_maps(blocks: dict[str, Corruptions], figure: Figure) -> None:
    corruptions = _all_corruptions(blocks)
    labels = [drawable(heading(corruption), width=24) for corruption in corruptions]
    not_scored = [np.nan] * len(SEVERITIES)
    rows, columns = _grid_shape(len(blocks))
    for index, (name, block) in enumerate(blocks.items()):
        axes = figure.add_subplot(rows, columns, index + 1, xlabel="Severity")
        errors = [block["errors"].get(corruption, not_scored) for corruption in corruptions]
        _draw_heat_map(axes, np.array(errors, float))
        if index % columns == 0:
            axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
        else:
            axes.set_yticks([])
        axes.set_title(drawable(name, width=26), fontsize=10)


def _all_corruptions(blocks: dict[str, Corruptions]) -> list[str]:
    names: list[str] = []
    for block in blocks.values():
        names.extend(block["errors"])
    return list(dict.fromkeys(names))


def _draw_heat_map(axes: Axes, errors: np.ndarray) -> None:
    colours = LinearSegmentedColormap.from_list("error", ERROR_RAMP)
    axes.pcolormesh(errors, cmap=colours, vmin=0, vmax=100, edgecolors="white", linewidth=1)
    for (row, column), error in np.ndenumerate(errors):
        if np.isnan(error):
            continue
        background = shade(ERROR_RAMP, error / 100)
        axes.text(
            column + 0.5,
            row + 0.5,
            f"{error:.0f}",
            ha="center",
            va="center",
            color=text_colour_on(background),
            in_layout=False,
        )
    axes.set_xticks(np.array(SEVERITIES) - 0.5, [str(severity) for severity in SEVERITIES])
    axes.invert_yaxis()
    axes.spines["bottom"].set_visible(False)
    axes.grid(visible=False)

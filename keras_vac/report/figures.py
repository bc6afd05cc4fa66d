"""Figures that stand alone: the report's tables for a README or a slide, and Grad-CAM maps over their images."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from keras_vac._utils.files import replacing
from keras_vac.corruptions.strengths import SEVERITIES
from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.report.canvas import drawable, encoded, fonts_for, house_style
from keras_vac.report.palette import ERROR_RAMP, INK, ink_on, marks, shade
from keras_vac.report.section import Plot
from keras_vac.report.wording import heading
from keras_vac.results.schema import Models, blocks_of

_Bars = dict[str, dict[str, tuple[float, list[float] | None]]]
_MAPS_ABREAST = 4


def plots(models: Models) -> Iterator[Plot]:
    bars = _bars(models)
    width = min(max(6.4, 1 + len(bars) * (0.3 + 0.36 * len(models))), 12)
    yield Plot(
        "headline",
        "Error, with 95% intervals",
        partial(_headline, bars, models),
        models,
        (width, 3.2),
    )
    if corruptions := blocks_of(models, "corruptions"):
        rows = math.ceil(len(corruptions) / _MAPS_ABREAST)
        size = 1.8 + 2.3 * min(len(corruptions), _MAPS_ABREAST), 0.4 + 4.2 * rows
        yield Plot(
            "corruptions", "Error, %, by corruption", partial(_heat_maps, corruptions), size=size
        )


def _bars(models: Models) -> _Bars:
    """Clean error, mCE and its groups. The sweeps stand in when no model has an mCE."""
    bars: _Bars = {
        "Clean": {
            name: (c["error"], c["interval"]) for name, c in blocks_of(models, "clean").items()
        }
    }
    corruptions = blocks_of(models, "corruptions")
    for name, block in corruptions.items():
        bars.setdefault("mCE", {})[name] = block["mce"], block["interval"]
        bars.setdefault("Non-blur mCE", {})[name] = (
            block["non_blur_mce"],
            block["non_blur_interval"],
        )
        for group, error in block["groups"].items():
            bars.setdefault(heading(group), {})[name] = error, None
    for suite in () if corruptions else SWEEPS:
        for name, sweep in blocks_of(models, suite).items():
            bars.setdefault(heading(suite), {})[name] = sweep["mean_error"], sweep["interval"]
    return bars


def _headline(bars: _Bars, models: Models, figure: Figure) -> None:
    axes = figure.add_subplot(ylabel="Error, %")
    width, crowded = 0.8 / max(len(models), 2), len(bars) * len(models) > 24
    for rank, (name, mark) in enumerate(marks(models).items()):
        for place, errors in enumerate(bars.values()):
            if name not in errors:
                continue
            error, interval = errors[name]
            x = place + (rank - (len(models) - 1) / 2) * width
            axes.bar(x, error, 0.9 * width, color=mark.colour)
            if interval:
                axes.plot([x, x], interval, color=INK, linewidth=1)
            top = x, interval[1] if interval else error
            label = axes.annotate(
                f"{error:.1f}", top, (0, 3), textcoords="offset points", ha="center", va="bottom"
            )
            label.set(fontsize=8.5, rotation=90 if crowded else 0)
    axes.set_xticks(range(len(bars)), [drawable(title, width=11) for title in bars], color=INK)
    axes.margins(x=0.02, y=0.16)
    axes.grid(axis="x", visible=False)


def _heat_maps(corruptions: Models, figure: Figure) -> None:
    rows = list(
        dict.fromkeys(
            corruption for block in corruptions.values() for corruption in block["errors"]
        )
    )
    abreast = min(len(corruptions), _MAPS_ABREAST)
    colours = LinearSegmentedColormap.from_list("error", ERROR_RAMP)
    for index, (name, block) in enumerate(corruptions.items()):
        axes = figure.add_subplot(
            math.ceil(len(corruptions) / abreast), abreast, index + 1, xlabel="Severity"
        )
        errors = np.array(
            [block["errors"].get(row, [np.nan] * len(SEVERITIES)) for row in rows], float
        )
        axes.pcolormesh(errors, cmap=colours, vmin=0, vmax=100, edgecolors="white", linewidth=1)
        for (row, column), error in np.ndenumerate(errors):
            if not np.isnan(error):
                ink = ink_on(shade(ERROR_RAMP, error / 100))
                axes.text(
                    column + 0.5,
                    row + 0.5,
                    f"{error:.0f}",
                    ha="center",
                    va="center",
                    color=ink,
                    in_layout=False,
                )
        labelled = rows if index % abreast == 0 else []
        axes.set_yticks(
            np.arange(len(labelled)) + 0.5, [drawable(heading(row), width=24) for row in labelled]
        )
        axes.set_xticks(np.array(SEVERITIES) - 0.5, [str(severity) for severity in SEVERITIES])
        axes.set_title(drawable(name, width=26), fontsize=10)
        axes.invert_yaxis()
        axes.spines["bottom"].set_visible(False)
        axes.grid(visible=False)


_TILE_INCHES, _LINE = 1.9, 24
_WRONG = "#b3400a"


@dataclass(frozen=True)
class Explanation:
    """One model's view of the images: as it saw them, with its maps, and the true and predicted class of each."""

    images: np.ndarray
    maps: np.ndarray
    truths: list[str]
    answers: list[str]


def save_explanations(
    explanations: Mapping[str, Explanation], condition: str, target: Path
) -> None:
    first = next(iter(explanations.values()))
    texts = [
        *explanations,
        *(name for one in explanations.values() for name in (*one.truths, *one.answers)),
    ]
    rows, columns = len(first.images), 1 + len(explanations)
    with house_style({"font.family": fonts_for("".join(texts))}):
        figure = Figure(
            figsize=(_TILE_INCHES * columns, (_TILE_INCHES + 0.2) * rows + 0.3),
            layout="constrained",
        )
        grid = figure.subplots(rows, columns, squeeze=False)
        for axes, title in zip(grid[0], [condition, *explanations], strict=True):
            axes.set_title(drawable(title, _LINE), weight="bold", fontsize=9.5)
        for row, (original, *others) in enumerate(grid):
            _tile(original, first.images[row], f"true: {first.truths[row]}", INK)
            for axes, one in zip(others, explanations.values(), strict=True):
                right = one.answers[row] == one.truths[row]
                caption = f"{'right' if right else 'wrong'}: {one.answers[row]}"
                _tile(
                    axes,
                    one.images[row].mean(axis=-1, keepdims=True),
                    caption,
                    INK if right else _WRONG,
                )
                extent = axes.images[0].get_extent()
                style = {
                    "cmap": "inferno",
                    "vmin": 0,
                    "vmax": 1,
                    "alpha": 0.55,
                    "interpolation": "bilinear",
                }
                axes.imshow(one.maps[row], extent=extent, interpolation_stage="data", **style)
        with replacing(target) as draft:
            draft.write_bytes(encoded(figure, target.suffix[1:].lower(), dpi=110))


def _tile(axes: Axes, image: np.ndarray, caption: str, ink: str) -> None:
    axes.imshow(image[..., 0] if image.shape[-1] == 1 else image, cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(drawable(caption, _LINE), color=ink)

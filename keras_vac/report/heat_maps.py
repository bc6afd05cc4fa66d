"""The page's shaded tables, and the CSS classes that colour them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from keras_vac.report.palette import ERROR_RAMP, GAP_RAMP, shade, text_colour_on
from keras_vac.report.wording import figure, span

_STEPS = 20  # Shades in a ramp, less one. The page has a CSS class for each.


class HeatCell(NamedTuple):
    text: str
    shade: str  # Its CSS class.
    detail: str = ""  # Its tooltip.


class HeatMap(NamedTuple):
    model: str
    levels: Sequence[float | str]  # None of them, where the cells would have too few images.
    rows: dict[str, list[HeatCell]]  # Each level, then their mean.
    minus: str | None = None  # The model whose errors were taken away, in a map of differences.


def error_row(errors: Sequence[float], intervals: Sequence[Sequence[float]]) -> list[HeatCell]:
    """A cell for each level's error, and one for their mean."""
    cells = []
    for error, interval in zip(errors, intervals, strict=True):
        cells.append(_error_cell(error, f", 95% interval {span(interval)}"))
    cells.append(_error_cell(fmean(errors)))
    return cells


def mean_row(errors: Sequence[float], interval: Sequence[float]) -> list[HeatCell]:
    """One cell, for the mean and its interval."""
    mean = fmean(errors)
    low, high = interval
    cell = _error_cell(mean, f", 95% interval {span(interval)}")
    return [cell._replace(text=f"{mean:.0f} ({low:.0f}–{high:.0f})")]


def _error_cell(error: float, remark: str = "") -> HeatCell:
    return HeatCell(f"{error:.0f}", error_shade(error), f"{figure(error)}%{remark}")


def gap_row(gaps: Sequence[float], largest: float) -> list[HeatCell]:
    """A cell for each level's gap in points, and one for their mean. `largest` is the darkest."""
    return [_gap_cell(gap, largest) for gap in (*gaps, fmean(gaps))]


def _gap_cell(gap: float, largest: float) -> HeatCell:
    text = f"{gap:+.0f}" if round(gap) else "0"
    step = round(_STEPS * (1 + gap / largest) / 2)
    return HeatCell(text, f"g{step}", f"{figure(gap, signed=True)} points")


def error_shade(error: float) -> str:
    return f"e{round(_STEPS * error / 100)}"


def shades() -> dict[str, tuple[str, str]]:
    """The colours of the background and of the text, for each CSS class."""
    classes = {}
    for prefix, ramp in (("e", ERROR_RAMP), ("g", GAP_RAMP)):
        for step in range(_STEPS + 1):
            background = shade(ramp, step / _STEPS)
            classes[f"{prefix}{step}"] = (background, text_colour_on(background))
    return classes

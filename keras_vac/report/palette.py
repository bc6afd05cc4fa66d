"""Colours, marks and shaded tables that readers with any kind of colour vision can tell apart."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from keras_vac.report.wording import figure, span

INK, MUTED, RULE = "#1c2430", "#5b6675", "#e3e7ec"
ERROR_RAMP = (
    "#fdfaf3",
    "#fbe0b0",
    "#f3a865",
    "#cf5a3e",
    "#7d1f3c",
)  # Darkens steadily, so it also works in grey.
GAP_RAMP = ("#1d5b96", "#8dbde0", "#f7f7f5", "#f3b878", "#a84a08")
BLUR_RAMP = ("#dde6ee", "#7aa7c9", "#173f66")
GUIDE: dict[str, Any] = {"color": MUTED, "linewidth": 1, "linestyle": (0, (4, 3)), "zorder": 1.5}
ROUND_STEPS = [1, 2, 5, 10]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#882255")
_MARKERS = dict(
    zip(
        ("circle", "square", "up", "diamond", "down", "plus", "left", "right"),
        "os^DvP<>",
        strict=True,
    )
)


class Mark(NamedTuple):
    colour: str
    shape: str  # The class that draws it in the page's CSS.
    marker: str  # The same shape, in Matplotlib's words.


Marks = dict[str, Mark]


def marks(names: Iterable[str]) -> Marks:
    """A colour and a shape for each model. Past eight, the colours come round again with other shapes."""
    shapes = list(_MARKERS.items())
    return {
        name: Mark(
            _COLOURS[index % len(_COLOURS)], *shapes[(index + index // len(_COLOURS)) % len(shapes)]
        )
        for index, name in enumerate(names)
    }


def shade(ramp: tuple[str, ...], position: float) -> str:
    """The colour at `position`, from 0 to 1, along `ramp`."""
    stops, channels = np.linspace(0, 1, len(ramp)), np.array([_rgb(colour) for colour in ramp]).T
    return (
        "#" + bytes(round(float(np.interp(position, stops, channel))) for channel in channels).hex()
    )


def ink_on(background: str) -> str:
    """Black or white, whichever has more contrast with `background`."""
    luminance = (np.array(_rgb(background)) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    return "#000000" if luminance > 0.18 else "#ffffff"


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))


STEPS = 20  # Shades in a ramp, less one. The page has a CSS class for each.


class Square(NamedTuple):
    text: str
    shade: str
    detail: str = ""


class HeatMap(NamedTuple):
    model: str
    levels: Sequence[float | str]
    rows: dict[str, list[Square]]  # Each level, then their mean.
    minus: str | None = None  # The model whose errors were taken away, in a map of differences.


def heat_map(
    model: str, levels: Sequence[float | str], curves: Mapping[str, tuple[list[float], Any]]
) -> HeatMap:
    """From each row's errors and their intervals."""
    rows = {}
    for name, (errors, intervals) in curves.items():
        details = [f", 95% interval {span(interval)}" for interval in intervals]
        rows[name] = [
            Square(f"{error:.0f}", error_shade(error), f"{figure(error)}%{detail}")
            for error, detail in zip([*errors, fmean(errors)], [*details, ""], strict=True)
        ]
    return HeatMap(model, levels, rows)


def error_shade(error: float) -> str:
    return f"e{round(STEPS * error / 100)}"


def gap_shade(share: float) -> str:
    """For a gap from -1 to 1 of the largest."""
    return f"g{round(STEPS * (1 + share) / 2)}"


def shades() -> dict[str, tuple[str, str]]:
    """The background and the ink of each CSS class."""
    ramps = {"e": ERROR_RAMP, "g": GAP_RAMP}
    backgrounds = {
        f"{key}{step}": shade(ramps[key], step / STEPS)
        for key in ramps
        for step in range(STEPS + 1)
    }
    return {name: (background, ink_on(background)) for name, background in backgrounds.items()}

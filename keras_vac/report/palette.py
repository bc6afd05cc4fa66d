"""Colours and marks that readers with any kind of colour vision can tell apart."""

from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np

TEXT_COLOUR = "#1c2430"
MUTED_COLOUR = "#5b6675"
GRID_COLOUR = "#e3e7ec"
# It darkens steadily, so it also works in grey.
ERROR_RAMP = ("#fdfaf3", "#fbe0b0", "#f3a865", "#cf5a3e", "#7d1f3c")
GAP_RAMP = ("#1d5b96", "#8dbde0", "#f7f7f5", "#f3b878", "#a84a08")
BLUR_RAMP = ("#dde6ee", "#7aa7c9", "#173f66")
TICK_STEPS = [1, 2, 5, 10]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#882255")
_SHAPES_AND_MARKERS = (
    ("circle", "o"),
    ("square", "s"),
    ("up", "^"),
    ("diamond", "D"),
    ("down", "v"),
    ("plus", "P"),
    ("left", "<"),
    ("right", ">"),
)


class _LineStyle(TypedDict):
    color: str
    linewidth: float
    linestyle: tuple[int, tuple[int, int]]
    zorder: float


GUIDE_LINE = _LineStyle(color=MUTED_COLOUR, linewidth=1, linestyle=(0, (4, 3)), zorder=1.5)


class Mark(NamedTuple):
    colour: str
    shape: str  # The class that draws it in the page's CSS.
    marker: str  # The same shape, in Matplotlib's words.


Marks = dict[str, Mark]


def marks(names: Iterable[str]) -> Marks:
    """A colour and a shape for each model. Past eight, the colours repeat with other shapes."""
    found = {}
    for index, name in enumerate(names):
        repeats, colour_index = divmod(index, len(_COLOURS))
        shape, marker = _SHAPES_AND_MARKERS[(index + repeats) % len(_SHAPES_AND_MARKERS)]
        found[name] = Mark(_COLOURS[colour_index], shape, marker)
    return found


def shade(ramp: tuple[str, ...], position: float) -> str:
    """The colour at `position`, from 0 to 1, along `ramp`."""
    stops = np.linspace(0, 1, len(ramp))
    channels = np.array([_rgb(colour) for colour in ramp]).T
    rgb = [round(float(np.interp(position, stops, channel))) for channel in channels]
    return "#" + bytes(rgb).hex()


def text_colour_on(background: str) -> str:
    """Black or white, whichever has more contrast with `background`."""
    linear_rgb = (np.array(_rgb(background)) / 255) ** 2.2
    luminance = linear_rgb @ [0.2126, 0.7152, 0.0722]
    if luminance > 0.18:
        return "#000000"
    return "#ffffff"


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))

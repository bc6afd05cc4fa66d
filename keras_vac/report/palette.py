"""Colours and marks that readers with any kind of colour vision can tell apart."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

INK, MUTED, RULE = "#1c2430", "#5b6675", "#e3e7ec"
ERROR_RAMP = ("#fdfaf3", "#fbe0b0", "#f3a865", "#cf5a3e", "#7d1f3c")  # Darkens steadily, so it also works in grey.
GAP_RAMP = ("#1d5b96", "#8dbde0", "#f7f7f5", "#f3b878", "#a84a08")
BLUR_RAMP = ("#dde6ee", "#7aa7c9", "#173f66")

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#882255")
_MARKERS = {
    "circle": "o",
    "square": "s",
    "up": "^",
    "diamond": "D",
    "down": "v",
    "plus": "P",
    "left": "<",
    "right": ">",
}


class Mark(NamedTuple):
    colour: str
    shape: str  # The class that draws it in the page's CSS.
    marker: str  # The same shape, in Matplotlib's words.


def marks(names: Iterable[str]) -> dict[str, Mark]:
    """A colour and a shape for each model. Past eight, the colours come round again with other shapes."""
    shapes = list(_MARKERS.items())
    return {
        name: Mark(_COLOURS[index % len(_COLOURS)], *shapes[(index + index // len(_COLOURS)) % len(shapes)])
        for index, name in enumerate(names)
    }


def shade(ramp: tuple[str, ...], position: float) -> str:
    """The colour at `position`, from 0 to 1, along `ramp`."""
    stops, channels = np.linspace(0, 1, len(ramp)), np.array([_rgb(colour) for colour in ramp]).T
    return "#" + bytes(round(float(np.interp(position, stops, channel))) for channel in channels).hex()


def ink_on(background: str) -> str:
    """Black or white, whichever has more contrast with `background`."""
    luminance = (np.array(_rgb(background)) / 255) ** 2.2 @ [0.2126, 0.7152, 0.0722]
    return "#000000" if luminance > 0.18 else "#ffffff"


def _rgb(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:]))

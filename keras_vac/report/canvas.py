"""Turning a plot into bytes: the house style, fonts for users' text, and figures for the page or to stand alone."""

import io
import textwrap
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from keras_vac.report.palette import INK, MUTED, RULE, marks
from keras_vac.report.section import Plot
from keras_vac.report.wording import printable, spelt_out
from keras_vac.results.schema import Models

FONT = "DejaVu Sans"


def fonts_for(text: str) -> list[str]:
    """Our font, then installed ones that have the characters of `text` that it lacks."""
    families, missing = [FONT], set(map(ord, printable(text))) - _characters(FONT)
    installed = {
        font.name
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400)
    }
    # Matplotlib's "Last Resort" font claims every character, and draws a placeholder for each.
    for family in sorted(
        name for name in installed if not name.replace(" ", "").startswith("LastResort")
    ):
        if missing and missing & _characters(family):
            families.append(family)
            missing -= _characters(family)
    return families


def drawable(text: str, width: int) -> str:
    """`text` in lines of `width`. What the current fonts lack is spelt out, since empty boxes all look alike."""
    fonts = [_characters(family) for family in matplotlib.rcParams["font.family"]]
    spelt = "".join(
        c if any(ord(c) in font for font in fonts) else spelt_out(c) for c in printable(text)
    )
    return textwrap.fill(spelt, width)


@cache
def _characters(family: str) -> frozenset[int]:
    try:
        path = font_manager.findfont(
            font_manager.FontProperties(family=[family]), fallback_to_default=False
        )
        return frozenset(font_manager.get_font(path).get_charmap())
    except (
        OSError,
        RuntimeError,
        ValueError,
    ):  # A font that is broken, or was removed since it was listed.
        return frozenset()


PAGE_SIZE = (3.8, 2.8)  # Inches: legible at a phone's width, and three abreast on a wide screen.
_STYLE: dict[Any, Any] = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b9c1cb",
    "axes.grid": True,
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color"), MUTED),
    **dict.fromkeys(
        ("axes.spines.left", "axes.spines.right", "axes.spines.top", "legend.frameon"), False
    ),
    **dict.fromkeys(("figure.constrained_layout.h_pad", "figure.constrained_layout.w_pad"), 0.08),
    **{"font.size": 9.5, "grid.color": RULE, "lines.linewidth": 1.6, "lines.markersize": 4.5},
    **{"xtick.major.size": 0, "xtick.major.pad": 5, "ytick.major.size": 0},
    "svg.hashsalt": "keras-vac",  # The same results give the same file.
    "text.color": INK,
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
}
_MAKER = "keras-vac, with Matplotlib"
_STAMPS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": _MAKER}},
    "svg": {"metadata": {"Creator": _MAKER, "Date": None}},
    "pdf": {"metadata": {"Creator": _MAKER, "CreationDate": None}},
    "jpg": {"pil_kwargs": {"comment": _MAKER}},
}
# An older release left no stamp. Its figures are known by our ink in an SVG, and by our two resolutions in a PNG.
_UNSTAMPED = (INK.encode(), *(b"pHYs" + round(dpi / 0.0254).to_bytes(4) for dpi in (110, 160)))


def page_svg(plot: Plot) -> bytes:
    """The bare plot. The page sets its title and legend as HTML, where any alphabet wraps and can be searched."""
    with house_style({"svg.fonttype": "none", "font.family": [FONT]}):
        figure = Figure(figsize=PAGE_SIZE)
        figure.subplots_adjust(
            left=0.15, right=0.96, bottom=0.17, top=0.97
        )  # A layout engine would draw it twice.
        plot.draw(figure)
        image = io.BytesIO()
        figure.savefig(
            image,
            format="svg",
            transparent=True,
            metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]),
        )
    return image.getvalue().replace(f"'{FONT}'".encode(), b"system-ui, sans-serif")


def standalone(plot: Plot, models: Models, format: str) -> bytes:
    """The plot with its title and legend."""
    with house_style({"font.family": fonts_for("".join(models))}):
        labels = [drawable(name, width=60) for name in plot.legend]
        longest = max((len(line) for label in labels for line in label.splitlines()), default=0)
        abreast = max(1, min(4, int(plot.size[0] * 11 / (longest + 7))))
        legend_height = 0.2 * sum(label.count("\n") + 1 for label in labels) / abreast
        figure = Figure(figsize=(plot.size[0], plot.size[1] + legend_height), layout="constrained")
        plot.draw(figure)
        figure.suptitle(
            drawable(plot.title, width=int(plot.size[0] * 9)), x=0.012, ha="left", weight="bold"
        )
        if labels:
            used = map(marks(models).__getitem__, plot.legend)
            handles = [
                Line2D([], [], color=mark.colour, marker=mark.marker, markersize=7, ls="")
                for mark in used
            ]
            # Labels given outright are kept even when they start with an underscore.
            figure.legend(
                handles, labels, loc="outside lower center", ncols=abreast, handletextpad=0.1
            )
        return encoded(figure, format, dpi=160)


def encoded(figure: Figure, format: str, dpi: int) -> bytes:
    figure.savefig(image := io.BytesIO(), format=format, dpi=dpi, **_STAMPS[format])
    return image.getvalue()


def is_our_figure(content: bytes) -> bool:
    return _MAKER.encode() in content or (
        b"Matplotlib v" in content and any(sign in content for sign in _UNSTAMPED)
    )


def house_style(extra: dict[Any, Any]) -> AbstractContextManager[None]:
    """Our style, whatever the caller has set; theirs is back when the block ends."""
    defaults = {
        key: matplotlib.rcParamsDefault[key]
        for key in matplotlib.rcParamsDefault
        if key != "backend"
    }
    return matplotlib.rc_context(defaults | _STYLE | extra)

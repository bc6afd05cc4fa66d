"""Turning a plot into bytes, in our style: for the page, or to stand alone."""

import io
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from keras_vac.report.fonts import FONT, drawable, fonts_for
from keras_vac.report.palette import GRID_COLOUR, MUTED_COLOUR, TEXT_COLOUR, Mark, marks
from keras_vac.report.section import Plot
from keras_vac.results.schema import Models

# Inches: legible at a phone's width, and three fit side by side on a wide screen.
_PAGE_SIZE = (3.8, 2.8)
_STYLE = {
    "axes.axisbelow": True,
    "axes.edgecolor": "#b9c1cb",
    "axes.grid": True,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "figure.constrained_layout.h_pad": 0.08,
    "figure.constrained_layout.w_pad": 0.08,
    "font.size": 9.5,
    "grid.color": GRID_COLOUR,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "svg.hashsalt": "keras-vac",  # The same results give the same file.
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
    "xtick.color": MUTED_COLOUR,
    "xtick.major.pad": 5,
    "xtick.major.size": 0,
    "ytick.color": MUTED_COLOUR,
    "ytick.major.size": 0,
}
_CREATOR = "keras-vac, with Matplotlib"
# For each format, the arguments of `savefig` that write `_CREATOR` into the file.
_STAMPS: dict[str, dict[str, Any]] = {
    "png": {"metadata": {"Software": _CREATOR}},
    "svg": {"metadata": {"Creator": _CREATOR, "Date": None}},
    "pdf": {"metadata": {"Creator": _CREATOR, "CreationDate": None}},
    "jpg": {"pil_kwargs": {"comment": _CREATOR}},
}


def plot_style(overrides: dict[str, object]) -> AbstractContextManager[None]:
    """Our style, whatever the caller has set. Theirs is back when the block ends."""
    defaults = matplotlib.rcParamsDefault
    params: dict[Any, object] = {key: defaults[key] for key in defaults if key != "backend"}
    params.update(_STYLE)
    params.update(overrides)
    return matplotlib.rc_context(params)


def page_svg(plot: Plot) -> bytes:
    """The bare plot.

    The page sets its title and legend as HTML, where any alphabet wraps and can be searched.
    """
    image = io.BytesIO()
    no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
    with plot_style({"svg.fonttype": "none", "font.family": [FONT]}):
        figure = Figure(figsize=_PAGE_SIZE)
        # A layout engine would draw it twice.
        figure.subplots_adjust(left=0.15, right=0.96, bottom=0.17, top=0.97)
        plot.draw(figure)
        figure.savefig(image, format="svg", transparent=True, metadata=no_metadata)
    return image.getvalue().replace(f"'{FONT}'".encode(), b"system-ui, sans-serif")


def standalone(plot: Plot, models: Models, format: str) -> bytes:
    """The plot with its title and legend."""
    width, height = plot.size
    with plot_style({"font.family": fonts_for("".join(models))}):
        labels = [drawable(name, width=60) for name in plot.legend]
        columns = _legend_columns(labels, width)
        lines = sum(label.count("\n") + 1 for label in labels)
        legend_height = 0.2 * lines / columns

        figure = Figure(figsize=(width, height + legend_height), layout="constrained")
        plot.draw(figure)
        title = drawable(plot.title, width=int(width * 9))
        figure.suptitle(title, x=0.012, ha="left", weight="bold")
        if labels:
            model_marks = marks(models)
            handles = [_legend_handle(model_marks[name]) for name in plot.legend]
            # Labels given outright are kept even when they start with an underscore.
            figure.legend(
                handles, labels, loc="outside lower center", ncols=columns, handletextpad=0.1
            )
        return encoded(figure, format, dpi=160)


def _legend_columns(labels: Iterable[str], inches: float) -> int:
    """As many as fit side by side, from 1 to 4."""
    lines = "\n".join(labels).splitlines()
    longest = max(map(len, lines), default=0)
    characters_in_a_row = inches * 11
    characters_in_a_column = longest + 7  # With its mark and the gap.
    columns = int(characters_in_a_row / characters_in_a_column)
    return max(1, min(4, columns))


def _legend_handle(mark: Mark) -> Line2D:
    return Line2D([], [], color=mark.colour, marker=mark.marker, markersize=7, linestyle="")


def encoded(figure: Figure, format: str, dpi: int) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format=format, dpi=dpi, **_STAMPS[format])
    return image.getvalue()


def is_our_figure(content: bytes) -> bool:
    return _CREATOR.encode() in content

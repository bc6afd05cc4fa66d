"""The figure of Grad-CAM maps over their images."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_vac._utils.files import replacing
from keras_vac._utils.types import Images, Picture
from keras_vac.report.canvas import encoded, plot_style
from keras_vac.report.fonts import drawable, fonts_for
from keras_vac.report.palette import TEXT_COLOUR

_TILE_INCHES = 1.9
_LINE_CHARACTERS = 24
_WRONG_COLOUR = "#b3400a"


@dataclass(frozen=True)
class Explanation:
    """The images as one model saw them, its maps, and the true and predicted class of each."""

    images: Images
    maps: np.ndarray
    truths: list[str]
    answers: list[str]


def save_explanations(
    explanations: Mapping[str, Explanation], condition: str, target: Path
) -> None:
    """Write a grid with a row for each image: the image itself, then each model's map."""
    texts = list(explanations)
    for explanation in explanations.values():
        texts += explanation.truths
        texts += explanation.answers
    format = target.suffix[1:].lower()
    with plot_style({"font.family": fonts_for("".join(texts))}):
        figure = _grid(explanations, condition)
        with replacing(target) as draft:
            draft.write_bytes(encoded(figure, format, dpi=110))


def _grid(explanations: Mapping[str, Explanation], condition: str) -> Figure:
    first = next(iter(explanations.values()))
    rows = len(first.images)
    columns = 1 + len(explanations)
    width = _TILE_INCHES * columns
    height = (_TILE_INCHES + 0.2) * rows + 0.3
    figure = Figure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False)

    for axes, title in zip(grid[0], [condition, *explanations], strict=True):
        axes.set_title(drawable(title, _LINE_CHARACTERS), weight="bold", fontsize=9.5)
    for row in range(rows):
        _draw_tile(grid[row, 0], first.images[row], f"true: {first.truths[row]}", TEXT_COLOUR)
        for column, explanation in enumerate(explanations.values(), start=1):
            _draw_map(grid[row, column], explanation, row)
    return figure


def _draw_map(axes: Axes, explanation: Explanation, index: int) -> None:
    grey = explanation.images[index].mean(axis=-1, keepdims=True)
    answer = explanation.answers[index]
    if answer == explanation.truths[index]:
        _draw_tile(axes, grey, f"right: {answer}", TEXT_COLOUR)
    else:
        _draw_tile(axes, grey, f"wrong: {answer}", _WRONG_COLOUR)
    axes.imshow(
        explanation.maps[index],
        extent=axes.images[0].get_extent(),
        cmap="inferno",
        vmin=0,
        vmax=1,
        alpha=0.55,
        interpolation="bilinear",
        interpolation_stage="data",
    )


def _draw_tile(axes: Axes, image: Picture, caption: str, caption_colour: str) -> None:
    if image.shape[-1] == 1:
        image = image[..., 0]
    axes.imshow(image, cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(drawable(caption, _LINE_CHARACTERS), color=caption_colour)

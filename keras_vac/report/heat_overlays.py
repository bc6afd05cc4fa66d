"""Grad-CAM maps over their images: a row for each image, a column for each model."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_vac.files import replacing
from keras_vac.report.canvas import encoded, house_style
from keras_vac.report.lettering import drawable, fonts_for
from keras_vac.report.palette import INK

_TILE_INCHES, _LINE = 1.9, 24
_WRONG = "#b3400a"


@dataclass(frozen=True)
class Explanation:
    """One model's view of the images: as it saw them, with its maps, and the true and predicted class of each."""

    images: np.ndarray
    maps: np.ndarray
    truths: list[str]
    answers: list[str]


def save_explanations(explanations: Mapping[str, Explanation], condition: str, target: Path) -> None:
    first = next(iter(explanations.values()))
    texts = [*explanations, *(name for one in explanations.values() for name in (*one.truths, *one.answers))]
    rows, columns = len(first.images), 1 + len(explanations)
    with house_style({"font.family": fonts_for("".join(texts))}):
        figure = Figure(figsize=(_TILE_INCHES * columns, (_TILE_INCHES + 0.2) * rows + 0.3), layout="constrained")
        grid = figure.subplots(rows, columns, squeeze=False)
        for axes, heading in zip(grid[0], [condition, *explanations], strict=True):
            axes.set_title(drawable(heading, _LINE), weight="bold", fontsize=9.5)
        for row, (original, *others) in enumerate(grid):
            _tile(original, first.images[row], f"true: {first.truths[row]}", INK)
            for axes, one in zip(others, explanations.values(), strict=True):
                right = one.answers[row] == one.truths[row]
                caption = f"{'right' if right else 'wrong'}: {one.answers[row]}"
                _tile(axes, one.images[row].mean(axis=-1, keepdims=True), caption, INK if right else _WRONG)
                extent = axes.images[0].get_extent()
                style = {"cmap": "inferno", "vmin": 0, "vmax": 1, "alpha": 0.55, "interpolation": "bilinear"}
                axes.imshow(one.maps[row], extent=extent, interpolation_stage="data", **style)
        with replacing(target) as draft:
            draft.write_bytes(encoded(figure, target.suffix[1:].lower(), dpi=110))


def _tile(axes: Axes, image: np.ndarray, caption: str, ink: str) -> None:
    axes.imshow(image[..., 0] if image.shape[-1] == 1 else image, cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False)
    axes.set_xlabel(drawable(caption, _LINE), color=ink)

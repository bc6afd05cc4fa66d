"""The blur and the damage that a model was trained on."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from keras_vac.report.palette import BLUR_RAMP, TICK_STEPS, shade
from keras_vac.report.section import Panel, Plot, Row, Section
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import listed
from keras_vac.results.schema import BlurMix, Model, Models, blocks_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.patches import StepPatch

_MOST_LEGEND_SIGMAS = 5
_LEAD = "The share of training images at each Gaussian blur σ, epoch by epoch."


class _SharedMix(NamedTuple):
    mix: BlurMix
    models: list[str]


class TrainingSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        plots = []
        for number, shared in enumerate(_distinct_mixes(models), start=1):
            name = "blur_mix" if number == 1 else f"blur_mix_{number}"
            title = f"Blur seen by {listed(shared.models)}"
            plots.append(Plot(name, title, partial(_draw_mix, shared.mix)))
        yield Panel(
            "curriculum", "Blur during training", _LEAD, plots, half=len(plots) == 1, late=True
        )

    def rows(self, model: Model) -> Iterator[Row]:
        for name in model.get("trained_on", {}).get("overlap", ()):
            yield Row("trained_on", "overlap", None, condition=name)


def _distinct_mixes(models: Models) -> list[_SharedMix]:
    """Each mix that holds any blur, and the models trained on it."""
    found: dict[str, _SharedMix] = {}
    for name, training in blocks_of(models, "training").items():
        mix = training["mix"]
        if _has_blur(mix):
            shared = found.setdefault(repr(mix), _SharedMix(mix, models=[]))
            shared.models.append(name)
    return list(found.values())


def _has_blur(mix: BlurMix) -> bool:
    for epoch in mix:
        for sigma, share in epoch.items():
            if float(sigma) and share:
                return True
    return False


def _percentages_by_sigma(mix: BlurMix) -> dict[float, np.ndarray]:
    """The share of the images in each epoch, for each σ from the strongest down."""
    percentages: dict[float, np.ndarray] = {}
    for epoch, shares in enumerate(mix):
        for sigma, share in shares.items():
            by_epoch = percentages.setdefault(float(sigma), np.zeros(len(mix)))
            by_epoch[epoch] = 100 * share
    return {sigma: percentages[sigma] for sigma in sorted(percentages, reverse=True)}


def _draw_mix(mix: BlurMix, figure: "Figure") -> None:
    axes = figure.add_subplot(
        xlabel="Epochs done", ylabel="Share of images, %", xlim=(0, len(mix)), ylim=(0, 116)
    )
    percentages = _percentages_by_sigma(mix)
    blurs = [sigma for sigma in percentages if sigma]
    areas = []
    bottom = np.zeros(len(mix))
    for rank, heights in enumerate(percentages.values()):
        top = bottom + heights
        colour = shade(BLUR_RAMP, 1 - rank / len(blurs))
        areas.append(axes.stairs(top, baseline=bottom, fill=True, color=colour, linewidth=0))
        bottom = top

    _draw_legend(axes, areas, list(percentages))
    axes.set_yticks(range(0, 101, 25))
    axes.locator_params("x", nbins=6, integer=True, steps=TICK_STEPS)
    axes.grid(visible=False)


def _draw_legend(axes: "Axes", areas: list["StepPatch"], sigmas: list[float]) -> None:
    """One tight row, which names a few evenly spaced blurs."""
    evenly_spaced = np.linspace(0, len(sigmas) - 1, _MOST_LEGEND_SIGMAS)
    indices = np.unique(evenly_spaced.round().astype(int))
    axes.legend(
        [areas[index] for index in indices],
        [_sigma_label(sigmas[index]) for index in indices],
        loc="upper left",
        ncols=len(indices),
        handlelength=0.8,
        handletextpad=0.4,
        columnspacing=0.9,
        borderaxespad=0,
        borderpad=0.2,
    )


def _sigma_label(sigma: float) -> str:
    if sigma == 0:
        return "sharp"
    return f"σ {sigma:.3g}"

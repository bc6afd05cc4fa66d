"""The blur that a model was trained on, and whether its server agrees with its evaluation."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_vac.report.palette import BLUR_RAMP, ROUND_STEPS, shade
from keras_vac.report.section import Panel, Plot, Row, Section
from keras_vac.report.wording import Verdict, listed, serving_summary
from keras_vac.results.schema import Models, blocks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_LEGEND_SIGMAS, _MOST_DISAGREEMENTS = 5, 10


class TrainingSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        plots = [
            Plot(
                f"blur_mix_{index + 1}" if index else "blur_mix",
                f"Blur seen by {listed(names)}",
                partial(_mix, mix),
            )
            for index, (mix, names) in enumerate(_distinct_mixes(models))
        ]
        lead = "The share of training images at each Gaussian blur σ, epoch by epoch."
        yield Panel(
            "curriculum", "Blur during training", lead, plots, half=len(plots) == 1, late=True
        )

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        for name in model.get("trained_on", {}).get("overlap", ()):
            yield Row("trained_on", "overlap", None, condition=name)


class ServingSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        lead = "Each file's bytes also went through the SavedModel's own decoder, as they would in production."
        yield Panel("serving", "Serving", lead, content=blocks_of(models, "serving"), late=True)

    def lines(self, models: Models) -> Iterator[str]:
        for name, serving in blocks_of(models, "serving").items():
            yield serving_summary(name, serving)
            for file in serving["disagreements"][:_MOST_DISAGREEMENTS]:
                served = "refused" if file["served"] is None else f"served as {file['served']}"
                yield f"  {file['file']}: evaluated as {file['evaluated']}, {served}. {file['cause']}"
            if (more := len(serving["disagreements"]) - _MOST_DISAGREEMENTS) > 0:
                yield f"  The report and results.json list {more:,} more."

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        if serving := model.get("serving"):
            yield Row(
                "serving", "disagreements", len(serving["disagreements"]), images=serving["files"]
            )


def _distinct_mixes(models: Models) -> list[tuple[list[dict[str, float]], list[str]]]:
    """Each mix that holds any blur, and the models trained on it."""
    found: dict[str, tuple[list[dict[str, float]], list[str]]] = {}
    for name, training in blocks_of(models, "training").items():
        if any(
            float(sigma) and share for epoch in training["mix"] for sigma, share in epoch.items()
        ):
            found.setdefault(repr(training["mix"]), (training["mix"], []))[1].append(name)
    return list(found.values())


def _mix(mix: list[dict[str, float]], figure: "Figure") -> None:
    axes = figure.add_subplot(
        xlabel="Epochs done", ylabel="Share of images, %", xlim=(0, len(mix)), ylim=(0, 116)
    )
    epochs = [{float(sigma): share for sigma, share in epoch.items()} for epoch in mix]
    sigmas = sorted({sigma for epoch in epochs for sigma in epoch}, reverse=True)
    blurs = [sigma for sigma in sigmas if sigma]
    floor, areas = np.zeros(len(epochs)), []
    for rank, sigma in enumerate(sigmas):
        top = floor + [100 * epoch.get(sigma, 0) for epoch in epochs]
        areas.append(
            axes.stairs(
                top, baseline=floor, fill=True, color=shade(BLUR_RAMP, 1 - rank / len(blurs)), lw=0
            )
        )
        floor = top
    keyed = np.unique(np.linspace(0, len(sigmas) - 1, _MOST_LEGEND_SIGMAS).round().astype(int))
    labels = [f"σ {sigmas[rank]:.3g}" if sigmas[rank] else "sharp" for rank in keyed]
    tight = {
        "handlelength": 0.8,
        "handletextpad": 0.4,
        "columnspacing": 0.9,
        "borderaxespad": 0,
        "borderpad": 0.2,
    }
    axes.legend(
        [areas[rank] for rank in keyed], labels, loc="upper left", ncols=len(keyed), **tight
    )
    axes.set_yticks(range(0, 101, 25))
    axes.locator_params("x", nbins=6, integer=True, steps=ROUND_STEPS)
    axes.grid(visible=False)

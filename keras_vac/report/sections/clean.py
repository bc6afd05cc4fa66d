"""The clean error, by class too, and calibration."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from keras_vac.report.heat_maps import HeatCell, error_shade
from keras_vac.report.palette import GUIDE_LINE, marks
from keras_vac.report.section import Columns, Panel, Plot, Row, Section, error_column, errors_of
from keras_vac.report.verdict import Verdict, balanced_errors
from keras_vac.report.wording import figure
from keras_vac.results.schema import Bin, Clean, Model, Models, blocks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_CLASSES_LEAD = "Error in percent on clean images, worst class first."
_CALIBRATION_LEAD = (
    "On clean images. Below the diagonal, a model is surer than it should be; a larger mark holds "
    "more images. The expected calibration error (ECE) is the mean distance from the diagonal."
)


class CleanSection(Section):
    def columns(self, models: Models) -> Columns:
        return {
            "Balanced error": error_column(models, "clean", balanced_errors(models)),
            "Clean error": error_column(models, "clean", errors_of(models, "clean", "error")),
        }

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        yield Panel(
            "classes",
            "Errors by class",
            _CLASSES_LEAD,
            content=class_rows(models),
            half=len(models) < 3,
            late=True,
        )
        draw = partial(_draw_calibration, models)
        plot = Plot("calibration", "Accuracy against confidence", draw, legend=models)
        yield Panel("calibration", "Calibration", _CALIBRATION_LEAD, [plot], half=True, late=True)

    def rows(self, model: Model) -> Iterator[Row]:
        clean: Clean = model["clean"]
        row = partial(Row, "clean")
        yield row("error", clean["error"], clean["interval"])
        if "balanced_error" in clean:
            yield row("balanced_error", clean["balanced_error"], clean.get("balanced_interval"))
        yield row("ece", clean["calibration"]["ece"])
        for entry in clean["classes"]:
            yield row(
                "class_error", entry["error"], condition=entry["name"], images=entry["images"]
            )


@dataclass
class ClassRow:
    name: str
    images: set[int] = field(default_factory=set)  # Models may have had different numbers of them.
    errors: dict[str, float] = field(default_factory=dict)  # By model.

    def cells(self) -> dict[str, HeatCell]:
        errors = self.errors.items()
        return {model: HeatCell(figure(error), error_shade(error)) for model, error in errors}


def class_rows(models: Models) -> list[ClassRow]:
    """Every class that has images, worst first by the mean error of the models."""
    rows: dict[tuple[str, int], ClassRow] = {}
    for model, clean in blocks_of(models, "clean").items():
        occurrences: Counter[str] = Counter()  # ImageNet has two classes called "crane".
        for entry in clean["classes"]:
            name = entry["name"]
            occurrences[name] += 1
            if not entry["images"] or entry["error"] is None:
                continue
            row = rows.setdefault((name, occurrences[name]), ClassRow(name))
            row.images.add(entry["images"])
            row.errors[model] = entry["error"]
    return sorted(rows.values(), key=lambda row: -fmean(row.errors.values()))


def _draw_calibration(models: Models, figure: "Figure") -> None:
    axes = figure.add_subplot(
        xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 100), ylim=(0, 100)
    )
    axes.plot([0, 100], [0, 100], **GUIDE_LINE)
    for name, mark in marks(models).items():
        bins: list[Bin] = models[name]["clean"]["calibration"]["bins"]
        confidences = np.array([entry["confidence"] for entry in bins], float)
        accuracies = np.array([entry["accuracy"] for entry in bins], float)
        images = np.array([entry["images"] for entry in bins], float)
        axes.plot(confidences, accuracies, color=mark.colour, linewidth=1, alpha=0.6, clip_on=False)
        areas = 8 + 110 * images / max(images.sum(), 1)
        axes.scatter(
            confidences,
            accuracies,
            areas,
            color=mark.colour,
            marker=mark.marker,
            linewidths=0,
            clip_on=False,
            zorder=3,
        )

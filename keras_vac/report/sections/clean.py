"""The clean error, by class too, and calibration."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from keras_vac.report.palette import GUIDE, Marks, Square, error_shade, marks
from keras_vac.report.section import Columns, Panel, Plot, Row, Section, error_column
from keras_vac.report.wording import Verdict, balanced_errors, figure
from keras_vac.results.schema import Models, blocks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class CleanSection(Section):
    def columns(self, models: Models) -> Columns:
        errors = {
            name: (clean["error"], clean["interval"])
            for name, clean in blocks_of(models, "clean").items()
        }
        columns = {"Balanced error": error_column(models, "clean", balanced_errors(models))}
        return columns | {"Clean error": error_column(models, "clean", errors)}

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        lead = "Error in percent on clean images, worst class first."
        yield Panel(
            "classes",
            "Errors by class",
            lead,
            content=class_rows(models),
            half=len(models) < 3,
            late=True,
        )
        lead = (
            "On clean images. Below the diagonal, a model is surer than it should be; a larger mark holds more images. "
            "The expected calibration error (ECE) is the mean distance from the diagonal."
        )
        plot = Plot(
            "calibration",
            "Accuracy against confidence",
            partial(_calibration, models, marks(models)),
            models,
        )
        yield Panel("calibration", "Calibration", lead, [plot], half=True, late=True)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        clean = model["clean"]
        yield Row("clean", "error", clean["error"], clean["interval"])
        if "balanced_error" in clean:
            yield Row(
                "clean", "balanced_error", clean["balanced_error"], clean.get("balanced_interval")
            )
        yield Row("clean", "ece", clean["calibration"]["ece"])
        for entry in clean["classes"]:
            yield Row(
                "clean",
                "class_error",
                entry["error"],
                condition=entry["name"],
                images=entry["images"],
            )


@dataclass
class ClassRow:
    name: str
    images: set[int] = field(default_factory=set)
    errors: dict[str, float] = field(default_factory=dict)

    def squares(self) -> dict[str, Square]:
        return {
            model: Square(figure(error), error_shade(error)) for model, error in self.errors.items()
        }


def class_rows(models: Models) -> list[ClassRow]:
    """Every class that has images, worst first by the mean error of the models."""
    rows: dict[tuple[str, int], ClassRow] = {}
    for model, clean in blocks_of(models, "clean").items():
        seen = Counter[str]()  # ImageNet has two classes called "crane".
        for entry in clean["classes"]:
            seen[entry["name"]] += 1
            if entry["images"] and entry["error"] is not None:
                row = rows.setdefault((entry["name"], seen[entry["name"]]), ClassRow(entry["name"]))
                row.images.add(entry["images"])
                row.errors[model] = entry["error"]
    return sorted(rows.values(), key=lambda row: -fmean(row.errors.values()))


def _calibration(models: Models, mark: Marks, figure: "Figure") -> None:
    axes = figure.add_subplot(
        xlabel="Confidence, %", ylabel="Accuracy, %", xlim=(0, 100), ylim=(0, 100)
    )
    axes.plot([0, 100], [0, 100], **GUIDE)
    for name, clean in blocks_of(models, "clean").items():
        x, y, images = (
            np.array([entry[key] for entry in clean["calibration"]["bins"]], float)
            for key in ("confidence", "accuracy", "images")
        )
        colour, _, marker = mark[name]
        axes.plot(x, y, color=colour, linewidth=1, alpha=0.6, clip_on=False)
        areas = 8 + 110 * images / max(images.sum(), 1)
        axes.scatter(
            x, y, areas, color=colour, marker=marker, linewidths=0, clip_on=False, zorder=3
        )

"""A diagnosis as text and as a page."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from keras_vac.field.diagnosis import Comparison, Finding
from keras_vac.images.framing import thumbnail
from keras_vac.report.page import base64_svg, template
from keras_vac.report.palette import marks
from keras_vac.report.section import Plot
from keras_vac.report.wording import heading, listed, printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIDES = ("training", "field")
_WORST_IN_TEXT = 3
_WORST_ON_PAGE = 6
_BINS = 20


def diagnosis_text(diagnosis: Comparison) -> str:
    lines = []
    for measure, training, field in _spread_table(diagnosis):
        lines.append(f"{measure:<34}{training:<26}{field}")
    lines += ["", _headline(diagnosis)]

    count = len(diagnosis.pictures)
    for fault, share, worst in diagnosis.findings():
        lines.append(f"{heading(fault.name)}: at least {share:.0%} of the {count:,}. The worst:")
        for index in worst[:_WORST_IN_TEXT]:
            lines.append(f"  {printable(diagnosis.files[index].as_posix())}")
    return "\n".join(lines)


def diagnosis_page(diagnosis: Comparison, advice: str) -> str:
    findings = [(finding, _worst_pictures(diagnosis, finding)) for finding in diagnosis.findings()]
    plots = []
    for measure in diagnosis.field:
        draw = partial(_draw_histograms, diagnosis, measure)
        plots.append(Plot(measure, heading(measure), draw, legend=_SIDES))
    return template("diagnosis.html").render(
        headline=_headline(diagnosis),
        advice=advice,
        diagnosis=diagnosis,
        marks=marks(_SIDES),
        spreads=_spread_table(diagnosis),
        findings=findings,
        plots=plots,
        svg=base64_svg,
    )


def is_diagnosis_page(content: bytes) -> bool:
    return b'<p class="eyebrow">Diagnosis</p>' in content


def _headline(diagnosis: Comparison) -> str:
    faults = [finding.fault.name for finding in diagnosis.findings()]
    if faults:
        return f"The field pictures are {listed(faults)}."
    separation = diagnosis.separation()
    if separation.is_clear:
        return (
            "The field pictures differ in a way that no measure here names, such as their scene or "
            f"camera: {separation.accuracy:.0%} of them can be told from a training picture."
        )
    return (
        "These few measures find no difference, but a model may still fail on the field pictures."
    )


def _spread_table(diagnosis: Comparison) -> list[tuple[str, str, str]]:
    """A header, and a row for each measure."""
    rows = [("Median (10th to 90th percentile)", "Training", "Field")]
    for measure, field in diagnosis.field.items():
        training = diagnosis.training[measure]
        rows.append((heading(measure), _spread(training), _spread(field)))
    return rows


def _spread(values: np.ndarray) -> str:
    median, low, high = np.percentile(values, (50, 10, 90))
    return f"{median:.3g} ({low:.3g} to {high:.3g})"


def _worst_pictures(diagnosis: Comparison, finding: Finding) -> list[tuple[str, str]]:
    """The file and the thumbnail of each."""
    pictures = []
    for index in finding.worst[:_WORST_ON_PAGE]:
        file = diagnosis.files[index].as_posix()
        pictures.append((file, thumbnail(diagnosis.pictures.picture(index))))
    return pictures


def _draw_histograms(diagnosis: Comparison, measure: str, figure: "Figure") -> None:
    sides = {"training": diagnosis.training[measure], "field": diagnosis.field[measure]}
    low = min(np.percentile(values, 2) for values in sides.values())
    high = max(np.percentile(values, 98) for values in sides.values())
    axes = figure.add_subplot(ylabel="Pictures, %")
    for side, mark in marks(_SIDES).items():
        values = sides[side].clip(low, high)
        counts, edges = np.histogram(values, bins=_BINS, range=(low, high))
        axes.stairs(100 * counts / len(values), edges, fill=True, color=mark.colour, alpha=0.55)

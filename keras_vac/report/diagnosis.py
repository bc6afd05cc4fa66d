"""A diagnosis as text and as a page."""

import base64
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from keras_vac.images.framing import thumbnail
from keras_vac.report.page import template
from keras_vac.report.palette import marks
from keras_vac.report.section import Plot
from keras_vac.report.wording import heading, listed, printable
from keras_vac.results.diagnosis import Diagnosis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIDES, _NAMED, _PICTURED = ("training", "field"), 3, 6


def headline(diagnosis: Diagnosis) -> str:
    if names := [finding.fault.name for finding in diagnosis.findings()]:
        return f"The field pictures are {listed(names)}."
    return "The field pictures are like the training ones in every measure."


def _spreads(diagnosis: Diagnosis) -> Iterator[tuple[str, str, str]]:
    yield "Median (10th to 90th percentile)", "Training", "Field"
    for measure, field in diagnosis.field.items():
        sides = (
            np.percentile(values, (50, 10, 90)) for values in (diagnosis.training[measure], field)
        )
        training, own = ("{:.3g} ({:.3g} to {:.3g})".format(*side) for side in sides)
        yield heading(measure), training, own


def diagnosis_text(diagnosis: Diagnosis) -> str:
    lines = ["{:<34}{:<26}{}".format(*row) for row in _spreads(diagnosis)]
    lines += ["", headline(diagnosis)]
    for fault, share, worst in diagnosis.findings():
        lines.append(
            f"{heading(fault.name)}: at least {share:.0%} of the {len(diagnosis.pictures):,}. The worst:"
        )
        lines += [f"  {printable(diagnosis.files[number].as_posix())}" for number in worst[:_NAMED]]
    return "\n".join(lines)


def diagnosis_page(diagnosis: Diagnosis, advice: str) -> str:
    from keras_vac.report.canvas import page_svg  # Matplotlib takes a second to import.

    def shown(number: int) -> tuple[str, str]:
        return diagnosis.files[number].as_posix(), thumbnail(diagnosis.pictures.picture(number))

    return template("diagnosis.html").render(
        headline=headline(diagnosis),
        advice=advice,
        diagnosis=diagnosis,
        marks=marks(_SIDES),
        spreads=list(_spreads(diagnosis)),
        findings=[
            (one, [shown(number) for number in one.worst[:_PICTURED]])
            for one in diagnosis.findings()
        ],
        plots=[
            Plot(name, heading(name), partial(_histograms, diagnosis, name), _SIDES)
            for name in diagnosis.field
        ],
        svg=lambda plot: base64.b64encode(page_svg(plot)).decode("ascii"),
    )


def is_diagnosis_page(content: bytes) -> bool:
    return b'<p class="eyebrow">Diagnosis</p>' in content


def _histograms(diagnosis: Diagnosis, measure: str, figure: "Figure") -> None:
    sides, axes = (
        (diagnosis.training[measure], diagnosis.field[measure]),
        figure.add_subplot(ylabel="Pictures, %"),
    )
    ends = np.percentile(np.concatenate([np.percentile(side, (2, 98)) for side in sides]), (0, 100))
    for values, mark in zip(sides, marks(_SIDES).values(), strict=True):
        counts, edges = np.histogram(values.clip(*ends), 20, (ends[0], ends[1]))
        axes.stairs(100 * counts / len(values), edges, fill=True, color=mark.colour, alpha=0.55)

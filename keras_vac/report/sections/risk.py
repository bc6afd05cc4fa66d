"""Risk against coverage, and the share that a model which can abstain answers."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from keras_vac.report.palette import GUIDE_LINE, Mark, Marks, marks
from keras_vac.report.section import Cell, Columns, Panel, Plot, Row, Section, Table
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import bracketed, figure, overlap_mark
from keras_vac.results.schema import Answered, Model, Models, Risk, blocks_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEAD = (
    "The error if a model answers only where it is most confident. A dashed line is an export's "
    "--max_risk, and a mark shows what that export answers."
)
_NOTE = "An export's bound covers only pictures like its validation images."


class RiskSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        yield from _tables(models, "images", _on_test_images)
        yield from _tables(models, "field pictures", _in_the_field)

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        risks: dict[str, Risk] = blocks_of(models, "risk")
        plots = []
        for kind in ("clean", "corrupted"):
            with_curve = {name: risk for name, risk in risks.items() if kind in risk["curves"]}
            if with_curve:
                draw = partial(_draw_curves, with_curve, kind, marks(models))
                plots.append(Plot(f"risk_{kind}", f"On {kind} images", draw, legend=with_curve))
        yield Panel("risk", "Risk against coverage", _LEAD, plots, half=len(plots) == 1, late=True)

    def rows(self, model: Model) -> Iterator[Row]:
        field = {f"field {name}": answered for name, answered in _in_the_field(model).items()}
        conditions = _on_test_images(model) | field
        for condition, answered in conditions.items():
            yield Row("risk", "answered", answered["share"], condition=condition)
            yield Row("risk", "answered_error", answered["error"], answered["interval"], condition)


def _on_test_images(model: Model) -> dict[str, Answered]:
    return model.get("risk", {}).get("answered", {})


def _in_the_field(model: Model) -> dict[str, Answered]:
    folders = model.get("field", {})
    return {name: block["answered"] for name, block in folders.items() if "answered" in block}


def _tables(
    models: Models, noun: str, answered_by: Callable[[Model], dict[str, Answered]]
) -> Iterator[Table]:
    shares: Columns = {}
    errors: Columns = {}
    for name, model in models.items():
        for title, answered in answered_by(model).items():
            shares.setdefault(title, {})[name] = Cell(figure(answered["share"]))
            if answered["error"] is None:
                continue
            remark = ""
            if title.startswith("severity"):
                remark = overlap_mark(model, "corruptions")
            cell = Cell(figure(answered["error"]), bracketed(answered["interval"]), remark)
            errors.setdefault(title, {})[name] = cell
    yield Table(f"Share of {noun} answered, %", list(models), shares)
    yield Table(f"Error on the answered {noun}, % [95% interval]", list(models), errors, _NOTE)


def _draw_curves(risks: dict[str, Risk], kind: str, model_marks: Marks, figure: "Figure") -> None:
    axes = figure.add_subplot(xlabel="Images answered, %", ylabel="Error on them, %", xlim=(0, 100))
    for name, risk in risks.items():
        mark = model_marks[name]
        errors = risk["curves"][kind]
        count = min(len(risk["coverages"]), len(errors))  # A stored file may have them unequal.
        axes.plot(risk["coverages"][:count], errors[:count], color=mark.colour)
        max_risk = risk.get("max_risk")
        if max_risk:
            axes.axhline(max_risk, **GUIDE_LINE)
        _draw_operating_point(axes, _answered_on(risk, kind), mark)
    axes.set_ylim(bottom=0)


def _answered_on(risk: Risk, kind: str) -> list[Answered]:
    """On the clean images, or else at each severity."""
    conditions = risk.get("answered", {}).items()
    if kind == "clean":
        return [answered for name, answered in conditions if name == "clean"]
    return [answered for name, answered in conditions if name != "clean"]


def _draw_operating_point(axes: "Axes", conditions: list[Answered], mark: Mark) -> None:
    """Mark what an export answers, and its error on that, over all the `conditions`."""
    total_share = sum(answered["share"] for answered in conditions)
    if not total_share:
        return
    total_error = sum(answered["share"] * (answered["error"] or 0) for answered in conditions)
    coverage = total_share / len(conditions)
    error = total_error / total_share
    axes.plot(coverage, error, color=mark.colour, marker=mark.marker, markersize=7, clip_on=False)

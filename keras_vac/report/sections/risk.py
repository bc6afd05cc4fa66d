"""Risk against coverage, and the share that a model which can abstain answers."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from keras_vac.report.palette import GUIDE, Marks, marks
from keras_vac.report.section import Cell, Columns, Panel, Plot, Row, Section, Table, bracketed
from keras_vac.report.wording import Verdict, figure, overlap_mark
from keras_vac.results.schema import Answered, Models, Risk, blocks_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class RiskSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        yield from _tables(models, "images", _on_test_images)
        yield from _tables(models, "field pictures", _in_the_field)

    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        plots = []
        for kind in ("clean", "corrupted"):
            if blocks := {
                name: one
                for name, one in blocks_of(models, "risk").items()
                if kind in one["curves"]
            }:
                plots.append(
                    Plot(
                        f"risk_{kind}",
                        f"On {kind} images",
                        partial(_curve, blocks, kind, marks(models)),
                        blocks,
                    )
                )
        lead = (
            "The error if a model answers only where it is most confident. A dashed line is an export's --max_risk, "
            "and a mark shows what that export answers."
        )
        yield Panel("risk", "Risk against coverage", lead, plots, half=len(plots) == 1, late=True)

    def rows(self, model: Mapping[str, Any]) -> Iterator[Row]:
        field = {f"field {name}": one for name, one in _in_the_field(model).items()}
        for name, one in (_on_test_images(model) | field).items():
            yield Row("risk", "answered", one["share"], condition=name)
            yield Row("risk", "answered_error", one["error"], one["interval"], name)


def _on_test_images(model: Mapping[str, Any]) -> dict[str, Answered]:
    return model.get("risk", {}).get("answered", {})


def _in_the_field(model: Mapping[str, Any]) -> dict[str, Answered]:
    return {
        name: one["answered"] for name, one in model.get("field", {}).items() if "answered" in one
    }


def _tables(
    models: Models, noun: str, answered: Callable[[Mapping[str, Any]], dict[str, Answered]]
) -> Iterator[Table]:
    shares: Columns = {}
    errors: Columns = {}
    for name, model in models.items():
        for title, one in answered(model).items():
            shares.setdefault(title, {})[name] = Cell(figure(one["share"]))
            if one["error"] is not None:
                mark = overlap_mark(model, "corruptions") if title.startswith("severity") else ""
                errors.setdefault(title, {})[name] = Cell(
                    figure(one["error"]), bracketed(one["interval"]), mark
                )
    yield Table(f"Share of {noun} answered, %", list(models), shares)
    note = "An export's bound covers only pictures like its validation images."
    yield Table(f"Error on the answered {noun}, % [95% interval]", list(models), errors, note)


def _curve(blocks: Mapping[str, Risk], kind: str, mark: Marks, figure: "Figure") -> None:
    axes = figure.add_subplot(xlabel="Images answered, %", ylabel="Error on them, %", xlim=(0, 100))
    for name, block in blocks.items():
        colour, _, marker = mark[name]
        axes.plot(
            *zip(*zip(block["coverages"], block["curves"][kind], strict=False), strict=True),
            color=colour,
        )
        if max_risk := block.get("max_risk"):
            axes.axhline(max_risk, **GUIDE)
        points = [
            one
            for key, one in block.get("answered", {}).items()
            if (key == "clean") == (kind == "clean")
        ]
        if share := sum(one["share"] for one in points):
            error = sum(one["share"] * (one["error"] or 0) for one in points) / share
            axes.plot(
                share / len(points), error, color=colour, marker=marker, markersize=7, clip_on=False
            )
    axes.set_ylim(bottom=0)

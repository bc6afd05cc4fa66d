"""The sections, in the order in which they are shown, and what they give together."""

from keras_vac.report.section import Cell, Columns, Panel, Section, Table
from keras_vac.report.sections.attacks import AttackSection
from keras_vac.report.sections.changed_answers import ChangedAnswersSection
from keras_vac.report.sections.clean import CleanSection
from keras_vac.report.sections.conditions import ConditionSection, FieldSection
from keras_vac.report.sections.corruptions import CorruptionSection
from keras_vac.report.sections.curves import EcpeSection, SweepSection
from keras_vac.report.sections.mistakes import MistakeSection
from keras_vac.report.sections.risk import RiskSection
from keras_vac.report.sections.serving import ServingSection
from keras_vac.report.sections.training import TrainingSection
from keras_vac.report.sections.trends import TrendSection
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import bracketed, figure
from keras_vac.results.comparison import gap, measure_name
from keras_vac.results.schema import Models

SECTIONS: list[Section] = [
    CleanSection(),
    MistakeSection(),
    CorruptionSection(),
    ConditionSection(),
    FieldSection(),
    ChangedAnswersSection(),
    SweepSection(),
    RiskSection(),
    AttackSection(),
    EcpeSection(),
    TrendSection(),
    TrainingSection(),
    ServingSection(),
]


def summary_tables(models: Models, verdict: Verdict) -> list[Table]:
    columns: Columns = {}
    for section in SECTIONS:
        columns.update(section.columns(models))
    tables = [Table("Error, % [95% interval]", list(models), columns)]
    if verdict.ranked and len(verdict.scores) > 2:  # With two models, the verdict has said it all.
        tables.append(_gap_table(verdict))
    for section in SECTIONS:
        tables += [table for table in section.tables(models) if table]
    return tables


def _gap_table(verdict: Verdict) -> Table:
    best, *others = verdict.scores
    cells = {}
    for score in others:
        behind = gap(score, best)
        cells[score.model] = Cell(
            figure(behind.points, signed=True),
            bracketed(behind.interval, signed=True),
            remark="within noise" if behind.within_noise else "",
        )
    title = f"Gap to {best.model} in {measure_name(verdict.suite)}, points [paired 95% interval]"
    return Table(title, list(cells), {"Gap": cells})


def all_panels(models: Models, verdict: Verdict) -> list[Panel]:
    """The panels that have something to show, the late ones last."""
    panels = []
    for section in SECTIONS:
        for panel in section.panels(models, verdict):
            if panel.plots or panel.content:
                panels.append(panel)
    return sorted(panels, key=lambda panel: panel.late)


def all_tables(models: Models, verdict: Verdict) -> list[Table]:
    panel_tables = [panel.table for panel in all_panels(models, verdict) if panel.table]
    return summary_tables(models, verdict) + panel_tables


def all_lines(models: Models) -> list[str]:
    lines: list[str] = []
    for section in SECTIONS:
        lines += section.lines(models)
    return lines

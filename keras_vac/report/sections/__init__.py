"""The sections, in the order in which they are shown, and what they give together."""

from keras_vac.report.section import Cell, Panel, Section, Table, bracketed
from keras_vac.report.sections.clean import CleanSection
from keras_vac.report.sections.conditions import ConditionSection, FieldSection
from keras_vac.report.sections.corruptions import CorruptionSection
from keras_vac.report.sections.curves import AttackSection, EcpeSection, SweepSection
from keras_vac.report.sections.mistakes import MistakeSection
from keras_vac.report.sections.provenance import ServingSection, TrainingSection
from keras_vac.report.sections.risk import RiskSection
from keras_vac.report.sections.trends import TrendSection
from keras_vac.report.wording import Verdict, figure
from keras_vac.results.comparison import gap, measure_name
from keras_vac.results.schema import Models

SECTIONS: list[Section] = [
    *(
        CleanSection(),
        MistakeSection(),
        CorruptionSection(),
        ConditionSection(),
        FieldSection(),
        SweepSection(),
    ),
    *(
        RiskSection(),
        AttackSection(),
        EcpeSection(),
        TrendSection(),
        TrainingSection(),
        ServingSection(),
    ),
]


def summary_tables(models: Models, verdict: Verdict) -> list[Table]:
    columns = {
        title: cells for section in SECTIONS for title, cells in section.columns(models).items()
    }
    tables = [Table("Error, % [95% interval]", list(models), columns)]
    if verdict.ranked and len(verdict.scores) > 2:  # With two models, the verdict has said it all.
        best, *others = verdict.scores
        gaps = {score.model: gap(score, best) for score in others}
        cells = {
            name: Cell(
                figure(one.points, True),
                bracketed(one.interval, True),
                "within noise" * one.within_noise,
            )
            for name, one in gaps.items()
        }
        title = (
            f"Gap to {best.model} in {measure_name(verdict.suite)}, points [paired 95% interval]"
        )
        tables.append(Table(title, list(cells), {"Gap": cells}))
    return tables + [table for section in SECTIONS for table in section.tables(models) if table]


def all_panels(models: Models, verdict: Verdict) -> list[Panel]:
    panels = (panel for section in SECTIONS for panel in section.panels(models, verdict))
    return sorted(
        (panel for panel in panels if panel.plots or panel.content), key=lambda panel: panel.late
    )


def all_tables(models: Models, verdict: Verdict) -> list[Table]:
    return summary_tables(models, verdict) + [
        panel.table for panel in all_panels(models, verdict) if panel.table
    ]

"""How often each attack succeeds."""

from collections.abc import Iterator

from keras_vac.report.section import Cell, Columns, Row, Section, Table
from keras_vac.report.wording import bracketed, figure
from keras_vac.results.schema import ATTACKS, Attack, Model, Models

_NOTE = "Among the images that a model gets right when clean, the share that the attack flips."


class AttackSection(Section):
    def tables(self, models: Models) -> Iterator[Table]:
        columns: Columns = {}
        for name, model in models.items():
            for row in self.rows(model):
                if row.value is None:
                    continue
                title = f"{row.suite.upper()} {row.level:g}/255"
                cell = Cell(figure(row.value), bracketed(row.interval))
                columns.setdefault(title, {})[name] = cell
        yield Table("Attack success rate, % [95% interval]", list(models), columns, _NOTE)

    def rows(self, model: Model) -> Iterator[Row]:
        for suite in ATTACKS:
            if suite in model:
                yield from _attack_rows(suite, model[suite])


def _attack_rows(suite: str, attack: Attack) -> Iterator[Row]:
    points = zip(attack["epsilons"], attack["success_rates"], attack["intervals"], strict=True)
    for epsilon, rate, interval in points:
        yield Row(suite, "success_rate", rate, interval, level=epsilon, images=attack["images"])

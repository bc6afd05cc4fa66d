"""The summary tables, as figures that the text and the HTML views both lay out. A row is a model."""

from dataclasses import dataclass

from keras_vac.report.measures import gap, measure_name, ranking
from keras_vac.report.schema import ATTACKS, SWEEPS, Models, having
from keras_vac.report.trend import trends
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import figure, heading


@dataclass(frozen=True)
class Cell:
    figure: str
    interval: str = ""
    remark: str = ""
    lowest: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    models: list[str]
    columns: dict[str, dict[str, Cell]]  # By heading, then by model. A model that lacks the figure is left out.


def summary_tables(models: Models, verdict: Verdict) -> list[Table]:
    tables = _errors(models), _gaps(verdict), _sweeps(models), _attacks(models)
    return [table for table in tables if table]


def distance_table(models: Models) -> Table | None:
    columns = {
        "mCE" if suite == "corruptions" else heading(suite): {
            name: Cell(figure(trend.distance(name), signed=True), remark="*" if trend.extrapolates(name) else "")
            for name in trend.transformers
        }
        for suite, trend in trends(models).items()
    }
    note = "Above zero, a transformer keeps more accuracy than a CNN of the same clean accuracy."
    if any(cell.remark for column in columns.values() for cell in column.values()):
        note += " * Its clean accuracy is outside the CNNs' range, so the line is extrapolated."
    return _table("Distance from the CNNs' line, points of accuracy", note, list(models), columns)


def ecpe_table(models: Models) -> Table | None:
    columns: dict[float, dict[str, Cell]] = {}
    for name, ecpe in having(models, "ecpe").items():
        for factor, value in zip(ecpe["factors"], ecpe["values"], strict=True):
            columns.setdefault(factor, {})[name] = Cell(f"{value:,.0f}" if value >= 100 else f"{value:.3g}")
    by_heading = {f"{factor:g}": columns[factor] for factor in sorted(columns)}
    return _table("ECPE by contrast factor, mean for an image", "", list(models), by_heading)


def _errors(models: Models) -> Table | None:
    clean, corruptions = having(models, "clean"), having(models, "corruptions")

    def column(suite: str, errors: dict[str, tuple[float, list[float] | None]]) -> dict[str, Cell]:
        lowest = _lowest(models, suite, {name: error for name, (error, _) in errors.items()})
        return {
            name: Cell(figure(error), _bracketed(interval) if interval else "", lowest=name in lowest)
            for name, (error, interval) in errors.items()
        }

    columns = {"Clean error": column("clean", {name: (c["error"], c["interval"]) for name, c in clean.items()})}
    for title, error, interval in ("mCE", "mce", "interval"), ("Non-blur mCE", "non_blur_mce", "non_blur_interval"):
        columns[title] = column("corruptions", {name: (c[error], c[interval]) for name, c in corruptions.items()})
    normalised = {name: (c["alexnet_mce"], None) for name, c in corruptions.items() if "alexnet_mce" in c}
    columns["AlexNet-normalised mCE"] = column("corruptions", dict(normalised))
    for group in dict.fromkeys(group for block in corruptions.values() for group in block["groups"]):
        errors = {name: (c["groups"][group], None) for name, c in corruptions.items() if group in c["groups"]}
        columns[heading(group)] = column("corruptions", dict(errors))
    return _table("Error, % [95% interval]", "", list(models), columns)


def _gaps(verdict: Verdict) -> Table | None:
    if not verdict.ranked or len(verdict.scores) < 3:  # With two models, the verdict has said it all.
        return None
    best, *others = verdict.scores
    cells = {}
    for score in others:
        behind = gap(score, best)
        remark = "within noise" if behind.within_noise else ""
        cells[score.model] = Cell(figure(behind.points, True), _bracketed(behind.interval, True), remark)
    title = f"Gap to {best.model} in {measure_name(verdict.suite)}, points [paired 95% interval]"
    return _table(title, "", list(cells), {"Gap": cells})


def _sweeps(models: Models) -> Table | None:
    columns = {}
    for suite in SWEEPS:
        sweeps = having(models, suite)
        lowest = _lowest(models, suite, {name: sweep["mean_error"] for name, sweep in sweeps.items()})
        columns[heading(suite)] = {
            name: Cell(figure(s["mean_error"]), _bracketed(s["interval"]), figure(s["rise"], True), name in lowest)
            for name, s in sweeps.items()
        }
    title = "Mean error in each sweep, % [95% interval], and its rise over unchanged images"
    return _table(title, "", list(models), columns)


def _attacks(models: Models) -> Table | None:
    columns: dict[str, dict[str, Cell]] = {}
    for suite in ATTACKS:
        for name, attack in having(models, suite).items():
            for epsilon, rate, interval in zip(
                attack["epsilons"], attack["success_rates"], attack["intervals"], strict=True
            ):
                if rate is not None:
                    column = columns.setdefault(f"{suite.upper()} {epsilon:g}/255", {})
                    column[name] = Cell(figure(rate), _bracketed(interval))
    note = "Among the images that a model gets right when clean, the share that the attack flips."
    return _table("Attack success rate, % [95% interval]", note, list(models), columns)


def _lowest(models: Models, suite: str, errors: dict[str, float]) -> set[str]:
    """The models with the lowest error, among those that can be compared on `suite`."""
    rivals = [score.model for score in ranking(models, suite) if score.model in errors]
    return {name for name in rivals if len(rivals) > 1 and errors[name] == min(map(errors.__getitem__, rivals))}


def _bracketed(interval: list[float], signed: bool = False) -> str:
    return f"[{figure(interval[0], signed)}, {figure(interval[1], signed)}]"


def _table(title: str, note: str, names: list[str], columns: dict[str, dict[str, Cell]]) -> Table | None:
    """A table without its empty rows and columns, or None if that leaves nothing."""
    columns = {title: cells for title, cells in columns.items() if cells}
    names = [name for name in names if any(name in cells for cells in columns.values())]
    return Table(title, note, names, columns) if names else None

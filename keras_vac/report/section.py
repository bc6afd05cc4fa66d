"""`Section`: how one kind of block in the results is shown. Text, page and CSV all lay out what it gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from keras_vac.report.wording import Verdict, figure, overlap_mark
from keras_vac.results.comparison import ranking
from keras_vac.results.schema import Models

if TYPE_CHECKING:
    from matplotlib.figure import Figure  # It takes a second to import, and text does without it.


class Cell(NamedTuple):
    figure: str
    interval: str = ""
    remark: str = ""
    lowest: bool = False


# By heading, then by model. A model that lacks the figure is left out.
Columns = dict[str, dict[str, Cell]]


@dataclass
class Table:
    """A row is a model. Empty rows and columns are dropped, and a table with nothing left is false."""

    title: str
    models: Sequence[str]
    columns: Columns
    note: str = ""

    def __post_init__(self) -> None:
        self.columns = {title: cells for title, cells in self.columns.items() if cells}
        self.models = [
            name for name in self.models if any(name in cells for cells in self.columns.values())
        ]

    def __bool__(self) -> bool:
        return bool(self.models)


class Plot(NamedTuple):
    name: str  # Of its file. It never holds users' text.
    title: str
    draw: Callable[["Figure"], None]
    legend: Iterable[str] = ()  # The models whose marks it uses.
    size: tuple[float, float] = (6.4, 3.9)


class Panel(NamedTuple):
    """A part of the page. `templates/sections/<name>.html`, if there is one, lays out `content` and the plots."""

    name: str
    title: str
    lead: str
    plots: Sequence[Plot] = ()
    table: Table | None = None
    content: Any = None
    half: bool = False  # Narrow enough to stand beside another.
    late: bool = False  # A detail, which follows all the results.


class Row(NamedTuple):
    """Of the CSV. `images` is given where it is not all of them."""

    suite: str
    measure: str
    value: float | None
    interval: Sequence[float] | None = None
    condition: str | None = None
    level: float | str | None = None
    images: int | None = None


class Section:
    def columns(self, models: Models) -> Columns:
        """Its columns in the first table."""
        return {}

    def tables(self, models: Models) -> Iterable[Table]:
        """Its own tables in the summary."""
        return ()

    def panels(self, models: Models, verdict: Verdict) -> Iterable[Panel]:
        return ()

    def lines(self, models: Models) -> Iterable[str]:
        """What the text says in place of a panel."""
        return ()

    def rows(self, model: Mapping[str, Any]) -> Iterable[Row]:
        return ()


def bracketed(interval: Sequence[float] | None, signed: bool = False) -> str:
    return f"[{figure(interval[0], signed)}, {figure(interval[1], signed)}]" if interval else ""


def error_column(
    models: Models, suite: str, errors: Mapping[str, tuple[float, Sequence[float] | None]]
) -> dict[str, Cell]:
    """From each model's error and interval. The lowest is marked among those that can be compared on `suite`."""
    rivals = [score.model for score in ranking(models, suite) if score.model in errors]
    lowest = min(errors[name][0] for name in rivals) if len(rivals) > 1 else None
    return {
        name: Cell(
            figure(error),
            bracketed(interval),
            overlap_mark(models[name], suite),
            name in rivals and error == lowest,
        )
        for name, (error, interval) in errors.items()
    }

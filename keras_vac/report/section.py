"""`Section`: how one kind of block in the results is shown.

The text, the page and the CSV all lay out what it gives.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import bracketed, figure, overlap_mark
from keras_vac.results.comparison import Estimate, ranking
from keras_vac.results.schema import Model, Models, blocks_of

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
    """A row is a model. Empty rows and columns are dropped, and an empty table is false."""

    title: str
    models: Sequence[str]
    columns: Columns
    note: str = ""

    def __post_init__(self) -> None:
        self.columns = {title: cells for title, cells in self.columns.items() if cells}
        self.models = [name for name in self.models if self._has_a_cell(name)]

    def __bool__(self) -> bool:
        return bool(self.models)

    def _has_a_cell(self, model: str) -> bool:
        return any(model in cells for cells in self.columns.values())


class Plot(NamedTuple):
    name: str  # Of its file. It never holds users' text.
    title: str
    draw: Callable[["Figure"], None]
    legend: Iterable[str] = ()  # The models whose marks it uses.
    size: tuple[float, float] = (6.4, 3.9)


class Panel(NamedTuple):
    """A part of the page.

    `templates/sections/<name>.html`, if there is one, lays out `content` and the plots.
    """

    name: str
    title: str
    lead: str
    plots: Sequence[Plot] = ()
    table: Table | None = None
    content: object = None
    half: bool = False  # Narrow enough to stand beside another.
    late: bool = False  # A detail, which follows all the results.


class Row(NamedTuple):
    """A row of the CSV. `images` is given where it is not all of them."""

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
        """Its parts of the page. One with neither plots nor content is left out."""
        return ()

    def lines(self, models: Models) -> Iterable[str]:
        """What the text says in place of a panel."""
        return ()

    def rows(self, model: Model) -> Iterable[Row]:
        """Its rows of the CSV, for one model."""
        return ()


def error_column(models: Models, suite: str, errors: Mapping[str, Estimate]) -> dict[str, Cell]:
    """Each model's cell. The lowest is marked among those that can be compared on `suite`."""
    comparable = [score.model for score in ranking(models, suite) if score.model in errors]
    lowest = None
    if len(comparable) > 1:
        lowest = min(errors[name].value for name in comparable)

    cells = {}
    for name, error in errors.items():
        cells[name] = Cell(
            figure(error.value),
            bracketed(error.interval),
            remark=overlap_mark(models[name], suite),
            lowest=name in comparable and error.value == lowest,
        )
    return cells


def errors_of(models: Models, suite: str, key: str) -> dict[str, Estimate]:
    """The figure under `key` in each model's block for `suite`, with the block's interval."""
    blocks = blocks_of(models, suite)
    return {name: Estimate(block[key], block["interval"]) for name, block in blocks.items()}

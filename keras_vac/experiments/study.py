"""`Study`: a table, as the rows to train and the measures to report."""

from dataclasses import dataclass
from typing import NamedTuple

from keras_vac._utils.types import JsonObject
from keras_vac.training.choices import Choices

# One for each of a table's measures, as far as they were published.
Figures = tuple[float | None, ...]


class Measure(NamedTuple):
    """Where a figure lies in a model's results. `place` picks one from a list of them."""

    suite: str
    key: str
    place: int | None = None

    def value_in(self, model: JsonObject) -> float | None:
        value = model[self.suite][self.key]
        if self.place is None:
            return value
        return value[self.place]


MEASURES = {
    "Clean error": Measure("clean", "error"),
    "mCE": Measure("corruptions", "mce"),
    "Attack success": Measure("pgd", "success_rates", place=0),
    "Contrast error": Measure("contrast", "mean_error"),
    "Contrast rise": Measure("contrast", "rise"),
}


@dataclass(frozen=True)
class Row:
    """One way of training.

    Attributes:
        choices: The settings that make it this row. The user may not give others for them.
        published: The paper's figures, in the order of the table's measures.
        recipe: The one that the paper's row was trained with.
        replaceable: Those of `choices` that give way to the user's after all.
    """

    name: str
    choices: Choices
    published: Figures = ()
    recipe: str = "cifar10"
    replaceable: tuple[str, ...] = ()


@dataclass(frozen=True)
class Study:
    title: str
    measures: tuple[str, ...]
    rows: list[Row]

    @property
    def suites(self) -> list[str]:
        """Those that its measures come from, each once."""
        suites = [MEASURES[measure].suite for measure in self.measures]
        return list(dict.fromkeys(suites))

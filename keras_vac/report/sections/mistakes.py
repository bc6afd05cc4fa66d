"""Which classes a model confuses, and its most confident mistakes."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from keras_vac.report.heat_maps import HeatCell, error_shade
from keras_vac.report.section import Panel, Section
from keras_vac.report.verdict import Verdict
from keras_vac.report.wording import figure
from keras_vac.results.schema import Clean, Models, blocks_of

_MOST_CLASSES_IN_A_MATRIX = 12
_MOST_PAIRS = 15
_CONFUSIONS_LEAD = (
    "Clean images, by their true class and the model's answer. Darker is a larger share of the "
    "true class."
)
_MISTAKES_LEAD = (
    "On clean images. A confident mistake is often a wrong label. mistakes.csv lists them all."
)


class ConfusedPair(NamedTuple):
    label: str
    answer: str
    mistakes: int
    images: int  # All those that have the label.


class Confusions(NamedTuple):
    """`matrix` has a row for each true class. Where classes are many, `pairs` takes its place."""

    classes: list[str]
    matrix: dict[str, list[HeatCell]]
    pairs: list[ConfusedPair]


class MistakeSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        confusions = {}
        pictured = {}
        for name, clean in blocks_of(models, "clean").items():
            if not clean.get("mistakes"):
                continue
            confusions[name] = _confusions(clean)
            with_pictures = [mistake for mistake in clean["mistakes"] if "picture" in mistake]
            if with_pictures:
                pictured[name] = with_pictures
        yield Panel("confusions", "Confusions", _CONFUSIONS_LEAD, content=confusions, late=True)
        yield Panel(
            "mistakes", "Most confident mistakes", _MISTAKES_LEAD, content=pictured, late=True
        )


def _confusions(clean: Clean) -> Confusions:
    counts = Counter((mistake["label"], mistake["prediction"]) for mistake in clean["mistakes"])
    sizes: Counter[str] = Counter()
    for entry in clean["classes"]:
        sizes[entry["name"]] += entry["images"]
    answers = [answer for _, answer in counts]
    classes = list(dict.fromkeys([*sizes, *answers]))

    if len(classes) > _MOST_CLASSES_IN_A_MATRIX:
        pairs = []
        for (label, answer), count in counts.most_common(_MOST_PAIRS):
            pairs.append(ConfusedPair(label, answer, count, sizes[label]))
        return Confusions(classes=[], matrix={}, pairs=pairs)

    matrix = {}
    for label, size in sizes.items():
        if size:
            mistakes = {answer: counts[label, answer] for answer in classes}
            matrix[label] = _matrix_row(label, size, mistakes)
    return Confusions(classes, matrix, pairs=[])


def _matrix_row(label: str, size: int, mistakes: dict[str, int]) -> list[HeatCell]:
    """For the `size` images of one class, from the number of mistakes with each answer."""
    cells = []
    for answer, count in mistakes.items():
        if answer == label:
            count = size - sum(mistakes.values())
            shade = "correct"
        else:
            shade = error_shade(min(200 * count / size, 100))  # Half of a class is the darkest.
        cells.append(HeatCell(f"{count:,}", shade, f"{figure(100 * count / size)}%"))
    return cells

"""Which classes a model confuses, and its most confident mistakes."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from keras_vac.report.palette import Square, error_shade
from keras_vac.report.section import Panel, Section
from keras_vac.report.wording import Verdict, figure
from keras_vac.results.schema import Clean, Models, blocks_of

_MOST_CLASSES, _PAIRS = 12, 15


class Confusions(NamedTuple):
    """`matrix` has a row for each true class. Where classes are many, `pairs` stands in its place."""

    classes: list[str]
    matrix: dict[str, list[Square]]
    pairs: list[tuple[str, str, int, int]]  # The label, the answer, how often, and out of how many.


class MistakeSection(Section):
    def panels(self, models: Models, verdict: Verdict) -> Iterator[Panel]:
        blocks = {
            name: clean
            for name, clean in blocks_of(models, "clean").items()
            if clean.get("mistakes")
        }
        lead = "Clean images, by their true class and the model's answer. Darker is a larger share of the true class."
        yield Panel(
            "confusions",
            "Confusions",
            lead,
            content={n: _confusions(c) for n, c in blocks.items()},
            late=True,
        )
        lead = "On clean images. A confident mistake is often a wrong label. mistakes.csv lists them all."
        shown = {
            name: [one for one in clean["mistakes"] if "picture" in one]
            for name, clean in blocks.items()
        }
        yield Panel(
            "mistakes",
            "Most confident mistakes",
            lead,
            content={n: s for n, s in shown.items() if s},
            late=True,
        )


def _confusions(clean: Clean) -> Confusions:
    counts = Counter((one["label"], one["prediction"]) for one in clean["mistakes"])
    sizes = Counter[str]()
    for one in clean["classes"]:
        sizes[one["name"]] += one["images"]
    classes = list(dict.fromkeys([*sizes, *(answer for _, answer in counts)]))
    if len(classes) > _MOST_CLASSES:
        return Confusions(
            [], {}, [(*pair, count, sizes[pair[0]]) for pair, count in counts.most_common(_PAIRS)]
        )
    matrix = {}
    for label, size in (+sizes).items():
        row = {answer: counts[label, answer] for answer in classes}
        row[label] = size - sum(row.values())
        matrix[label] = [
            Square(
                f"{count:,}",
                "correct" if answer == label else error_shade(min(200 * count / size, 100)),
                f"{figure(100 * count / size)}%",
            )
            for answer, count in row.items()
        ]
    return Confusions(classes, matrix, [])

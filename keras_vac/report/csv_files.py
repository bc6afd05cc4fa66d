"""The results as CSV: `results.csv`, `mistakes.csv` and `changed.csv`."""

from collections.abc import Sequence

from keras_vac._utils.files import csv_text
from keras_vac.report.section import Row
from keras_vac.report.sections import SECTIONS
from keras_vac.results.schema import Mistake, Model, Results, blocks_of

_RESULT_COLUMNS = (
    "model",
    "suite",
    "measure",
    "condition",
    "level",
    "value",
    "low",
    "high",
    "images",
)
_MISTAKE_COLUMNS = ("model", "file", "index", "label", "prediction", "confidence")
_CHANGE_COLUMNS = ("model", "file", "before", "after")


def results_csv(results: Results) -> str:
    """Every figure of `results`, one to a row."""
    rows: list[Sequence[object]] = [_RESULT_COLUMNS]
    for name, model in results["models"].items():
        for section in SECTIONS:
            rows += [_result_row(name, model, row) for row in section.rows(model)]
    return csv_text(rows)


def is_results_csv(content: bytes) -> bool:
    return b"model,suite,measure," in content[:40]


def _result_row(name: str, model: Model, row: Row) -> Sequence[object]:
    ends = row.interval or (None, None)
    figures = [_six_digits(value) for value in (row.value, *ends)]
    images = model["images"]["count"] if row.images is None else row.images
    return name, row.suite, row.measure, row.condition, row.level, *figures, images


def _six_digits(value: float | None) -> float | None:
    if value is None:
        return None
    return float(f"{value:.6g}")


def mistakes_csv(results: Results) -> str | None:
    """Every mistake on a clean image, or None for older results, which have no such list."""
    models = results["models"]
    if not any("mistakes" in model["clean"] for model in models.values()):
        return None
    rows: list[Sequence[object]] = [_MISTAKE_COLUMNS]
    for name, model in models.items():
        rows += [_mistake_row(name, mistake) for mistake in model["clean"].get("mistakes", [])]
    return csv_text(rows)


def is_mistakes_csv(content: bytes) -> bool:
    header = ",".join(_MISTAKE_COLUMNS).encode()
    return header in content[:60]


def _mistake_row(name: str, mistake: Mistake) -> Sequence[object]:
    probability = round(mistake["confidence"] / 100, 4)
    return (
        name,
        mistake["file"],
        mistake["index"],
        mistake["label"],
        mistake["prediction"],
        probability,
    )


def changed_csv(results: Results) -> str | None:
    """Every field picture whose answer changed, or None for results that compared none."""
    blocks = blocks_of(results["models"], "changed_answers")
    if not blocks:
        return None
    rows: list[Sequence[object]] = [_CHANGE_COLUMNS]
    for name, block in blocks.items():
        rows += [(name, one["file"], one["before"], one["after"]) for one in block["changes"]]
    return csv_text(rows)


def is_changed_csv(content: bytes) -> bool:
    header = ",".join(_CHANGE_COLUMNS).encode()
    return header in content[:40]

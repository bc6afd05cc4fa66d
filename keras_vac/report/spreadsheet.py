"""The results as CSV in long form: one row for each cell and each summary."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from keras_vac.files import csv_text
from keras_vac.report.schema import ATTACKS, SEVERITIES, SWEEPS, Results


class _Row(NamedTuple):
    suite: str
    measure: str
    value: float | None
    interval: Sequence[float | None] = (None, None)
    condition: str | None = None
    level: float | None = None
    images: int | None = None  # Where it is not all of them.


def results_csv(results: Results) -> str:
    """Every figure of `results`, one to a row."""
    rows: list[Sequence[object]] = [
        ("model", "suite", "measure", "condition", "level", "value", "low", "high", "images")
    ]
    for name, model in results["models"].items():
        for row in _rows(model):
            figures = [None if value is None else float(f"{value:.6g}") for value in (row.value, *row.interval)]
            images = model["images"]["count"] if row.images is None else row.images
            rows.append((name, row.suite, row.measure, row.condition, row.level, *figures, images))
    return csv_text(rows)


def _rows(model: dict[str, Any]) -> Iterator[_Row]:
    clean = model["clean"]
    yield _Row("clean", "error", clean["error"], clean["interval"])
    yield _Row("clean", "ece", clean["calibration"]["ece"])
    for entry in clean["classes"]:
        yield _Row("clean", "class_error", entry["error"], condition=entry["name"], images=entry["images"])

    if corruptions := model.get("corruptions"):
        row = partial(_Row, "corruptions", images=corruptions.get("images"))
        yield row("mce", corruptions["mce"], corruptions["interval"])
        yield row("non_blur_mce", corruptions["non_blur_mce"], corruptions["non_blur_interval"])
        if "alexnet_mce" in corruptions:
            yield row("alexnet_mce", corruptions["alexnet_mce"])
        for group, error in corruptions["groups"].items():
            yield row("group_error", error, condition=group)
        for corruption, errors in corruptions["errors"].items():
            for severity, error, interval in zip(SEVERITIES, errors, corruptions["intervals"][corruption], strict=True):
                yield row("error", error, interval, corruption, severity)

    for suite in SWEEPS:
        if sweep := model.get(suite):
            yield _Row(suite, "mean_error", sweep["mean_error"], sweep["interval"])
            yield _Row(suite, "rise", sweep["rise"])
            for factor, error, interval in zip(sweep["factors"], sweep["errors"], sweep["intervals"], strict=True):
                yield _Row(suite, "error", error, interval, level=factor)

    for suite in ATTACKS:
        if attack := model.get(suite):
            for epsilon, rate, interval in zip(
                attack["epsilons"], attack["success_rates"], attack["intervals"], strict=True
            ):
                yield _Row(suite, "success_rate", rate, interval, level=epsilon, images=attack["images"])

    if ecpe := model.get("ecpe"):
        for factor, value, interval in zip(ecpe["factors"], ecpe["values"], ecpe["intervals"], strict=True):
            yield _Row("ecpe", "ecpe", value, interval, level=factor, images=ecpe["images"])
    if serving := model.get("serving"):
        yield _Row("serving", "disagreements", len(serving["disagreements"]), images=serving["files"])

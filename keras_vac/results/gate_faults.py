"""What fails a release without being a rise in a figure: a missing check, or a new interface."""

from collections.abc import Iterator

import numpy as np

from keras_vac.results.comparison import measure_name
from keras_vac.results.gate import (
    LEAST_IMAGES,
    answered_by,
    paired_scores,
    shared_suites,
    suites_of,
)
from keras_vac.results.schema import ATTACKS, Model

_NEAR_TIES = 0.02  # The share of files that rounding alone may serve with another answer.
_MOST_CHARACTERS = 200  # Of a list of classes in a message.


def suite_title(suite: str) -> str:
    if suite in ATTACKS:
        return suite
    return measure_name(suite)


def serving_faults(model: Model) -> Iterator[str]:
    if "serving" not in model:
        return
    files = model["serving"]["files"]
    disagreements = model["serving"]["disagreements"]
    refused = [file for file in disagreements if file["served"] is None]
    if refused:
        cause = refused[0]["cause"].rstrip(".")
        yield f"refuses {len(refused):,} of {files:,} files when served ({cause})"
    changed = len(disagreements) - len(refused)
    if changed > max(_NEAR_TIES * files, 1):
        yield f"gives another answer for {changed:,} of {files:,} files when served"


def faults_against(old: Model, new: Model) -> Iterator[str]:
    """Each completes a sentence that starts with the model's name."""
    for suite in suites_of(old):
        if suite not in suites_of(new):
            yield f"lacks the baseline's {suite_title(suite)}. Score that too, under the same name"
    yield from _too_few_images(old, new)
    if answered_by(old) and not answered_by(new):
        yield "cannot abstain, as the baseline can. Export it with --max_risk"
    yield from _changes_of_interface(old, new)


def _too_few_images(old: Model, new: Model) -> Iterator[str]:
    for suite in shared_suites(old, new):
        if suite != "clean" and not suite.startswith("field."):
            continue
        paired = paired_scores(old, new, suite)
        if paired.groups is None:
            count = len(paired.after)
            units = "images"
        else:
            count = len(np.unique(paired.groups))
            units = "groups"
        if count < LEAST_IMAGES:
            yield (
                f"has {count} {units} for its {measure_name(suite)}, too few to see a rise. "
                f"Give {LEAST_IMAGES}"
            )


def _changes_of_interface(old: Model, new: Model) -> Iterator[str]:
    """Scoring suits itself to each model, and the program that loads the file does not."""
    old_classes = _class_names(old)
    new_classes = _class_names(new)
    answers_by_name = new["kind"] == "saved_model"
    if _is_reordered(old_classes, new_classes) and not answers_by_name:
        order = ", ".join(new_classes)[:_MOST_CHARACTERS]
        yield f"has its outputs in another order than the baseline: {order}"
    if old["kind"] == new["kind"] and _pixel_scale(old) != _pixel_scale(new):
        yield "takes its pixels on another scale than the baseline"


def _class_names(model: Model) -> list[str]:
    return [entry["name"] for entry in model["clean"]["classes"]]


def _is_reordered(old_classes: list[str], new_classes: list[str]) -> bool:
    shared = set(old_classes) & set(new_classes)
    old_order = [name for name in old_classes if name in shared]
    new_order = [name for name in new_classes if name in shared]
    return old_order != new_order


def _pixel_scale(model: Model) -> tuple[list[float], str | None]:
    return model["input"]["value_range"], model["input"]["preprocess"]

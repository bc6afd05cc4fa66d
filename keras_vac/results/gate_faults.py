"""What fails a release without being a rise in a figure: a check that is missing, or an interface that has changed."""

from collections.abc import Iterator

import numpy as np

from keras_vac.results.comparison import measure_name
from keras_vac.results.gate import LEAST_IMAGES, Model, answered_by, paired_scores, suites_of
from keras_vac.results.schema import ATTACKS

_NEAR_TIES = 0.02  # The share of files that rounding alone may serve with another answer.


def suite_title(suite: str) -> str:
    return suite if suite in ATTACKS else measure_name(suite)


def serving_faults(model: Model) -> Iterator[str]:
    if "serving" not in model:
        return
    files, disagreements = model["serving"]["files"], model["serving"]["disagreements"]
    refused = [one for one in disagreements if one["served"] is None]
    if refused:
        yield f"refuses {len(refused):,} of {files:,} files when served ({refused[0]['cause'].rstrip('.')})"
    changed = len(disagreements) - len(refused)
    if changed > max(_NEAR_TIES * files, 1):
        yield f"gives another answer for {changed:,} of {files:,} files when served"


def faults_against(old: Model, new: Model) -> Iterator[str]:
    """Each completes a sentence that starts with the model's name."""
    for suite in suites_of(old):
        if suite not in suites_of(new):
            yield f"lacks the baseline's {suite_title(suite)}. Score that too, under the same name"
    yield from _too_few(old, new)
    if answered_by(old) and not answered_by(new):
        yield "cannot abstain, as the baseline can. Export it with --max_risk"
    yield from _changes_of_interface(old, new)


def _too_few(old: Model, new: Model) -> Iterator[str]:
    for suite in suites_of(new):
        if suite in suites_of(old) and (suite == "clean" or suite.startswith("field.")):
            _, after, groups = paired_scores(old, new, suite)
            count = len(after) if groups is None else len(np.unique(groups))
            if count < LEAST_IMAGES:
                units = "images" if groups is None else "groups"
                yield f"has {count} {units} for its {measure_name(suite)}, too few to see a rise. Give {LEAST_IMAGES}"


def _changes_of_interface(old: Model, new: Model) -> Iterator[str]:
    """Scoring suits itself to each model, and the program that loads the file does not."""
    before, after = ([one["name"] for one in model["clean"]["classes"]] for model in (old, new))
    shared = set(before) & set(after)
    is_reordered = [name for name in before if name in shared] != [
        name for name in after if name in shared
    ]
    if is_reordered and new["kind"] != "saved_model":  # That returns the class's name.
        yield f"has its outputs in another order than the baseline: {', '.join(after)[:200]}"
    if old["kind"] == new["kind"] and any(
        old["input"][key] != new["input"][key] for key in ("value_range", "preprocess")
    ):
        yield "takes its pixels on another scale than the baseline"

"""The tables of `scripts/check_field.py`."""

import json
from functools import cache
from statistics import fmean

import numpy as np

from figures import RESULTS, grid
from keras_vac._utils.types import JsonObject

_RESAMPLES = 5000
_NETWORKS = {"resnet": "A fine-tuned ResNet-18", "mobilenet": "A frozen MobileNetV3-Small"}
_ROWS = {
    "plain": "trained on, plainly",
    "norms": "batch norms re-estimated on the field",
    "harden": "`harden`",
    "field": "**`harden --field`**",
    "thirty": "↳ with 30 labels",
    "true": "↳ with all the true labels",
    "quarter": "↳ a quarter of the classes",
    "flowers": "↳ a third of it flowers",
}
_HEADER = ["Error, %", "Clean", "Field", "Each seed", "÷ the start's (95%)", "÷ `harden`'s (95%)"]


def field(place: str) -> str:
    rows = {}
    for network, title in _NETWORKS.items():
        start = _runs(place, network, "start")
        rows[f"**{title}**"] = _errors(start)[:2] + [""] * 3
        for row, name in _ROWS.items():
            runs = _runs(place, network, row)
            if runs:
                key = f"{name}<!-- {network} -->"  # Each network has rows of these names.
                rows[key] = [*_errors(runs), _ratio(runs, start), _to_harden(place, network, row)]
    ours = _runs(place, "ours", "ours")
    to_resnet = _ratio(ours, _runs(place, "resnet", "start"))
    rows["**`robust-finetune --field`**, ÷ the ResNet"] = [*_errors(ours), to_resnet, ""]
    table = grid(_HEADER, rows)
    for network in _NETWORKS:
        table = table.replace(f"<!-- {network} -->", "")
    return table


def field_headline() -> str:
    titles = {"start": "A fine-tuned ResNet-18", "harden": "↳ with `harden`"}
    titles["field"] = "↳ with **`harden --field`**, and no labels"
    rows = {}
    for row, title in titles.items():
        rows[title] = [_errors(_runs(place, "resnet", row))[1] for place in ("signs", "webcam")]
    return grid(["Error on real field pictures, %", "Dark road signs", "An office webcam"], rows)


@cache
def _results() -> JsonObject:
    return json.loads((RESULTS / "field.json").read_text("utf-8"))


def _runs(place: str, network: str, row: str) -> list[JsonObject]:
    prefix = f"{place}/{network}-{row}-"
    return [run for name, run in sorted(_results().items()) if name.startswith(prefix)]


def _counts(run: JsonObject, key: str) -> np.ndarray:
    """One for each object."""
    return np.array(run[key].split(), int)


def _errors(runs: list[JsonObject]) -> list[str]:
    """The mean clean and field errors, and the field error of each seed."""
    errors = [100 * _counts(run, "mistakes").sum() / _counts(run, "pictures").sum() for run in runs]
    clean = fmean(run["clean_error"] for run in runs)
    return [f"{clean:.1f}", f"{fmean(errors):.1f}", ", ".join(f"{error:.1f}" for error in errors)]


def _to_harden(place: str, network: str, row: str) -> str:
    if row in ("plain", "norms", "harden"):
        return ""
    return _ratio(_runs(place, network, row), _runs(place, network, "harden"))


def _ratio(runs: list[JsonObject], others: list[JsonObject]) -> str:
    """Of the means over the seeds, with a paired bootstrap over whole objects."""
    mistakes = np.mean([_counts(run, "mistakes") for run in runs], axis=0)
    other_mistakes = np.mean([_counts(run, "mistakes") for run in others], axis=0)
    draws = np.random.default_rng(0).integers(len(mistakes), size=(_RESAMPLES, len(mistakes)))
    ratios = mistakes[draws].sum(axis=1) / other_mistakes[draws].sum(axis=1)
    low, high = np.percentile(ratios, (2.5, 97.5))
    return f"{mistakes.sum() / other_mistakes.sum():.2f} ({low:.2f}–{high:.2f})"

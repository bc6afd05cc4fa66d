"""Tables of models that were scored on the same images."""

import json
from collections.abc import Iterable
from statistics import median
from typing import Any

from figures import RESULTS, grid
from keras_vac.report.wording import overlap_mark
from keras_vac.results.comparison import read_results

# A study is a folder of results/, or several runs read together.
JOINED = {
    "curriculum": ["runs/vanilla/seed0/evaluation", "runs/vac/seed0/evaluation"],
    "robust": ["runs/vanilla/seed0/evaluation", "runs/robust/seed0/evaluation"],
    "flowers": [
        *(
            f"flowers/{part}{seed}"
            for part in ("seed", "hard", "dinov", "dinov-plain")
            for seed in (0, 1)
        ),
    ],
    "finetuned-vit": [
        f"finetuned-vit/{run}"
        for run in ("none", "none-0.001", "pre", "pre-0.001", "dual", "dual-0.001")
    ],
}


def results_of(study: str) -> dict[str, Any]:
    return read_results([RESULTS / folder for folder in JOINED.get(study, [study])])


def _models(study: str, only: Iterable[str] = ()) -> dict[str, Any]:
    models = results_of(study)["models"]
    return {name: models[name] for name in only or models}


def _with_interval(value: float, interval: list[float]) -> str:
    return f"{value:.1f} ({interval[0]:.1f}–{interval[1]:.1f})"


def robustness(study: str, *only: str) -> str:
    rows = {}
    for name, model in _models(study, only).items():
        clean, corruptions = model["clean"], model["corruptions"]
        mark = overlap_mark(model, "corruptions")
        rows[f"`{name}`"] = [
            _with_interval(clean["error"], clean["interval"]),
            _with_interval(corruptions["mce"], corruptions["interval"]) + mark,
            _with_interval(corruptions["non_blur_mce"], corruptions["non_blur_interval"]) + mark,
        ]
    return grid(["Model", "Clean error, %", "mCE, %", "mCE without the blurs, %"], rows)


def shipped(*studies: str) -> str:
    """Each is one model in several files. A speed is that over its first's, in the same round."""
    rows = {}
    for study in studies:
        files = json.loads((RESULTS / study / "files.json").read_text())["files"]
        first_seconds = next(iter(files.values()))["seconds"]
        for name, model in _models(study).items():
            seconds = files[name]["seconds"]
            ratios = [first / own for first, own in zip(first_seconds, seconds, strict=True)]
            rows[f"`{name}`"] = [
                f"{model['clean']['error']:.1f}",
                f"{files[name]['bytes'] / 1e6:.1f}",
                f"{1e3 * median(seconds):.1f}",
                f"{median(ratios):.2f} ({min(ratios):.2f}–{max(ratios):.2f})",
            ]
    header = ["File", "Clean error, %", "MB", "One image, ms", "Speed ÷ float LiteRT's (range)"]
    return grid(header, rows)


def sweep(study: str, suite: str, *only: str) -> str:
    models = _models(study, only)
    rows = {
        f"`{name}`{overlap_mark(model, suite)}": [
            f"{value:.1f}" for value in (*model[suite]["errors"], model[suite]["rise"])
        ]
        for name, model in models.items()
    }
    factors = next(iter(models.values()))[suite]["factors"]
    return grid(
        [f"Error, %, at {suite}", *(f"×{factor:g}" for factor in factors), "Mean rise"], rows
    )

"""The studies on photographs of flowers. A model's name ends in its seed."""

import json
from statistics import fmean, geometric_mean
from typing import Any

from figures import RESULTS, grid, spread
from figures.robust import seeds_of
from figures.studies import results_of
from keras_vac.report.wording import overlap_mark

Model = dict[str, Any]
_HEADER = ["Error, %", "Seeds", "Clean", "mCE", "Unseen damage"]
_OWNERS_SUITES = ("clean", "mce", "unseen")


def _by_name(study: str) -> dict[str, list[Model]]:
    groups: dict[str, list[Model]] = {}
    for name, model in results_of(study)["models"].items():
        groups.setdefault(name.rstrip("0123456789"), []).append(model)
    return groups


def _errors(seeds: list[Model]) -> list[list[float]]:
    """Clean, mCE and unseen, each for every seed."""
    unseen = [seed["field"]["unseen"]["error"] for seed in seeds if "field" in seed]
    return [
        [seed["clean"]["error"] for seed in seeds],
        [seed["corruptions"]["mce"] for seed in seeds],
        unseen,
    ]


def _cells(seeds: list[Model]) -> list[str]:
    clean, mce, unseen = _errors(seeds)
    return [
        str(len(seeds)),
        spread(clean),
        spread(mce) + overlap_mark(seeds[0], "corruptions"),
        spread(unseen) if unseen else "-",
    ]


def flowers() -> str:
    return grid(
        _HEADER, {f"`{name}`": _cells(seeds) for name, seeds in _by_name("flowers").items()}
    )


def headline() -> str:
    flowers = _by_name("flowers")
    rows = {
        "Flowers: a fine-tuned ResNet-18": flowers["start"],
        "↳ trained on, plainly": flowers["plain"],
        "↳ or, for as long, with **`harden`**": flowers["hard"],
        "Flowers: a fine-tuned DINOv2": flowers["dinov-plain"],
        "↳ with **`--recipe=robust-finetune`**": flowers["dinov"],
        "CIFAR-10: a small CNN from scratch": seeds_of("vanilla"),
        "↳ with the blur curriculum": seeds_of("vac"),
        "↳ with **`--recipe=robust`**": seeds_of("robust"),
    }
    return grid(_HEADER, {name: _cells(seeds) for name, seeds in rows.items()})


def hardened(*pairs: str) -> str:
    """Each pair is such as hard/start."""
    flowers, rows = _by_name("flowers"), {}
    for first, second in (pair.split("/") for pair in pairs):
        shared = min(len(flowers[first]), len(flowers[second]))
        ours, theirs = (
            [fmean(values) for values in _errors(flowers[name][:shared])]
            for name in (first, second)
        )
        rows[f"`{first}` against `{second}`"] = [
            f"{ours[0] - theirs[0]:+.1f}",
            *(f"{ours[n] / theirs[n]:.2f}" for n in (1, 2)),
        ]
    return grid(
        [
            "Means over the seeds that both have",
            "Clean error, points",
            "Ratio of mCE",
            "Ratio of unseen error",
        ],
        rows,
    )


def in_the_dark() -> str:
    makers = [f"dark/{maker}" for maker in ("pillow", "gamma", "night")]
    rows = {
        f"`{name}`": [
            spread([seed["clean"]["error"] for seed in seeds]),
            *(
                spread([seed["field"][folder]["error"] for seed in seeds])
                for folder in (*makers, "dark")
            ),
        ]
        for name, seeds in _by_name("dark").items()
    }
    return grid(
        ["Error, %", "Clean", "Dimmed", "Steep gamma", "Very dim, and noisy", "Mean of the three"],
        rows,
    )


def rare_classes(*rare: str) -> str:
    def mean(seed: Model, is_rare: bool) -> float:
        return fmean(
            one["error"] for one in seed["clean"]["classes"] if (one["name"] in rare) == is_rare
        )

    rows = {
        f"`{name}`": [
            spread([seed["clean"]["balanced_error"] for seed in seeds]),
            *(spread([mean(seed, kind) for seed in seeds]) for kind in (True, False)),
        ]
        for name, seeds in _by_name("rare-classes").items()
    }
    return grid(["Error, %", "Balanced", "The two rare classes", "The other three"], rows)


def _owners_runs() -> list[dict[str, Any]]:
    return [
        json.loads(file.read_text("utf-8")) for file in sorted((RESULTS / "owners").glob("*.json"))
    ]


def owners() -> str:
    """One row for each run of scripts/check_harden.py, and their means."""
    runs, rows = _owners_runs(), {}
    for run in runs:
        before, after = run["before"], run["after"]
        errors = [
            f"{before[key]:.1f} → {after[key]:.1f}" if key in before else "-"
            for key in _OWNERS_SUITES
        ]
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(
            after["clean"] - before["clean"], *run["clean_change_interval"]
        )
        kept = run["outcome"]["kept"].removeprefix("a blend of ").removeprefix("the ").split()[0]
        rate = f"{run['outcome']['learning_rate']:.2g}"
        rows[f"{run['title']}, {run['side']} px, seed {run['seed']}"] = [
            errors[0],
            change,
            *errors[1:],
            rate,
            kept,
        ]
    mean_change = fmean(run["after"]["clean"] - run["before"]["clean"] for run in runs)
    ratios = [
        geometric_mean(
            run["after"][key] / run["before"][key] for run in runs if key in run["before"]
        )
        for key in _OWNERS_SUITES[1:]
    ]
    rows["**Mean change; geometric mean ratio**"] = [
        "",
        f"{mean_change:+.1f}",
        *(f"{one:.2f}" for one in ratios),
        "",
        "",
    ]
    return grid(
        ["Error, %", "Clean", "Change (95%)", "mCE†", "Unseen damage", "Rate", "Kept"], rows
    )

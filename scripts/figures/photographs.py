"""The studies on photographs of flowers. A model's name ends in its seed."""

from statistics import fmean

from figures import grid, spread
from figures.robust import seeds_of
from figures.studies import results_of
from keras_vac._utils.types import JsonObject
from keras_vac.report.wording import overlap_mark

Model = JsonObject
_HEADER = ["Error, %", "Seeds", "Clean", "mCE", "Unseen damage"]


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


def flowers(study: str = "flowers") -> str:
    return grid(_HEADER, {f"`{name}`": _cells(seeds) for name, seeds in _by_name(study).items()})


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

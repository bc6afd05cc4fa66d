"""The papers' tables and our own, with their published figures, and the runs that make one up."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vac._utils.errors import InputError, check_name
from keras_vac.curriculum.schedule import WITH_DEFICIT, WITH_REPLAY
from keras_vac.models.catalog import is_pretrained, is_transformer
from keras_vac.training.choices import check_choices
from keras_vac.training.recipes import RECIPES

# Where each figure lies in a model's results.
MEASURES: dict[str, tuple[str | int, ...]] = {
    "Clean error": ("clean", "error"),
    "mCE": ("corruptions", "mce"),
    "Attack success": ("pgd", "success_rates", 0),
    "Contrast error": ("contrast", "mean_error"),
    "Contrast rise": ("contrast", "rise"),
}
_ROBUSTNESS = ("Clean error", "mCE")
_WITH_ATTACK = (*_ROBUSTNESS, "Attack success")
_CONTRAST = ("Clean error", "Contrast error", "Contrast rise")
Figures = tuple[float | None, ...]
VANILLA, VAC = {"curriculum": "none"}, {"curriculum": "vac"}


@dataclass(frozen=True)
class Row:
    """`published` follows the table's measures. `recipe` is the one that the paper's row was trained with."""

    name: str
    choices: Mapping[str, Any]
    published: Figures = ()
    recipe: str = "cifar10"


@dataclass(frozen=True)
class Study:
    title: str
    measures: tuple[str, ...]
    rows: list[Row]

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(str(MEASURES[measure][0]) for measure in self.measures))


def _pair(
    name: str, choices: dict[str, Any], alone: Figures, with_vac: Figures, recipe: str = "cifar10"
) -> list[Row]:
    return [
        Row(name, {**choices, **VANILLA}, alone, recipe),
        Row(f"{name}+vac", {**choices, **VAC}, with_vac, recipe),
    ]


def _of_recipe(name: str, recipe: str, **changes: Any) -> Row:
    return Row(name, {"recipe": recipe, **VAC, **changes})


_BASELINES = [Row("vanilla", VANILLA, (5.43, 24.60, 54.31)), Row("vac", VAC, (6.63, 17.58, 50.37))]
_NETWORKS = [
    *_pair("all_conv", {"model": "all_conv"}, (6.13, 31.19), (6.77, 27.83)),
    *_pair("preact_resnet18", {"model": "preact_resnet18"}, (5.24, 25.03), (6.92, 18.78)),
    *_pair("resnet56", {"model": "resnet56"}, (6.55, 28.67), (10.37, 20.37)),
    *_pair("mobilenet_v2", {"model": "mobilenet_v2"}, (14.66, 33.03), (16.90, 29.60)),
    *_pair("convnext_tiny", {"model": "convnext_tiny"}, (7.07, 17.00), (7.66, 16.39)),
    *_pair("resnet18", {"model": "resnet18"}, (13.12, 53.66), (15.24, 49.23), "imagenet100"),
    *_pair("resnet50", {"model": "resnet50"}, (10.96, 51.86), (15.98, 49.03), "imagenet100"),
]
_RIVALS = [
    Row("fixres", {**VANILLA, "method": "fixres"}, (5.49, 27.21, 59.24)),
    Row("cbs", {**VANILLA, "method": "cbs"}, (5.79, 27.87, 46.23)),
    Row("superloss", {**VANILLA, "method": "superloss"}, (5.74, 27.07, 58.44)),
]
_AUGMENTATIONS = [
    *_pair("mixup", {"augment": ("mixup",)}, (4.40, 19.00, 68.01), (5.68, 18.66, 57.89)),
    *_pair("cutmix", {"augment": ("cutmix",)}, (4.14, 28.90, 73.55), (4.87, 21.99, 69.39)),
    *_pair(
        "adversarial", {"augment": ("adversarial",)}, (6.24, 16.29, 21.01), (9.01, 15.82, 21.36)
    ),
    *_pair(
        "randaugment", {"augment": ("randaugment",)}, (4.97, 18.77, 52.06), (6.08, 14.59, 49.04)
    ),
    *_pair(
        "autoaugment", {"augment": ("autoaugment",)}, (4.78, 18.21, 52.82), (6.07, 15.04, 45.79)
    ),
]
_ABLATIONS = [
    Row("linear", {"curriculum": "linear"}, (7.07, 17.99)),
    Row("inverse", {"curriculum": "inverse"}, (14.95, 35.98)),
    Row("continuous", {"curriculum": "continuous"}, (6.33, 20.28)),
    Row("steep", {"curriculum": "steep"}, (20.21, 23.52)),
    Row("constant-100", {"curriculum": "constant-100"}, (67.67, 68.16)),
    Row("constant-20", {"curriculum": "constant-20"}, (6.18, 18.02)),
    Row("unordered", {"curriculum": "unordered"}),  # Ours: it differs from vac in the order alone.
]
_BY_DEFICIT: dict[int, Figures] = {5: (None, 19), 10: (), 20: (), 30: (), 40: (9.02, 17.3)}
_DEFICITS = [
    Row(f"deficit-{n}", {**VAC, "deficit": n / 100}, figures) for n, figures in _BY_DEFICIT.items()
]
_BY_SIGMA: dict[int, Figures] = {4: (14.18,), 8: (15.24, 49.23), 16: (17.48,)}
_SIGMAS = [
    Row(f"sigma-{n}", {**VAC, "sigma_max": n}, figures, "imagenet100")
    for n, figures in _BY_SIGMA.items()
]
_VITS = [
    Row(f"vit-{norm}", {**VANILLA, "patch_norm": norm}, recipe="cars")
    for norm in ("none", "pre", "dual")
]
_SWAP = {"augment": ("detail_swap",)}
_INGREDIENTS = [
    _of_recipe("vanilla", "quick", **VANILLA),
    _of_recipe("vanilla-longer", "quick", **VANILLA, epochs=20),
    _of_recipe("vanilla-muon-nudge", "robust", **VANILLA, equalize=False, augment=()),
    _of_recipe("vac", "quick"),
    Row("robust", {"recipe": "robust"}),
    # The rest swap detail and follow the curriculum in `Damage`'s place, and each leaves one ingredient out.
    _of_recipe("detail-swap", "robust", **_SWAP),
    _of_recipe("no-equalizer", "robust", **_SWAP, equalize=False),
    _of_recipe("no-detail-swap", "robust", augment=()),
    _of_recipe("no-curriculum", "robust", **_SWAP, **VANILLA),
    _of_recipe("no-nudge", "robust", **_SWAP, crop="shift"),
    _of_recipe(
        "no-muon", "robust", **_SWAP, optimizer="nesterov", learning_rate=0.2, weight_decay=5e-4
    ),
]
TABLES = {
    "architectures": Study("Networks, without and with the curriculum", _ROBUSTNESS, _NETWORKS),
    "strategies": Study("The curriculum and its rivals", _WITH_ATTACK, _BASELINES + _RIVALS),
    "augmentations": Study(
        "Augmentations, alone and with the curriculum", _WITH_ATTACK, _AUGMENTATIONS
    ),
    "ablations": Study("Other curricula", _ROBUSTNESS, _BASELINES + _ABLATIONS),
    "deficit": Study("The deficit, in percent of the run", _ROBUSTNESS, _DEFICITS),
    "sigma": Study("The first blur", _ROBUSTNESS, _SIGMAS),
    "prelayernorm": Study(
        "PreLayerNorm under changed contrast", _CONTRAST, [*_VITS, Row("cnn", VANILLA, (), "cars")]
    ),
    "ingredients": Study(
        "The robust recipe, whole and with one ingredient left out", _ROBUSTNESS, _INGREDIENTS
    ),
}


# The curricula that take each option. A row with another leaves the option out.
_APPLIES_TO = {"deficit": WITH_DEFICIT, "cumulative_replay": WITH_REPLAY}
_NEEDS_A_CURRICULUM = ("sigma_max", "sigma_per_batch", *_APPLIES_TO)


@dataclass(frozen=True)
class Job:
    """One row at one seed. Tables that share a row, such as `vanilla`, share its folder."""

    row: Row
    choices: dict[str, Any]
    folder: Path

    @property
    def evaluation(self) -> Path:
        return self.folder / "evaluation"

    def commands(
        self, suites: Sequence[str], train_options: Mapping[str, Any], scoring: Mapping[str, Any]
    ) -> list[str]:
        train = _as_flags({**self.choices, **train_options, "output": self.folder})
        evaluate = _as_flags(
            {"data": self.choices["data"], "suites": suites, **scoring, "output": self.evaluation}
        )
        return [
            shlex.join(["keras-vac", "train", *train]),
            shlex.join(["keras-vac", "evaluate", str(self.folder), *evaluate]),
        ]


def plan(
    table: Study,
    choices: Mapping[str, Any],
    seeds: Sequence[int],
    only: Sequence[str],
    output: Path,
) -> list[Job]:
    """Seed by seed, so that a whole table exists as early as it can."""
    for name in only:
        check_name("row", name, [row.name for row in table.rows])
    rows = [row for row in table.rows if row.name in only] if only else _rows_for(table, choices)
    jobs = [
        Job(
            row,
            {**_choices_for(row, table, choices), "seed": seed},
            output / "runs" / row.name / f"seed{seed}",
        )
        for seed in seeds
        for row in rows
    ]
    for job in jobs:
        check_choices(job.choices)
    return jobs


def _rows_for(table: Study, choices: Mapping[str, Any]) -> list[Row]:
    """`architectures` spans two data sets. Naming one's recipe, or data alone, picks that one's rows."""
    recipe = choices.get("recipe") or (table.rows[0].recipe if "data" in choices else None)
    return [row for row in table.rows if row.recipe == recipe] or table.rows


def _choices_for(row: Row, table: Study, given: Mapping[str, Any]) -> dict[str, Any]:
    own = {
        name: value
        for name, value in row.choices.items()
        if name not in given or value is not _SWAP.get(name)
    }
    if clash := [name for name in given if name in own and given[name] != own[name]]:
        raise InputError(
            f"--{clash[0]} is what this table's rows set. Leave it out, or pick rows with --rows."
        )
    choices = {"recipe": row.recipe, **given, **own}
    check_name("recipe", choices["recipe"], RECIPES)
    if choices["recipe"] == "harden":
        raise InputError(
            "The recipe harden goes on from a trained model, and a table trains its own. Choose another."
        )
    choices.setdefault("data", RECIPES[choices["recipe"]].data)
    if choices["data"] is None:
        raise InputError(
            f"--data is missing, and the recipe {choices['recipe']} has none of its own. Give it."
        )
    for option in _NEEDS_A_CURRICULUM:
        curriculum = choices.get("curriculum", "vac")
        if curriculum == "none" or curriculum not in _APPLIES_TO.get(option, [curriculum]):
            choices.pop(option, None)
    if any("patch_norm" in other.choices for other in table.rows):
        _pick_family(choices, wants_vit="patch_norm" in row.choices)
    return choices


def _pick_family(choices: dict[str, Any], wants_vit: bool) -> None:
    """`prelayernorm` needs a ViT and a CNN, and a recipe has one of them. Take its counterpart for the other."""
    if not wants_vit:
        choices.pop("patch_size", None)
    if choices["recipe"] in ("quick", "quick-vit"):
        choices["recipe"] = "quick-vit" if wants_vit else "quick"
    own = RECIPES[choices["recipe"]].model
    model = choices.get("model", own)
    if is_transformer(model) == wants_vit:
        return
    if is_transformer(own) == wants_vit:
        del choices["model"]
    elif is_pretrained(model):
        choices["model"] = "google/vit-base-patch16-224" if wants_vit else "timm/resnet50.a1_in1k"
    else:
        choices["model"] = "vit_tiny" if wants_vit else "resnet18"
        if wants_vit and choices["recipe"] == "cifar10":
            choices.setdefault("patch_size", 4)


def _as_flags(values: Mapping[str, Any]) -> list[str]:
    def flag(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return f"--{name}" if value else f"--no{name}"
        return f"--{name}={','.join(map(str, value)) if isinstance(value, tuple | list) else value}"

    return [flag(name, value) for name, value in values.items() if value is not None]

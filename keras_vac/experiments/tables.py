"""The papers' tables and our own, with their published figures, and the runs that make one up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from keras_vac._utils.errors import check_name
from keras_vac.experiments.row_choices import choices_for
from keras_vac.experiments.study import Figures, Row, Study
from keras_vac.training.choices import Choices, choices_for_new_run

_ROBUSTNESS = ("Clean error", "mCE")
_WITH_ATTACK = (*_ROBUSTNESS, "Attack success")
_CONTRAST = ("Clean error", "Contrast error", "Contrast rise")
VANILLA = {"curriculum": "none"}
VAC = {"curriculum": "vac"}


def _pair(
    name: str, choices: Choices, alone: Figures, with_vac: Figures, recipe: str = "cifar10"
) -> list[Row]:
    """A row without the curriculum, and one with it."""
    return [
        Row(name, {**choices, **VANILLA}, alone, recipe),
        Row(f"{name}+vac", {**choices, **VAC}, with_vac, recipe),
    ]


def _deficit(percent: int, published: Figures = ()) -> Row:
    return Row(f"deficit-{percent}", {**VAC, "deficit": percent / 100}, published)


def _sigma(sigma_max: int, published: Figures) -> Row:
    return Row(f"sigma-{sigma_max}", {**VAC, "sigma_max": sigma_max}, published, "imagenet100")


def _vit(patch_norm: str) -> Row:
    return Row(f"vit-{patch_norm}", {**VANILLA, "patch_norm": patch_norm}, recipe="cars")


def _of_recipe(name: str, recipe: str, **changes: object) -> Row:
    """It has the curriculum, unless `changes` say otherwise."""
    return Row(name, {"recipe": recipe, **VAC, **changes})


def _with_detail_swap(name: str, **changes: object) -> Row:
    """The robust recipe with detail swap, in whose place the user may name other augmentations."""
    row = _of_recipe(name, "robust", augment=("detail_swap",), **changes)
    return replace(row, replaceable=("augment",))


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
_DEFICITS = [
    _deficit(5, (None, 19)),
    _deficit(10),
    _deficit(20),
    _deficit(30),
    _deficit(40, (9.02, 17.3)),
]
_SIGMAS = [_sigma(4, (14.18,)), _sigma(8, (15.24, 49.23)), _sigma(16, (17.48,))]
_PATCH_NORMS = [_vit("none"), _vit("pre"), _vit("dual"), Row("cnn", VANILLA, recipe="cars")]
_INGREDIENTS = [
    _of_recipe("vanilla", "quick", **VANILLA),
    _of_recipe("vanilla-longer", "quick", **VANILLA, epochs=20),
    _of_recipe("vanilla-muon-nudge", "robust", **VANILLA, equalize=False, augment=()),
    _of_recipe("vac", "quick"),
    Row("robust", {"recipe": "robust"}),
    # The rest swap detail and follow the curriculum in `Damage`'s place. After the first, each
    # leaves one ingredient out.
    _with_detail_swap("detail-swap"),
    _with_detail_swap("no-equalizer", equalize=False),
    _of_recipe("no-detail-swap", "robust", augment=()),
    _with_detail_swap("no-curriculum", **VANILLA),
    _with_detail_swap("no-nudge", crop="shift"),
    _with_detail_swap("no-muon", optimizer="nesterov", learning_rate=0.2, weight_decay=5e-4),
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
    "prelayernorm": Study("PreLayerNorm under changed contrast", _CONTRAST, _PATCH_NORMS),
    "ingredients": Study(
        "The robust recipe, whole and with one ingredient left out", _ROBUSTNESS, _INGREDIENTS
    ),
}


@dataclass(frozen=True)
class Job:
    """One row at one seed. Tables that share a row, such as `vanilla`, share its folder."""

    row: Row
    choices: Choices
    folder: Path

    @property
    def title(self) -> str:
        return f"{self.row.name}, seed {self.choices['seed']}"

    @property
    def evaluation(self) -> Path:
        return self.folder / "evaluation"


def plan(
    table: Study, choices: Choices, seeds: Sequence[int], only: Sequence[str], output: Path
) -> list[Job]:
    """The jobs, seed by seed, so that a whole table exists as early as it can.

    `choices` are the user's flags, and `only` names the rows to keep, if not all.
    """
    rows = _named_rows(table, only) if only else _rows_of_recipe(table, choices)
    jobs = []
    for seed in seeds:
        for row in rows:
            job_choices = {**choices_for(row, table, choices), "seed": seed}
            folder = output / "runs" / row.name / f"seed{seed}"
            jobs.append(Job(row, job_choices, folder))
    for job in jobs:
        choices_for_new_run(job.choices)
    return jobs


def _named_rows(table: Study, names: Sequence[str]) -> list[Row]:
    for name in names:
        check_name("row", name, [row.name for row in table.rows])
    return [row for row in table.rows if row.name in names]


def _rows_of_recipe(table: Study, choices: Choices) -> list[Row]:
    """`architectures` spans two data sets.

    Naming one's recipe picks that one's rows, and naming data alone picks the first's.
    """
    recipe = choices.get("recipe")
    if not recipe and "data" in choices:
        recipe = table.rows[0].recipe
    rows = [row for row in table.rows if row.recipe == recipe]
    return rows or table.rows

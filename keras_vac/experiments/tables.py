"""The papers' tables and our own: each row's settings, and the figures that were published for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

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
VANILLA, VAC = {"curriculum": "none"}, {"curriculum": "vac"}


@dataclass(frozen=True)
class Row:
    """`published` follows the table's measures. `recipe` is the one that the paper's row was trained with."""

    name: str
    choices: Mapping[str, Any]
    published: tuple[float | None, ...] = ()
    recipe: str = "cifar10"


@dataclass(frozen=True)
class Table:
    title: str
    measures: tuple[str, ...]
    rows: list[Row] = field(default_factory=list)

    @property
    def suites(self) -> list[str]:
        return list(dict.fromkeys(str(MEASURES[measure][0]) for measure in self.measures))


def _pair(
    name: str,
    choices: Mapping[str, Any],
    alone: tuple[float, ...],
    with_vac: tuple[float, ...],
    recipe: str = "cifar10",
) -> list[Row]:
    return [Row(name, {**choices, **VANILLA}, alone, recipe), Row(f"{name}+vac", {**choices, **VAC}, with_vac, recipe)]


def _network(name: str, vanilla: tuple[float, float], vac: tuple[float, float], recipe: str = "cifar10") -> list[Row]:
    return _pair(name, {"model": name}, vanilla, vac, recipe)


def _augmentation(name: str, alone: tuple[float, ...], with_vac: tuple[float, ...]) -> list[Row]:
    return _pair(name, {"augment": (name,)}, alone, with_vac)


def _ablation(name: str, *published: float) -> Row:
    return Row(name, {"curriculum": name}, published)


def _deficit(percent: int, *published: float | None) -> Row:
    return Row(f"deficit-{percent}", {**VAC, "deficit": percent / 100}, published)


def _sigma(sigma_max: int, *published: float) -> Row:
    return Row(f"sigma-{sigma_max}", {**VAC, "sigma_max": sigma_max}, published, "imagenet100")


def _of_recipe(name: str, recipe: str, **changes: Any) -> Row:
    return Row(name, {"recipe": recipe, **VAC, **changes})


_BASELINES = [Row("vanilla", VANILLA, (5.43, 24.60, 54.31)), Row("vac", VAC, (6.63, 17.58, 50.37))]

TABLES = {
    "architectures": Table(
        "Networks, without and with the curriculum",
        _ROBUSTNESS,
        [
            *_network("all_conv", (6.13, 31.19), (6.77, 27.83)),
            *_network("preact_resnet18", (5.24, 25.03), (6.92, 18.78)),
            *_network("resnet56", (6.55, 28.67), (10.37, 20.37)),
            *_network("mobilenet_v2", (14.66, 33.03), (16.90, 29.60)),
            *_network("convnext_tiny", (7.07, 17.00), (7.66, 16.39)),
            *_network("resnet18", (13.12, 53.66), (15.24, 49.23), "imagenet100"),
            *_network("resnet50", (10.96, 51.86), (15.98, 49.03), "imagenet100"),
        ],
    ),
    "strategies": Table(
        "The curriculum and its rivals",
        _WITH_ATTACK,
        [
            *_BASELINES,
            Row("fixres", {**VANILLA, "method": "fixres"}, (5.49, 27.21, 59.24)),
            Row("cbs", {**VANILLA, "method": "cbs"}, (5.79, 27.87, 46.23)),
            Row("superloss", {**VANILLA, "method": "superloss"}, (5.74, 27.07, 58.44)),
        ],
    ),
    "augmentations": Table(
        "Augmentations, alone and with the curriculum",
        _WITH_ATTACK,
        [
            *_augmentation("mixup", (4.40, 19.00, 68.01), (5.68, 18.66, 57.89)),
            *_augmentation("cutmix", (4.14, 28.90, 73.55), (4.87, 21.99, 69.39)),
            *_augmentation("adversarial", (6.24, 16.29, 21.01), (9.01, 15.82, 21.36)),
            *_augmentation("randaugment", (4.97, 18.77, 52.06), (6.08, 14.59, 49.04)),
            *_augmentation("autoaugment", (4.78, 18.21, 52.82), (6.07, 15.04, 45.79)),
        ],
    ),
    "ablations": Table(
        "Other curricula",
        _ROBUSTNESS,
        [
            *_BASELINES,
            _ablation("linear", 7.07, 17.99),
            _ablation("inverse", 14.95, 35.98),
            _ablation("continuous", 6.33, 20.28),
            _ablation("steep", 20.21, 23.52),
            _ablation("constant-100", 67.67, 68.16),
            _ablation("constant-20", 6.18, 18.02),
            _ablation("unordered"),  # Ours: it differs from vac in the order alone.
        ],
    ),
    "deficit": Table(
        "The deficit, in percent of the run",
        _ROBUSTNESS,
        [_deficit(5, None, 19), _deficit(10), _deficit(20), _deficit(30), _deficit(40, 9.02, 17.3)],
    ),
    "sigma": Table("The first blur", _ROBUSTNESS, [_sigma(4, 14.18), _sigma(8, 15.24, 49.23), _sigma(16, 17.48)]),
    "prelayernorm": Table(
        "PreLayerNorm under changed contrast",
        ("Clean error", "Contrast error", "Contrast rise"),
        [
            *(Row(f"vit-{norm}", {**VANILLA, "patch_norm": norm}, recipe="cars") for norm in ("none", "pre", "dual")),
            Row("cnn", VANILLA, recipe="cars"),
        ],
    ),
    "ingredients": Table(
        "The robust recipe, whole and with one ingredient left out",
        _ROBUSTNESS,
        [
            _of_recipe("vanilla", "quick", **VANILLA),
            _of_recipe("vanilla-longer", "quick", **VANILLA, epochs=20),
            _of_recipe("vac", "quick"),
            _of_recipe("robust", "robust"),
            _of_recipe("no-equalizer", "robust", equalize=False),
            _of_recipe("no-detail-swap", "robust", augment=()),
            _of_recipe("no-curriculum", "robust", **VANILLA),
            _of_recipe("no-nudge", "robust", crop="shift"),
            _of_recipe("no-muon", "robust", optimizer="nesterov", learning_rate=0.2, weight_decay=5e-4),
        ],
    ),
}

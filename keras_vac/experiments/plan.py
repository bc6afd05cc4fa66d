"""From a table and the user's flags to the runs that make it up."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vac.curriculum.ablations import WITH_DEFICIT, WITH_REPLAY
from keras_vac.errors import InputError, check_name
from keras_vac.experiments.tables import Row, Table
from keras_vac.training.recipes import RECIPES, check_choices, is_pretrained, is_transformer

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
        evaluate = _as_flags({"data": self.choices["data"], "suites": suites, **scoring, "output": self.evaluation})
        return [
            shlex.join(["keras-vac", "train", *train]),
            shlex.join(["keras-vac", "evaluate", str(self.folder), *evaluate]),
        ]


def plan(
    table: Table, choices: Mapping[str, Any], seeds: Sequence[int], only: Sequence[str], output: Path
) -> list[Job]:
    """Seed by seed, so that a whole table exists as early as it can."""
    for name in only:
        check_name("row", name, [row.name for row in table.rows])
    rows = [row for row in table.rows if row.name in only] if only else _rows_for(table, choices)
    jobs = [
        Job(row, {**_choices_for(row, table, choices), "seed": seed}, output / "runs" / row.name / f"seed{seed}")
        for seed in seeds
        for row in rows
    ]
    for job in jobs:
        check_choices(job.choices)
    return jobs


def _rows_for(table: Table, choices: Mapping[str, Any]) -> list[Row]:
    """`architectures` spans two data sets. Naming one's recipe, or data alone, picks that one's rows."""
    recipe = choices.get("recipe") or (table.rows[0].recipe if "data" in choices else None)
    return [row for row in table.rows if row.recipe == recipe] or table.rows


def _choices_for(row: Row, table: Table, given: Mapping[str, Any]) -> dict[str, Any]:
    if clash := [name for name in given if name in row.choices and given[name] != row.choices[name]]:
        raise InputError(f"--{clash[0]} is what this table's rows set. Leave it out, or pick rows with --rows.")
    choices = {"recipe": row.recipe, **given, **row.choices}
    check_name("recipe", choices["recipe"], RECIPES)
    choices.setdefault("data", RECIPES[choices["recipe"]].get("data"))
    if choices["data"] is None:
        raise InputError(f"--data is missing, and the recipe {choices['recipe']} has none of its own. Give it.")
    for option in _NEEDS_A_CURRICULUM:
        if choices["curriculum"] == "none" or choices["curriculum"] not in _APPLIES_TO.get(
            option, [choices["curriculum"]]
        ):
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
    own = RECIPES[choices["recipe"]]["model"]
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

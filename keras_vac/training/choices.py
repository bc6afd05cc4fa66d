"""Checking the settings that a user gave, as flags or in Python, before the data are read."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

from keras_vac import models
from keras_vac._utils.errors import InputError, check_name
from keras_vac.curriculum.schedule import Schedule
from keras_vac.models.catalog import is_pretrained
from keras_vac.records.settings import FIELDS, kind_of, takes_a_list
from keras_vac.training.damaging import check_steering
from keras_vac.training.methods import METHODS
from keras_vac.training.recipes import RECIPES

# Some of the fields of `Settings`, by name.
Choices = Mapping[str, Any]

_CURRICULUM_OPTIONS = ("sigma_max", "deficit", "cumulative_replay", "sigma_per_batch")
_RECIPES_FOR_THE_FIELD = ("harden", "robust-finetune", "robust")
_ACCEPTED_TYPES = {int: Integral, float: Real, bool: bool, str: str}
_TYPE_IN_WORDS = {
    int: "a whole number",
    float: "a number",
    bool: "True or False",
    str: "a name or a path",
}


def choices_for_new_run(given: Choices) -> dict[str, Any]:
    """All the checks for a new run of one of our networks. Returns `checked_choices`."""
    choices = checked_choices(given)
    check_network_name(choices)
    check_combination(with_named_recipe(choices))
    return choices


def checked_choices(given: Choices) -> dict[str, Any]:
    """Those that are set, each checked on its own, in the form that `Settings` holds."""
    choices: dict[str, object] = {}
    for name, value in given.items():
        check_name("setting", name, FIELDS)
        if value is None:
            continue
        if FIELDS[name].metadata["holds_paths"]:
            choices[name] = _checked_paths(name, value)
        elif takes_a_list(name):
            choices[name] = _checked_list(name, value)
        else:
            choices[name] = _checked_value(name, value)
    if "recipe" in choices:
        check_name("recipe", choices["recipe"], RECIPES)
    return choices


def with_named_recipe(choices: Choices) -> Choices:
    """All that is known of the settings before the data are read."""
    if "recipe" not in choices:
        return choices
    return {**RECIPES[choices["recipe"]].values(), **choices}


def check_network_name(choices: Choices) -> None:
    if "model" in choices and not is_pretrained(choices["model"]):
        check_name("model", choices["model"], models.names())


def check_combination(values: Choices) -> None:
    """`values` are the user's and the recipe's."""
    _check_curriculum(values)
    check_steering(values)
    _check_field_and_teacher(values)
    METHODS[values.get("method", "none")].check(values)


def check_layers_are_kept(choices: Choices) -> None:
    """Refuse the flags that would rebuild a user's model."""
    flags = [name for name in choices if choices[name] and FIELDS[name].metadata["changes_layers"]]
    if METHODS[choices.get("method", "none")].changes_layers:
        flags.append("method")
    if flags:
        raise InputError(
            f"--{flags[0]} would change your model's layers, which are kept. Leave it out."
        )


def _check_field_and_teacher(values: Choices) -> None:
    if values.get("field"):
        flag = "--field"
    elif values.get("teacher", "none") != "none":
        flag = "--teacher"
    else:
        return
    if values.get("recipe", "harden") not in _RECIPES_FOR_THE_FIELD:
        raise InputError(f"{flag} is for harden, and for train with --recipe=robust-finetune.")
    for name in ("curriculum", "method"):
        if values.get(name, "none") != "none":
            raise InputError(f"{flag} does not go with --{name}. Leave one of them out.")
    for name in ("mixup", "cutmix"):  # Only some pictures have a teacher's targets to mix.
        if name in values.get("augment", ()):
            raise InputError(f"{flag} does not go with --augment={name}. Leave one of them out.")


def _check_curriculum(values: Choices) -> None:
    curriculum = values.get("curriculum", "vac")
    if curriculum != "none":
        cumulative = values.get("cumulative_replay", False)
        # Making a schedule checks that it takes these options.
        Schedule.named(curriculum, epochs=1, deficit=values.get("deficit"), cumulative=cumulative)
        return
    for name in _CURRICULUM_OPTIONS:
        if values.get(name):
            raise InputError(
                f"--{name} does nothing without a curriculum. "
                "Add --curriculum=vac, or leave it out."
            )


def _checked_list(name: str, value: object) -> tuple[object, ...]:
    items = [item for item in _items_of(value) if item not in ("none", "")]
    if kind_of(name) is float:
        return tuple(_checked_value(name, _as_number(item)) for item in items)
    names = tuple(_checked_value(name, item) for item in items)
    if len(set(names)) < len(names):
        raise InputError(f"--{name} names one of {', '.join(names)} twice. Name each once.")
    return names


def _checked_paths(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return (_checked_value(name, value),)
    return tuple(_checked_value(name, path) for path in value)


def _items_of(value: object) -> Iterable[object]:
    if isinstance(value, str):
        return value.split(",")
    if isinstance(value, Iterable):
        return value
    return [value]


def _as_number(item: object) -> object:
    """A list flag gives text."""
    if isinstance(item, str):
        with suppress(ValueError):
            return float(item)
    return item


def _checked_value(name: str, value: object) -> Any:
    kind = kind_of(name)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    is_bool_for_a_number = isinstance(value, bool) and kind is not bool
    if is_bool_for_a_number or not isinstance(value, _ACCEPTED_TYPES[kind]):
        raise InputError(f"{name} takes {_TYPE_IN_WORDS[kind]}, not {value!r:.60}.")
    converted = kind(value)
    check = FIELDS[name].metadata["check"]
    if check:
        check(name, converted)
    return converted

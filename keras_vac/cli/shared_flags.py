"""Flags that several commands take."""

from collections.abc import Callable, Iterable

from absl import flags

from keras_vac._utils.types import JsonObject
from keras_vac.records.settings import FIELDS, kind_of, takes_a_list
from keras_vac.training.choices import checked_choices
from keras_vac.training.recipes import RECIPES

_DEFINE_BY_KIND: dict[type, Callable[..., object]] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_bool,
}


def define_settings(values: flags.FlagValues, settings: Iterable[str]) -> None:
    """A flag for each of these fields of `Settings`, with no default."""
    for name in settings:
        explanation = FIELDS[name].metadata["help"].replace("{recipes}", ", ".join(RECIPES))
        if FIELDS[name].metadata["holds_paths"]:
            flags.DEFINE_multi_string(name, None, explanation, flag_values=values)
        elif takes_a_list(name):
            flags.DEFINE_list(name, None, explanation, flag_values=values)
        else:
            define = _DEFINE_BY_KIND[kind_of(name)]
            define(name, None, explanation, flag_values=values)


def define_data_flags(
    values: flags.FlagValues, settings: Iterable[str] = ("data", "columns", "limit")
) -> None:
    define_settings(values, settings)
    flags.DEFINE_string("data_dir", None, "Where TFDS keeps its data sets.", values)
    define_skip_flag(values)


def define_setting_flags(values: flags.FlagValues) -> None:
    """Every setting of a run, and the flags for reading its data."""
    define_data_flags(values, FIELDS)


def chosen_settings(values: flags.FlagValues) -> JsonObject:
    """Only those that the user gave, so that the recipe decides the rest."""
    return checked_choices({name: getattr(values, name) for name in FIELDS})


def define_skip_flag(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "skip_bad_files", False, "Leave out unreadable image files instead of stopping.", values
    )


def define_corruptions_from_flag(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "corruptions_from",
        None,
        "Score a CIFAR-10-C folder, an ImageNet-C tree or cifar10_corrupted instead of generating "
        "images.",
        values,
    )

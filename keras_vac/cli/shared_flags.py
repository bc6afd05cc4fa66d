"""Flags that several commands take."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, cast

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import read_class_names
from keras_vac.formats.classifier import UNNAMED_RANGE, UNNAMED_RESIZE, Classifier
from keras_vac.formats.folders import DESCRIPTION, EDGE_SUFFIXES, describes_itself, newest_version
from keras_vac.records.run_folder import RunFolder
from keras_vac.records.settings import FIELDS, kind_of, takes_a_list
from keras_vac.training.choices import checked_choices
from keras_vac.training.recipes import RECIPES


def define_settings(values: flags.FlagValues, settings: Iterable[str]) -> None:
    by_kind = {
        str: flags.DEFINE_string,
        int: flags.DEFINE_integer,
        float: flags.DEFINE_float,
        bool: flags.DEFINE_bool,
    }
    for name in settings:
        explanation = FIELDS[name].metadata["help"].replace("{recipes}", ", ".join(RECIPES))
        cast(Any, flags.DEFINE_list if takes_a_list(name) else by_kind[kind_of(name)])(
            name, None, explanation, flag_values=values
        )


def define_data_flags(
    values: flags.FlagValues, settings: Iterable[str] = ("data", "columns", "limit")
) -> None:
    define_settings(values, settings)
    flags.DEFINE_string("data_dir", None, "Where TFDS keeps its data sets.", values)
    define_skip_flag(values)


def define_setting_flags(values: flags.FlagValues) -> None:
    define_data_flags(values, FIELDS)


def chosen_settings(values: flags.FlagValues) -> dict[str, Any]:
    """Only those that the user gave, so that the recipe decides the rest."""
    return checked_choices({name: getattr(values, name) for name in FIELDS})


def define_skip_flag(values: flags.FlagValues) -> None:
    flags.DEFINE_bool(
        "skip_bad_files", False, "Leave out unreadable image files instead of stopping.", values
    )


def define_corruptions_from_flag(values: flags.FlagValues) -> None:
    explanation = "Score a CIFAR-10-C folder, an ImageNet-C tree or cifar10_corrupted instead of generating images."
    flags.DEFINE_string("corruptions_from", None, explanation, values)


def define_classifier_flags(values: flags.FlagValues) -> None:
    """What `Classifier` says about a model that was made elsewhere."""
    flags.DEFINE_list(
        "value_range",
        None,
        "The model's values for black and white: 0,1 say. Default: found.",
        values,
    )
    flags.DEFINE_string(
        "preprocess",
        None,
        "Whose keras.applications preprocess_input it needs: resnet50, say.",
        values,
    )
    flags.DEFINE_string("resize", "crop", "For pictures of another size: crop or squash.", values)
    flags.DEFINE_float(
        "crop_fraction", None, "How much of the short side a crop keeps.", flag_values=values
    )
    if "image_size" not in values:
        flags.DEFINE_integer(
            "image_size", None, "The input's side, if the model states none.", flag_values=values
        )
    flags.DEFINE_string(
        "class_names", None, "In output order: a,b,c or a text file with one a line.", values
    )


def describes_a_model(values: flags.FlagValues) -> bool:
    return any(
        values[name].present
        for name in ("value_range", "preprocess", "resize", "crop_fraction", "class_names")
    )


def classifiers(values: flags.FlagValues, paths: list[str]) -> list[Classifier]:
    """Our own models describe themselves, so in mixed company the flags are for the others."""
    if not paths:
        raise InputError("No model is named. Give a run folder, a SavedModel or a model file.")
    description = {
        "value_range": _value_range(values.value_range),
        "preprocess": _preprocess(values.preprocess),
        "resize": values.resize if values["resize"].present else UNNAMED_RESIZE,
        "class_names": _class_names(values.class_names),
        "image_size": values.image_size,
        "crop_fraction": values.crop_fraction,
    }
    foreign = [path for path in paths if not _is_ours(Path(path).expanduser())] or paths
    return [
        Classifier(path, **description) if path in foreign else Classifier(path) for path in paths
    ]


def _is_ours(path: Path) -> bool:
    if path.suffix.lower() in EDGE_SUFFIXES and path.is_file():
        return describes_itself(path.read_bytes())
    export = newest_version(path)
    return RunFolder.around(path) is not None or (
        export is not None and (export / DESCRIPTION).exists()
    )


def _value_range(ends: list[str] | None) -> tuple[float, float]:
    if not ends:
        return UNNAMED_RANGE
    try:
        black, white = map(float, ends)
    except ValueError:
        raise InputError(
            f"--value_range takes two numbers, such as 0,1 or -1,1, not {','.join(ends)}."
        ) from None
    return black, white


def _preprocess(name: str | None) -> Callable[[Any], Any] | None:
    if name is None:
        return None
    from keras_vac.formats.keras_model import preprocess_of  # It loads Keras.

    return preprocess_of(name)


def _class_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return (
        [name.strip() for name in text.split(",")]
        if "," in text
        else read_class_names(Path(text).expanduser())
    )

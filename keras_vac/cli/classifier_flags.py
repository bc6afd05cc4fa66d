"""The flags that say how to feed a model that was made elsewhere, as `Classifier` does."""

from collections.abc import Callable
from pathlib import Path

from absl import flags

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import read_class_names
from keras_vac._utils.types import Tensor
from keras_vac.formats.classifier import UNNAMED_RANGE, UNNAMED_RESIZE, Classifier
from keras_vac.formats.folders import DESCRIPTION, EDGE_SUFFIXES, describes_itself, newest_version
from keras_vac.records.run_folder import RunFolder


def define_classifier_flags(values: flags.FlagValues) -> None:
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
    flags.DEFINE_string(
        "resize", "crop", "Or squash, bilinear or nearest. With labels, the best is found.", values
    )
    flags.DEFINE_float(
        "crop_fraction", None, "How much of the short side a crop keeps.", flag_values=values
    )
    if "image_size" not in values:  # A command that trains has it as a setting.
        flags.DEFINE_integer(
            "image_size", None, "The input's side, if the model states none.", flag_values=values
        )
    flags.DEFINE_string(
        "class_names", None, "In output order: a,b,c or a text file with one a line.", values
    )


def describes_a_model(values: flags.FlagValues) -> bool:
    """Whether the user gave a flag that only a model of their own can take."""
    names = ("value_range", "preprocess", "resize", "crop_fraction", "class_names")
    return any(values[name].present for name in names)


def classifiers(values: flags.FlagValues, paths: list[str]) -> list[Classifier]:
    """One for each path.

    Our own models describe themselves, so if there are others too, the flags are for those alone.
    """
    if not paths:
        raise InputError("No model is named. Give a run folder, a SavedModel or a model file.")
    foreign = [path for path in paths if not _is_ours(Path(path).expanduser())]
    described = foreign or paths
    models = []
    for path in paths:
        if path in described:
            models.append(_described(path, values))
        else:
            models.append(Classifier(path))
    return models


def _described(path: str, values: flags.FlagValues) -> Classifier:
    return Classifier(
        path,
        value_range=_value_range(values.value_range),
        preprocess=_preprocess(values.preprocess),
        resize=values.resize if values["resize"].present else UNNAMED_RESIZE,
        class_names=_class_names(values.class_names),
        image_size=values.image_size,
        crop_fraction=values.crop_fraction,
    )


def _is_ours(path: Path) -> bool:
    if path.suffix.lower() in EDGE_SUFFIXES and path.is_file():
        return describes_itself(path.read_bytes())
    if RunFolder.around(path) is not None:
        return True
    export = newest_version(path)
    return export is not None and (export / DESCRIPTION).exists()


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


def _preprocess(name: str | None) -> Callable[[Tensor], Tensor] | None:
    if name is None:
        return None
    from keras_vac.formats.keras_model import preprocess_of  # It loads Keras.

    return preprocess_of(name)


def _class_names(text: str | None) -> list[str] | None:
    if text is None:
        return None
    if "," in text:
        return [name.strip() for name in text.split(",")]
    return read_class_names(Path(text).expanduser())

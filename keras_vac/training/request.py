"""What the user asked of a run, checked as far as it can be without Keras or the data."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keras_vac._utils.files import PathLike
from keras_vac.corruptions.generate import Corruption, find_corruptions
from keras_vac.data.sources import in_memory
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import KERAS_SUFFIXES, RunFolder
from keras_vac.training.recipes import check_choices

OPTIONS = ("overwrite", "data_dir", "skip_bad_files", "tensorboard")


@dataclass(frozen=True)
class Request:
    """The options are those of `train`, and change no result.

    Attributes:
        choices: The settings that the user gave, which have passed `check_choices`.
        own_model: A trained model to start from.
        pictures: Data that came as arrays or a dataset. Other data are named by `choices`.
        corruptions: Those that `against` names.
        spares_validation: Whether a folder or a list gives up some pictures to validate on, unless told otherwise.
        must_improve: Whether the result has to beat `own_model`.
    """

    choices: Mapping[str, Any]
    output: Path
    overwrite: bool = False
    data_dir: str | None = None
    skip_bad_files: bool = False
    tensorboard: bool = False
    own_model: Classifier | None = None
    pictures: Split | None = None
    corruptions: Sequence[Corruption] = ()
    spares_validation: bool = False
    must_improve: bool = False


def request_for(data: Any, output: PathLike, arguments: Mapping[str, Any], must_improve: bool = False) -> Request:
    """From the arguments of `train` or `harden`."""
    options = {name: value for name, value in arguments.items() if name in OPTIONS}
    given = {name: value for name, value in arguments.items() if name not in OPTIONS}

    own_model = _own_model(given.get("model"))
    if own_model:
        given["model"] = "a model in memory" if callable(own_model.model) else own_model.model
    corruptions = _corruptions(given.get("against") or ())
    given["against"] = [corruption.name for corruption in corruptions] or None
    is_named = data is None or isinstance(data, str | os.PathLike)
    given["data"] = data if is_named else "pictures in memory"

    choices = check_choices(given, is_own=own_model is not None)
    return Request(
        choices,
        Path(output).expanduser(),
        own_model=own_model,
        pictures=None if is_named else in_memory(data),
        corruptions=corruptions,
        spares_validation=True,
        must_improve=must_improve or choices.get("recipe") == "harden",
        **options,
    )


def _own_model(model: Any) -> Classifier | None:
    if isinstance(model, Classifier):
        return model
    if callable(model):
        return Classifier(model)
    if not isinstance(model, str | os.PathLike):
        return None
    path = Path(model).expanduser()
    if path.suffix in KERAS_SUFFIXES or RunFolder.around(path):
        return Classifier(model)
    return None


def _corruptions(against: Any) -> Sequence[Corruption]:
    if isinstance(against, Corruption):
        against = [against]
    elif isinstance(against, str):
        against = against.split(",")
    return find_corruptions([one for one in against if one != "none"])

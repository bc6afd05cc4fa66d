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
from keras_vac.field.pictures import check_sources
from keras_vac.formats.classifier import Classifier
from keras_vac.formats.folders import KERAS_SUFFIXES
from keras_vac.records.run_folder import RunFolder
from keras_vac.training.choices import (
    Choices,
    check_combination,
    check_network_name,
    checked_choices,
    with_named_recipe,
)

# The arguments of `train` that are no settings, since they change no result.
OPTIONS = ("overwrite", "data_dir", "skip_bad_files", "tensorboard")


@dataclass(frozen=True)
class Request:
    """The arguments of `train` or `harden`.

    Attributes:
        choices: The settings that the user gave, already checked.
        own_model: A trained model to start from.
        pictures: Data that came as arrays or a dataset. Other data are named by `choices`.
        corruptions: Those that `against` names.
        spares_validation: Whether a folder or a list gives up some pictures to validate on,
            unless the choices say otherwise.
        must_improve: Whether the result has to beat `own_model`.
    """

    choices: Choices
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


def request_for(
    data: object, output: PathLike, arguments: Mapping[str, Any], must_improve: bool = False
) -> Request:
    """`arguments` are the options and the settings together."""
    options = {name: value for name, value in arguments.items() if name in OPTIONS}
    given = {name: value for name, value in arguments.items() if name not in OPTIONS}
    folder = Path(output).expanduser()

    own_model = _own_model(given.get("model"))
    if own_model:
        given["model"] = _name_of(own_model)
    corruptions = _corruptions(given.get("against") or ())
    given["against"] = [corruption.name for corruption in corruptions] or None
    is_in_memory = data is not None and not isinstance(data, str | os.PathLike)
    given["data"] = "pictures in memory" if is_in_memory else data

    choices = checked_choices(given)
    check_command(choices, folder, options.get("overwrite", False), names_a_network=not own_model)
    return Request(
        choices,
        folder,
        own_model=own_model,
        pictures=in_memory(data) if is_in_memory else None,
        corruptions=corruptions,
        spares_validation=True,
        must_improve=must_improve or choices.get("recipe") == "harden",
        **options,
    )


def check_command(
    choices: Choices, folder: Path, overwrite: bool, names_a_network: bool = True
) -> None:
    """Refuse choices that are each valid, and make no run together."""
    check_sources(choices.get("field", ()))
    if names_a_network:
        check_network_name(choices)
    if not _resumes_a_run(choices, folder, overwrite):
        check_combination(with_named_recipe(choices))


def _resumes_a_run(choices: Choices, folder: Path, overwrite: bool) -> bool:
    """Its own command resumes a run, even one that today's recipes would refuse to begin."""
    run = RunFolder.around(folder)
    if run is None:
        return False
    return any(one.config().was_made_by(choices) for one in run.unfinished_runs(overwrite))


def _own_model(model: object) -> Classifier | None:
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


def _name_of(classifier: Classifier) -> object:
    if callable(classifier.model):
        return "a model in memory"
    return classifier.model


def _corruptions(against: str | Corruption | Sequence[str | Corruption]) -> Sequence[Corruption]:
    if isinstance(against, Corruption):
        against = [against]
    elif isinstance(against, str):
        against = against.split(",")
    return find_corruptions([one for one in against if one != "none"])

"""Labelled folders of real bad pictures."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac.data.folder import class_folders, holds_data_sets
from keras_vac.data.list_files import is_spreadsheet
from keras_vac.data.sources import SPLITS, pooled, read_source
from keras_vac.data.split import Split
from keras_vac.evaluation.provenance import pack_groups
from keras_vac.evaluation.scoring import score
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.abstention import answered_when_clean
from keras_vac.evaluation.suites.base import Suite
from keras_vac.evaluation.suites.clean import error_of
from keras_vac.evaluation.trial import Trial, Trials
from keras_vac.results.schema import FieldError
from keras_vac.results.statistics import pack_counts


class _FieldSets(Suite):
    """Sets of labelled pictures, which `check` finds."""

    key = "field"

    def __init__(self, name: str) -> None:
        self._name = name
        self._trials_by_set: dict[str, Trials] = {}

    def _add(self, set_name: str, images: Split, trials: Trials) -> None:
        self._trials_by_set[set_name] = {
            model: _on_images(trial, images) for model, trial in trials.items()
        }

    def other_predictions(self, trial: Trial) -> float:
        return sum(len(trials[trial.name].images) for trials in self._trials_by_set.values())

    def blocks(self, trials: Trials) -> dict[str, dict[str, FieldError]]:
        for set_name, field_trials in self._trials_by_set.items():
            score(field_trials, label=f"Scoring {set_name}:")
        return {model: self._block_of(model) for model in trials}

    def _block_of(self, model: str) -> dict[str, FieldError]:
        errors = {name: _field_error(trials[model]) for name, trials in self._trials_by_set.items()}
        is_one_set = self._name in errors
        if is_one_set:
            return errors
        for error in errors.values():
            error["group"] = self._name
        return {**errors, self._name: _mean_of(errors.values())}


class HeldOutField(_FieldSets):
    """The field pictures that a run kept from its training."""

    def __init__(self, name: str, images: Split) -> None:
        super().__init__(name)
        self._images = images

    def check(self, trials: Trials) -> None:
        self._add(self._name, self._images, trials)


class FieldSuite(_FieldSets):
    """One folder of classes, or a folder of such folders, which also gives their mean."""

    def __init__(self, name: str, folder: PathLike, selection: Selection) -> None:
        super().__init__(name)
        self._folder = Path(folder).expanduser()
        self._selection = replace(selection, split="test", classes=None)
        can_be_read = self._folder.is_dir() or is_spreadsheet(self._folder)
        if not name or not can_be_read:
            raise InputError(
                f"There is no folder {folder} for the field {name!r}. "
                "Give NAME=FOLDER, with a subfolder a class, or NAME=FILE.csv."
            )

    def check(self, trials: Trials) -> None:
        models = [trial.opened for trial in trials.values()]
        for set_name, source in self._sets(trials).items():
            self._add(set_name, self._selection.images(self._read(source), models), trials)

    def _sets(self, trials: Trials) -> Mapping[str, Path]:
        """Where each set of pictures lies, by its name in the results."""
        class_names: set[str] = set()
        for trial in trials.values():
            class_names.update(trial.classes.names)
        if self._folder.is_dir() and holds_data_sets(self._folder, class_names):
            folders = class_folders(self._folder)
            return {f"{self._name}/{name}": folder for name, folder in folders.items()}
        return {self._name: self._folder}

    def _read(self, source: Path) -> Split:
        """All of its pictures, whatever its own splits."""
        columns = self._selection.columns
        if isinstance(columns, str):
            columns = columns.split(",")
        without_split_column = [*columns, "split="]
        return pooled(read_source(str(source.absolute()), SPLITS, columns=without_split_column))


def _on_images(trial: Trial, images: Split) -> Trial:
    # A model with unnamed outputs has the main data's classes, of which this set may lack some.
    class_names = trial.classes.names if trial.images.class_names else None
    return Trial(trial.name, trial.predictor, images, trial.seed, class_names)


def _field_error(trial: Trial) -> FieldError:
    error: FieldError = {
        **error_of(trial),
        "per_image": pack_counts(trial.wrong()),
        "fingerprint": trial.fingerprint,
    }
    if trial.images.left_out:
        error["left_out"] = trial.images.left_out
    if trial.groups is not None:
        error["groups"] = pack_groups(trial.groups)
    if trial.predictor.can_abstain:
        error["answered"] = answered_when_clean(trial)
    return error


def _mean_of(errors: Collection[FieldError]) -> FieldError:
    """The sets may show the same scenes.

    The mean of their intervals holds however they depend on each other.
    """
    figures = [[error["error"], *error["interval"]] for error in errors]
    mean, low, high = np.mean(figures, axis=0).tolist()
    images = sum(error["images"] for error in errors)
    return {"error": mean, "interval": [low, high], "images": images}

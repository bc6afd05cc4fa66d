"""Labelled folders of real bad pictures."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac.data.folder import class_folders, holds_data_sets
from keras_vac.data.sources import SPLITS, pooled, read_source
from keras_vac.data.spreadsheet import is_spreadsheet
from keras_vac.evaluation.scoring import Trial, provenance_of, score
from keras_vac.evaluation.selection import Selection
from keras_vac.evaluation.suites.abstention import answered_of
from keras_vac.evaluation.suites.always import error_of
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.results.schema import FieldError
from keras_vac.results.statistics import pack_counts


class FieldSuite(Suite):
    """One folder of classes, or a folder of such folders, which also gives their mean."""

    key = "field"

    def __init__(self, name: str, folder: PathLike, selection: Selection) -> None:
        self._name, self._folder = name, Path(folder).expanduser()
        self._selection = replace(selection, split="test", classes=None)
        if not name or not (self._folder.is_dir() or is_spreadsheet(self._folder)):
            raise InputError(
                f"There is no folder {folder} for the field {name!r}. "
                "Give NAME=FOLDER, with a subfolder a class, or NAME=FILE.csv."
            )

    def check(self, trials: Trials) -> None:
        known = {name for trial in trials.values() for name in trial.classes.names}
        is_several = self._folder.is_dir() and holds_data_sets(self._folder, known)
        parts = class_folders(self._folder) if is_several else {"": self._folder}
        self._rows: dict[str, dict[str, Trial]] = {}
        given = self._selection.columns
        columns = given.split(",") if isinstance(given, str) else given
        for part, folder in parts.items():
            split = pooled(
                read_source(str(folder.absolute()), SPLITS, columns=[*columns, "split="])
            )
            images = self._selection.images(split, [trial.opened for trial in trials.values()])
            # A model with unnamed outputs has the data's classes, of which this folder may lack some.
            row = self._rows[f"{self._name}/{part}" if part else self._name] = {}
            for model, trial in trials.items():
                names = trial.classes.names if trial.images.class_names else None
                row[model] = Trial(model, trial.predictor, images, trial.seed, names)

    def other_predictions(self, trial: Trial) -> float:
        return sum(len(row[trial.name].images) for row in self._rows.values())

    def blocks(self, trials: Trials) -> dict[str, dict[str, FieldError]]:
        blocks: dict[str, dict[str, FieldError]] = {model: {} for model in trials}
        for row, own in self._rows.items():
            score(own, lambda size: (), f"Scoring {row}:")
            for model, trial in own.items():
                blocks[model][row] = {
                    **error_of(trial),
                    "per_image": pack_counts(trial.wrong()),
                    "fingerprint": trial.fingerprint,
                    **{
                        key: value
                        for key, value in provenance_of(trial.images).items()
                        if key != "ids"
                    },  # type: ignore[typeddict-item]
                }
                if trial.predictor.can_abstain:
                    blocks[model][row]["answered"] = answered_of(
                        trial.abstains[None], trial.wrong()[None], trial.groups
                    )
                if row != self._name:
                    blocks[model][row]["group"] = self._name
        for block in blocks.values() if self._name not in self._rows else ():
            rows = list(block.values())
            # The folders may show the same scenes. The mean of their intervals holds however they depend on each other.
            error, *interval = np.mean(
                [[row["error"], *row["interval"]] for row in rows], axis=0
            ).tolist()
            block[self._name] = {
                "error": error,
                "interval": interval,
                "images": sum(row["images"] for row in rows),
            }
        return blocks

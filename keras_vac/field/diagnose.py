"""`diagnose`: the command's Python form."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.files import PathLike, check_replaceable, write_text
from keras_vac.data.list_files import is_spreadsheet
from keras_vac.data.sources import (
    in_memory,
    is_unlabelled,
    read_source,
    unlabelled,
    without_bad_files,
)
from keras_vac.data.split import Split
from keras_vac.field import DIAGNOSED_PICTURES
from keras_vac.field.diagnosis import Comparison, compare
from keras_vac.field.diagnosis_page import diagnosis_page, diagnosis_text, is_diagnosis_page

PAGE = "diagnosis.html"


class Diagnosis:
    """Prints as the command does.

    Attributes:
        faults: Those that it can name, such as "dark".
        against: The corruptions that are nearest to them.
        differs: Whether the field pictures can be told from the training ones, by a fault or
            otherwise. If not, a model may still fail on them.
        advice: The `harden` command to run.
    """

    def __init__(self, comparison: Comparison, advice: str) -> None:
        self._comparison = comparison
        self.faults = [finding.fault.name for finding in comparison.findings()]
        self.against = comparison.against()
        self.differs = bool(self.faults) or comparison.separation().is_clear
        self.advice = advice

    def save(self, folder: PathLike) -> None:
        """Write `diagnosis.html`, with the spreads and the worst pictures, into `folder`."""
        page = Path(folder).expanduser() / PAGE
        check_replaceable(page, is_diagnosis_page)
        write_text(page, diagnosis_page(self._comparison, self.advice))

    def __repr__(self) -> str:
        return f"{diagnosis_text(self._comparison)}\n\n{self.advice}"


def diagnose(
    field: PathLike | Sequence[PathLike],
    data: object,
    *,
    limit: int = DIAGNOSED_PICTURES,
    image_size: int | None = None,
    columns: Sequence[str] = (),
    data_dir: str | None = None,
    skip_bad_files: bool = False,
) -> Diagnosis:
    """Say how field pictures differ from the training ones. It needs no labels and no model.

    Args:
        field: One or more folders, CSV lists or image files.
        data: The training pictures, as for `train`, or a folder with no labels.
        limit: Measure a seeded sample of this many pictures on each side.
        image_size: The model's side. By default the training pictures', up to 224.
        columns: A CSV file's headings, if they are unusual.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
    """
    check_whole("limit", limit)
    if image_size is not None:
        check_whole("image_size", image_size)
    if isinstance(field, str | os.PathLike):
        field = [field]
    paths = [Path(path).expanduser() for path in field]
    sides = {
        "field": unlabelled(paths, columns).limited(limit, seed=0),
        "training": _training_pictures(data, data_dir, columns).limited(limit, seed=0),
    }
    for name, sample in sides.items():
        sides |= without_bad_files({name: sample}, skip_bad_files)
    comparison = compare(sides["field"], sides["training"], image_size)
    return Diagnosis(comparison, _advice(paths, data, columns, comparison.against()))


def _training_pictures(data: object, data_dir: str | None, columns: Sequence[str]) -> Split:
    if not isinstance(data, str | os.PathLike):
        return in_memory(data)
    path = Path(data).expanduser()
    if is_unlabelled(path):
        return unlabelled([path])
    splits = read_source(os.fspath(data), ["train"], data_dir, columns=columns)
    if not splits:
        raise InputError(
            f"{data} has no training images. Give the data that the model learnt from."
        )
    return next(iter(splits.values()))  # It is "train", or "all" for data with no splits.


def _advice(field: list[Path], data: object, columns: Sequence[str], against: list[str]) -> str:
    """`--against` adds the named faults to the run's report."""
    data_name = os.fspath(data) if isinstance(data, str | os.PathLike) else "DATA"
    command = ["keras-vac", "harden", "MODEL", f"--data={data_name}"]
    if columns:
        command.append(f"--columns={','.join(columns)}")
    command.append("--output=hardened")
    sources = [path if path.is_dir() or is_spreadsheet(path) else path.parent for path in field]
    command += [f"--field={source.as_posix()}" for source in dict.fromkeys(sources)]
    if against:
        command.append(f"--against={','.join(against)}")
    return shlex.join(command)

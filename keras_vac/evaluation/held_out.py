"""Which images to score."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac.data.arrays import from_arrays
from keras_vac.data.class_lists import class_list
from keras_vac.data.folder import digest, files_of
from keras_vac.data.sources import SPLITS, read_source, resplit, with_test_split
from keras_vac.data.split import Split
from keras_vac.data.tf_dataset import from_dataset
from keras_vac.errors import InputError, check_name
from keras_vac.files import read_lines
from keras_vac.progress import console
from keras_vac.runs import RunFolder


def images_to_score(
    data: Any, split: str, runs: Sequence[RunFolder], data_dir: str | None, classes: str | None = None
) -> tuple[str | None, Split]:
    """The data's name, and its images. `runs` made the models, and what they trained on is kept out of a test."""
    check_name("split", split, SPLITS)
    if classes and not isinstance(data, str | os.PathLike):
        raise InputError("classes picks among the named classes of a folder or a data set. Filter arrays yourself.")
    if isinstance(data, Split):
        return None, data
    if isinstance(data, str | os.PathLike):
        name = os.fspath(data)
        return _short_name(name), _from_source(name, split, runs, data_dir, classes)
    if hasattr(data, "element_spec"):
        return None, from_dataset(data)
    if isinstance(data, tuple | list) and len(data) == 2:
        return None, from_arrays(*data)
    raise InputError(
        f"Cannot take data of type {type(data).__name__}. Give (images, labels), a tf.data.Dataset, "
        "a folder of images, an .npz file or a TFDS name."
    )


def _from_source(data: str, split: str, runs: Sequence[RunFolder], data_dir: str | None, classes: str | None) -> Split:
    trained_here = [run.config()["settings"] for run in runs]
    trained_here = [settings for settings in trained_here if _short_name(settings["data"]) == _short_name(data)]
    subsets = (run.config()["class_names"] for run in runs if run.config()["settings"].get("classes", "all") != "all")
    kept = class_list(classes) if classes else next(subsets, None)
    repools = any(settings["resplit"] for settings in trained_here)
    splits = read_source(data, SPLITS if repools else [split], data_dir, kept)

    if "all" in splits and files_of(splits["all"]) and split == "test":
        return _unseen_files(splits["all"], runs)
    if repools or "all" in splits:
        divisions = {(settings["resplit"], settings["split_seed"]) for settings in trained_here} or {(False, 0)}
        if len(divisions) > 1:
            raise InputError(
                f"These runs divided {data} in different ways, so one's test images are another's training images. "
                "Evaluate them apart, or train with the same --resplit and --split_seed."
            )
        ((_, seed),) = divisions
        splits = resplit(splits, seed) if repools else with_test_split(splits, seed)
        console.print(f"Scoring the {split} part of {data}, divided as in training, with split seed {seed}.")
    if split not in splits:
        raise InputError(f"{data} has no {split} images. Choose another --split.")
    return splits[split]


def _unseen_files(split: Split, runs: Sequence[RunFolder]) -> Split:
    """A folder with no splits of its own is all test images, except for those that a model has learnt."""
    seen = {line for run in runs if run.seen_files.exists() for line in read_lines(run.seen_files)}
    if not seen:
        return split
    unseen = split.take(np.flatnonzero([digest(path) not in seen for path in files_of(split) or ()]))
    if not len(unseen):
        raise InputError(
            "Training used every one of these images. Give held-out ones, or score the training images on purpose "
            "with --data set to the run's own data and --split=train."
        )
    if len(unseen) < len(split):
        console.print(f"Leaving out {len(split) - len(unseen):,} images that training used; {len(unseen):,} remain.")
    return unseen


def _short_name(data: str) -> str:
    return Path(data).expanduser().resolve().name if Path(data).expanduser().exists() else Path(data).name

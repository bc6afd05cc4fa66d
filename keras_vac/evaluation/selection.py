"""Which images to score."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError, check_name, check_whole
from keras_vac._utils.progress import console
from keras_vac.data.folder import files_of
from keras_vac.data.manifest import SEEN_FILE, Manifest
from keras_vac.data.sources import (
    SPLITS,
    class_list,
    in_memory,
    pooled,
    read_source,
    resplit,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Split, Ties
from keras_vac.formats.opening import OpenModel
from keras_vac.records.config import RunConfig


@dataclass(frozen=True)
class Selection:
    """The arguments of `evaluate` that pick images."""

    split: str = "test"
    limit: int | None = None
    seed: int = 0
    classes: str | None = None
    data_dir: str | None = None
    skip_bad_files: bool = False
    score_seen: bool = False
    columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_name("split", self.split, SPLITS)
        check_whole("seed", self.seed, minimum=0)
        check_whole("limit", 1 if self.limit is None else self.limit)

    def images(self, data: Any, models: Sequence[OpenModel]) -> Split:
        """The sample to score, which holds none that a model has learnt from."""
        for model in models:
            if model.model.recorded.get("has_seen_list") and not (model.seen or self.score_seen):
                raise InputError(
                    f"{model.source} lacks the list of its training images, which ends in {SEEN_FILE}, so they cannot "
                    "be left out. Put it back beside the file, or add --score_seen if the data hold none of them."
                )
        seen = Manifest.union(model.seen for model in models)
        offered = self._read(data, [model.run.config() for model in models if model.run], seen)
        if self.score_seen or not seen:
            return replace(self._sample(offered), whole=offered)
        is_seen = seen.among(offered.digests(), self.split)
        if (
            offered.groups is not None
        ):  # To have seen one picture of a group is to have seen the group.
            is_seen = np.isin(groups := offered.groups[offered.rows], groups[is_seen])
        unseen = _without(offered, is_seen)
        sample = self._sample(unseen)
        kept = _without(sample, seen.copies_in(sample, self.split))
        if left_out := len(offered) - len(unseen) + len(sample) - len(kept):
            console.print(
                f"Leaving out {left_out:,} images that training used, or near copies, and scoring {len(kept):,}."
            )
        return replace(kept, whole=offered, left_out=left_out)

    def _sample(self, images: Split) -> Split:
        return without_bad_files(
            {self.split: images.limited(self.limit, self.seed)}, self.skip_bad_files
        )[self.split]

    def _read(self, data: Any, runs: Sequence[RunConfig], seen: Manifest) -> Split:
        if isinstance(data, str | os.PathLike):
            return self._from_source(os.fspath(data), runs, seen)
        if self.classes:
            raise InputError(
                "classes picks among the named classes of a folder or a data set. Filter arrays yourself."
            )
        return data if isinstance(data, Split) else in_memory(data)

    def _from_source(self, data: str, runs: Sequence[RunConfig], seen: Manifest) -> Split:
        split = self.split
        subsets = (run.class_names for run in runs if run.settings.classes != "all")
        kept = class_list(self.classes) if self.classes else next(subsets, None)
        trained_here = [run for run in runs if data_name(run.settings.data) == data_name(data)]
        columns = self.columns or next((run.settings.columns for run in trained_here), ())
        splits = read_source(data, [split], self.data_dir, kept, columns)
        # Under another name, a run's data give themselves away by the training images in their held-out part.
        if any(run.settings.resplit for run in runs) and any(
            seen.among(s.digests()).any() for s in splits.values()
        ):
            trained_here = list(runs)
        repools = any(run.settings.resplit for run in trained_here)
        if repools:
            splits = read_source(data, SPLITS, self.data_dir, kept, columns)

        if "all" in splits and files_of(splits["all"]) and split == "test":
            return splits["all"]
        if repools or "all" in splits:
            divisions = {(run.settings.resplit, run.settings.split_seed) for run in trained_here}
            if len(divisions) > 1:
                raise InputError(
                    f"These runs divided {data} in different ways, so one's test images are another's training images. "
                    "Evaluate them apart, or train with the same --resplit and --split_seed."
                )
            ((_, seed),) = divisions or {(False, 0)}
            ties = trained_here[0].data.ties if trained_here else Ties.NEAR_COPIES
            parts = (resplit if repools else with_test_split)(splits, seed, ties)
            if split == "test" and seen.among(parts["test"].digests()).any():
                return pooled(splits)  # The data have changed, and no longer divide as they did.
            console.print(
                f"Scoring the {split} part of {data}, divided as in training, with split seed {seed}."
            )
            splits = parts
        if split not in splits:
            raise InputError(f"{data} has no {split} images. Choose another --split.")
        return splits[split]


def data_name(data: Any) -> str | None:
    if not isinstance(data, str | os.PathLike):
        return None
    return (
        Path(data).expanduser().resolve().name
        if Path(data).expanduser().exists()
        else Path(data).name
    )


def _without(images: Split, is_seen: np.ndarray) -> Split:
    if is_seen.all():
        raise InputError(
            "Training used every one of these images. Give held-out ones, or score these on purpose with --score_seen."
        )
    return images.take(np.flatnonzero(~is_seen))

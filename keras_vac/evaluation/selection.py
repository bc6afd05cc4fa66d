"""Which images to score."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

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
from keras_vac.evaluation.trial import groups_of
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
        if self.limit is not None:
            check_whole("limit", self.limit)

    def images(self, data: object, models: Sequence[OpenModel]) -> Split:
        """The sample to score, which holds none that a model has learnt from."""
        if not self.score_seen:
            for model in models:
                _check_lists_its_training_images(model)
        seen = Manifest.union(model.seen for model in models)
        runs = [model.run.config() for model in models if model.run]
        whole = self._read(data, runs, seen)
        if self.score_seen or not seen:
            return replace(self._sample(whole), whole=whole)
        return self._unseen_sample(whole, seen)

    def _sample(self, images: Split) -> Split:
        sample = images.limited(self.limit, self.seed)
        readable = without_bad_files({self.split: sample}, self.skip_bad_files)
        return readable[self.split]

    def _unseen_sample(self, whole: Split, seen: Manifest) -> Split:
        is_seen = _with_their_groups(whole, seen.barred_from(self.split, whole.digests()))
        unseen = _without(whole, is_seen)

        # Finding near copies means decoding, so only the sample is searched for them.
        sample = self._sample(unseen)
        is_copy = _with_their_groups(sample, seen.copies_in(sample, self.split))
        kept = _without(sample, is_copy)

        left_out = int(is_seen.sum() + is_copy.sum())
        if left_out:
            console.print(
                f"Leaving out {left_out:,} images that training used, or near copies, "
                f"and scoring {len(kept):,}."
            )
        return replace(kept, whole=whole, left_out=left_out)

    def _read(self, data: object, runs: Sequence[RunConfig], seen: Manifest) -> Split:
        if isinstance(data, str | os.PathLike):
            return self._read_named(os.fspath(data), runs, seen)
        if self.classes:
            raise InputError(
                "classes picks among the named classes of a folder or a data set. "
                "Filter arrays yourself."
            )
        if isinstance(data, Split):
            return data
        return in_memory(data)

    def _read_named(self, data: str, runs: Sequence[RunConfig], seen: Manifest) -> Split:
        """The wanted split of a file, a folder or a data set, as the runs' training saw it."""
        trained_here = [run for run in runs if data_name(run.settings.data) == data_name(data)]
        classes = self._classes_to_keep(runs)
        columns = self._columns(trained_here)
        splits = read_source(data, [self.split], self.data_dir, classes, columns)

        # A run's data may have another name now. Their held-out part then holds training images.
        were_renamed = _any_resplit(runs) and _hold_seen_images(splits.values(), seen)
        if were_renamed:
            trained_here = list(runs)
        if _any_resplit(trained_here):
            splits = read_source(data, SPLITS, self.data_dir, classes, columns)

        is_undivided = "all" in splits
        if is_undivided and files_of(splits["all"]) and self.split == "test":
            return splits["all"]
        if is_undivided or _any_resplit(trained_here):
            return self._divided_as_in_training(data, splits, trained_here, seen)
        return self._wanted_split(data, splits)

    def _classes_to_keep(self, runs: Sequence[RunConfig]) -> Sequence[str] | None:
        if self.classes:
            return class_list(self.classes)
        for run in runs:
            if run.settings.classes != "all":
                return run.class_names
        return None

    def _columns(self, runs: Sequence[RunConfig]) -> Sequence[str]:
        if runs and not self.columns:
            return runs[0].settings.columns
        return self.columns

    def _divided_as_in_training(
        self, data: str, splits: dict[str, Split], runs: Sequence[RunConfig], seen: Manifest
    ) -> Split:
        seed = _shared_split_seed(data, runs)
        ties = runs[0].data.ties if runs else Ties.NEAR_COPIES
        if _any_resplit(runs):
            parts = resplit(splits, seed, ties)
        else:
            parts = with_test_split(splits, seed, ties)

        if self.split == "test" and _hold_seen_images([parts["test"]], seen):
            return pooled(splits)  # The data have changed, and no longer divide as they did.
        console.print(
            f"Scoring the {self.split} part of {data}, divided as in training, "
            f"with split seed {seed}."
        )
        return self._wanted_split(data, parts)

    def _wanted_split(self, data: str, splits: dict[str, Split]) -> Split:
        if self.split not in splits:
            raise InputError(f"{data} has no {self.split} images. Choose another --split.")
        return splits[self.split]


def data_name(data: object) -> str | None:
    """The last part of the data's path or name. Data in memory have none."""
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data).expanduser()
    if path.exists():
        return path.resolve().name
    return Path(data).name


def _check_lists_its_training_images(model: OpenModel) -> None:
    if model.model.recorded.get("has_seen_list") and not model.seen:
        raise InputError(
            f"{model.source} lacks the list of its training images, which ends in {SEEN_FILE}, "
            "so they cannot be left out. Put it back beside the file, or add --score_seen if the "
            "data hold none of them."
        )


def _any_resplit(runs: Sequence[RunConfig]) -> bool:
    return any(run.settings.resplit for run in runs)


def _hold_seen_images(splits: Collection[Split], seen: Manifest) -> bool:
    return any(seen.barred_from("test", split.digests()).any() for split in splits)


def _shared_split_seed(data: str, runs: Sequence[RunConfig]) -> int:
    if not runs:
        return 0
    divisions = {(run.settings.resplit, run.settings.split_seed) for run in runs}
    if len(divisions) > 1:
        raise InputError(
            f"These runs divided {data} in different ways, so one's test images are another's "
            "training images. Evaluate them apart, or train with the same --resplit and "
            "--split_seed."
        )
    return runs[0].settings.split_seed


def _with_their_groups(images: Split, is_seen: np.ndarray) -> np.ndarray:
    """To have seen one picture of a group is to have seen the group."""
    groups = groups_of(images)
    if groups is None:
        return is_seen
    return np.isin(groups, groups[is_seen])


def _without(images: Split, is_seen: np.ndarray) -> Split:
    if is_seen.all():
        raise InputError(
            "Training used every one of these images. "
            "Give held-out ones, or score these on purpose with --score_seen."
        )
    return images.take(np.flatnonzero(~is_seen))

"""Reading a run's pictures and holding out its test images, before the settings are complete."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.data.folder import ImageFiles
from keras_vac.data.sources import (
    SPLITS,
    class_list,
    gather_files,
    is_unlabelled,
    only_classes,
    read_source,
    resplit,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Split, Ties
from keras_vac.records.config import RunConfig
from keras_vac.training.choices import Choices
from keras_vac.training.request import Request

Splits = dict[str, Split]


@dataclass(frozen=True)
class Handling:
    """How pictures are divided and kept. A run that resumes goes on as it began.

    Attributes:
        ties: Which pictures fall on one side of a split.
        reduces_photographs: Training reads them at little more than the model's size.
        shares_held_out: Where the start may have trained on every picture, one part both chooses
            the weights and is reported on.
    """

    ties: Ties = Ties.NEAR_COPIES
    reduces_photographs: bool = True
    shares_held_out: bool = True

    @classmethod
    def of(cls, earlier: RunConfig | None) -> "Handling":
        if earlier is None:
            return cls()
        return cls(
            ties=earlier.data.ties,
            reduces_photographs=earlier.data.stored_side is not None,
            shares_held_out=earlier.data.shares_held_out,
        )


@dataclass(frozen=True)
class Pictures:
    """`own_splits` names the held-out splits that the data came with. We made any other."""

    splits: Splits
    own_splits: frozenset[str]
    handling: Handling
    is_labelled: bool = True


@dataclass(frozen=True)
class Reader:
    """The settings that decide which pictures a run has, and the steps that read them."""

    request: Request
    handling: Handling
    data: str
    columns: tuple[str, ...]
    classes: str | None
    ignores_labels: bool
    resplits: bool
    split_seed: int
    limit: int | None

    @classmethod
    def of(cls, request: Request, known: Choices, handling: Handling) -> "Reader":
        """`known` are the settings that do not depend on the data."""
        if not known.get("data"):
            raise InputError(
                "--data is missing. "
                "Give a folder of images, a CSV file, an .npz file, a TFDS name or sample."
            )
        return cls(
            request,
            handling,
            data=known["data"],
            columns=known.get("columns", ()),
            classes=known.get("classes"),
            ignores_labels=known.get("unlabelled", False),
            resplits=known.get("resplit", False),
            split_seed=known.get("split_seed", 0),
            limit=known.get("limit"),
        )

    @property
    def has_labels(self) -> bool:
        return not self.ignores_labels and not is_unlabelled(Path(self.data).expanduser())

    def labelled(self) -> Splits:
        classes = class_list(self.classes)
        in_memory = self.request.pictures
        if in_memory is None:
            return read_source(self.data, SPLITS, self.request.data_dir, classes, self.columns)
        if classes:
            in_memory = only_classes(in_memory, classes)
        return {"all": in_memory}

    def unlabelled(self) -> Split:
        if self.request.pictures is not None:
            return self.request.pictures
        paths = [Path(self.data).expanduser()]
        files = gather_files(paths, self.request.skip_bad_files, self.columns)
        return Split.of(ImageFiles(files), np.zeros(len(files), int), None)

    def divided(self, splits: Splits) -> Pictures:
        """With training and test images."""
        if self.resplits:
            own_splits: frozenset[str] = frozenset()
            splits = resplit(splits, self.split_seed, self.handling.ties)
        else:
            own_splits = frozenset(splits) & {"validation", "test"}
            splits = with_test_split(splits, self.split_seed, self.handling.ties)
        if "train" not in splits:
            raise InputError(
                f"{self.data} has no training images. Add a train folder beside the others."
            )
        return Pictures(splits, own_splits, self.handling)

    def limited(self, pictures: Pictures) -> Pictures:
        """The split's seed draws the subset, so that runs with other seeds get the same images."""
        splits = {
            name: split.limited(self.limit, self.split_seed)
            for name, split in pictures.splits.items()
        }
        return replace(pictures, splits=without_bad_files(splits, self.request.skip_bad_files))


def class_count_of(splits: Splits) -> int:
    """For a new network, whose classes are the data's."""
    train = splits["train"]
    present = np.unique(train.labels)
    if len(present) < 2:
        only = train.class_names[present[0]] if train.class_names else str(present[0])
        raise InputError(
            f"The training images have a single class, {only!r}. A classifier needs at least two."
        )
    if train.class_names:
        count = len(train.class_names)
    else:
        count = int(present[-1]) + 1
        _check_no_label_is_skipped(present, count)
    for name, split in splits.items():
        if split.labels.max() >= count:
            raise InputError(
                f"The {name} label {split.labels.max()} is out of range: the training labels run "
                f"from 0 to {count - 1}. Number the classes alike in every split."
            )
    return count


def _check_no_label_is_skipped(present: np.ndarray, count: int) -> None:
    if len(present) == count:
        return
    first_skipped = np.flatnonzero(present != np.arange(len(present)))[0]
    raise InputError(
        f"The training labels run up to {count - 1}, out of range for their {len(present)} "
        f"classes: no image has label {first_skipped}. "
        "Number the classes from 0, or add class_names."
    )

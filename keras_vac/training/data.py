"""A run's data: read, divided, checked, and fingerprinted so that a resumed run can tell they are the same."""

import hashlib
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.data.folder import ImageFiles, files_of
from keras_vac.data.seen import Seen, all_digests, listed_in
from keras_vac.data.sources import (
    SPLITS,
    class_list,
    gather_files,
    only_classes,
    read_source,
    resplit,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Split, Ties
from keras_vac.data.store import HEADROOM, stored
from keras_vac.training.request import Request
from keras_vac.training.settings import Settings

_VALIDATION_SHARE = 0.1
Splits = dict[str, Split]


@dataclass(frozen=True)
class Handling:
    """How pictures are divided and kept. A run that resumes goes on as it began, whatever a new one would do.

    Attributes:
        ties: Which pictures fall on one side of a split.
        reduces_photographs: Training reads them at little more than the model's size.
        shares_held_out: Where the start may have trained on every picture, one part both chooses and reports.
    """

    ties: Ties = Ties.NEAR_COPIES
    reduces_photographs: bool = True
    shares_held_out: bool = True

    @classmethod
    def of(cls, earlier: Mapping[str, Any] | None) -> "Handling":
        if not earlier:
            return cls()
        recorded = earlier["data"]
        return cls(Ties.of_run(earlier), bool(recorded.get("stored_side")), bool(recorded.get("shares_held_out")))


@dataclass(frozen=True)
class Pictures:
    """`own_splits` names the held-out splits that the data came with. We made any other."""

    splits: Splits
    own_splits: frozenset[str]
    is_labelled: bool = True


@dataclass(frozen=True)
class Data:
    """What a run trains, chooses and reports on.

    Attributes:
        has_own_test: If not, the test images are the validation images, and nothing is claimed from them.
        seen: What the result will have seen, with all that its start had.
        validation_is_seen: Whether the start has trained on the validation images, or may have.
    """

    train: Split
    validation: Split | None
    test: Split
    has_own_test: bool
    is_labelled: bool
    seen: Seen
    validation_is_seen: bool
    fingerprint: str
    handling: Handling
    stored_side: int | None

    def record(self) -> dict[str, Any]:
        counts = {"train": len(self.train), "validation": len(self.validation or ()), "test": len(self.test)}
        return {
            "images": counts,
            "fingerprint": self.fingerprint,
            "copies_together": self.handling.ties is not Ties.NONE,
            "near_copies_together": self.handling.ties is Ties.NEAR_COPIES,
            "shares_held_out": self.handling.shares_held_out,
            "stored_side": self.stored_side,
        }


def read_labelled(request: Request, known: Mapping[str, Any]) -> Splits:
    """`known` are the settings that do not depend on the data."""
    classes = class_list(known.get("classes"))
    if request.pictures is None:
        return read_source(known["data"], SPLITS, request.data_dir, classes, known.get("columns", ()))
    return {"all": only_classes(request.pictures, classes) if classes else request.pictures}


def read_unlabelled(request: Request, known: Mapping[str, Any]) -> Split:
    if request.pictures is not None:
        return request.pictures
    files = gather_files([Path(known["data"]).expanduser()], request.skip_bad_files, known.get("columns", ()))
    return Split.of(ImageFiles(files), np.zeros(len(files), int), None)


def with_test_images(splits: Splits, known: Mapping[str, Any], handling: Handling) -> Pictures:
    seed = known.get("split_seed", 0)
    if known.get("resplit"):
        own_splits: frozenset[str] = frozenset()
        splits = resplit(splits, seed, handling.ties)
    else:
        own_splits = frozenset(splits) & {"validation", "test"}
        splits = with_test_split(splits, seed, handling.ties)
    if "train" not in splits:
        raise InputError(f"{known['data']} has no training images. Add a train folder beside the others.")
    return Pictures(splits, own_splits)


def limited(pictures: Pictures, known: Mapping[str, Any], skip_bad_files: bool) -> Pictures:
    """The subset follows the split's seed, so that runs with different seeds learn from the same images."""
    seed = known.get("split_seed", 0)
    splits = {name: split.limited(known.get("limit"), seed) for name, split in pictures.splits.items()}
    return replace(pictures, splits=without_bad_files(splits, skip_bad_files))


def class_count_of(splits: Splits) -> int:
    """For a new network, whose classes are the data's."""
    train = splits["train"]
    present = np.unique(train.labels)
    count = len(train.class_names) if train.class_names else int(present[-1]) + 1
    if len(present) < 2:
        only = train.class_names[present[0]] if train.class_names else str(present[0])
        raise InputError(f"The training images have a single class, {only!r}. A classifier needs at least two.")
    if not train.class_names and len(present) < count:
        raise InputError(
            f"The training labels run up to {count - 1}, out of range for their {len(present)} classes: no image has "
            f"label {np.setdiff1d(np.arange(count), present)[0]}. Number the classes from 0, or add class_names."
        )
    for name, split in splits.items():
        if split.labels.max() >= count:
            raise InputError(
                f"The {name} label {split.labels.max()} is out of range: the training labels run from 0 to "
                f"{count - 1}. Number the classes alike in every split."
            )
    return count


def ready_for_training(
    pictures: Pictures, settings: Settings, handling: Handling, seen_before: Seen | None, must_improve: bool
) -> Data:
    """`seen_before` is what the start has seen, or None if it has no record."""
    train, validation, test = (pictures.splits.get(name) for name in SPLITS)
    assert train is not None and test is not None
    # With no record, a model has seen every picture outside the data's own held-out splits.
    doubts_test = seen_before is None and "test" not in pictures.own_splits
    doubts_validation = seen_before is None and "validation" not in pictures.own_splits

    needs_validation = must_improve or settings.keep == "best" or settings.validate
    if validation is None and doubts_test and must_improve and handling.shares_held_out:
        validation = test
    elif validation is None and needs_validation:
        train, validation = train.divided([_VALIDATION_SHARE], settings.split_seed, handling.ties)
    has_own_test = validation is not test
    own_validation = validation if has_own_test else None

    seen = Seen.union([Seen.of(train), Seen(is_partial=True) if seen_before is None else seen_before])
    if own_validation and "validation" in pictures.own_splits and handling.ties is Ties.NEAR_COPIES:
        validation = own_validation = _without_copies(own_validation, seen)
    validation_is_seen = doubts_validation or _is_mostly_seen(validation, seen)
    if own_validation:
        digests = all_digests(own_validation)
        chooses = must_improve or settings.keep == "best"
        used = Seen(validation=digests, spare=frozenset() if chooses else digests)
        seen = Seen.union([seen, Seen(train=digests) if doubts_validation else used])
    if doubts_test:
        seen = Seen.union([seen, Seen(doubtful=all_digests(test))])

    fingerprint = _fingerprint([train] if validation is None else [train, validation])
    if settings.balance and validation:  # Or the best epoch would be the one that favours the big classes.
        validation = validation.take(validation.evened(np.random.default_rng(settings.split_seed)))
    side = math.ceil(HEADROOM * max(settings.image_size)) if handling.reduces_photographs else None
    return Data(
        train=stored(train, side),
        validation=stored(validation, side) if validation else None,
        test=test,
        has_own_test=has_own_test,
        is_labelled=pictures.is_labelled,
        seen=seen,
        validation_is_seen=validation_is_seen,
        fingerprint=fingerprint,
        handling=handling,
        stored_side=side,
    )


def _is_mostly_seen(validation: Split | None, seen: Seen) -> bool:
    if validation is None:
        return False
    digests = validation.pixel_digests()
    is_seen = seen.copies_in(validation, "validation") | listed_in(seen.doubtful, digests)
    return bool(is_seen.mean() > 0.5)


def _without_copies(validation: Split, seen: Seen) -> Split:
    """If all are copies, they stay, and count as seen."""
    is_copy = seen.copies_in(validation, "validation")
    if is_copy.all() or not is_copy.any():
        return validation
    console.print(f"Leaving out {is_copy.sum():,} validation images that are copies or near copies of training ones.")
    return validation.take(np.flatnonzero(~is_copy))


def _fingerprint(splits: list[Split]) -> str:
    file_digests = [digest for split in splits if files_of(split) for digest in split.digests()]
    summary = hashlib.sha256("".join(file_digests).encode())
    for split in splits:
        summary.update(split.labels.tobytes())
        if not file_digests:
            # Arrays are read whole. Pictures that must be decoded are sampled.
            stride = 1 if isinstance(split.pictures, np.ndarray) else max(len(split) // 200, 1)
            for index in range(0, len(split), stride):
                summary.update(split.picture(index).tobytes())
    return summary.hexdigest()[:24]

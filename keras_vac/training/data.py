"""A run's splits, and what its model has seen of them."""

import hashlib
import math
from dataclasses import dataclass

import numpy as np

from keras_vac._utils.progress import console
from keras_vac.data.folder import files_of
from keras_vac.data.manifest import Manifest, all_digests, listed_in
from keras_vac.data.split import Split, Ties
from keras_vac.data.store import HEADROOM, stored
from keras_vac.records.config import DataRecord, ImageCounts
from keras_vac.records.settings import Settings
from keras_vac.training.reading import Handling, Pictures

_VALIDATION_SHARE = 0.1
_SAMPLED_FOR_FINGERPRINT = 200


@dataclass(frozen=True)
class Data:
    """What a run trains, chooses and reports on.

    Attributes:
        has_own_test: If not, the test images are the validation images, and nothing is claimed
            from them.
        seen: What the result will have seen, with all that its start had.
        held_out: The test images, as its `train`, and the validation images. Only a run with field
            pictures or a teacher has them listed.
        validation_is_seen: Whether the start has trained on the validation images, or may have.
        fingerprint: By it a resumed run tells that the data are the same.
    """

    train: Split
    validation: Split | None
    test: Split
    has_own_test: bool
    is_labelled: bool
    seen: Manifest
    held_out: Manifest
    validation_is_seen: bool
    fingerprint: str
    handling: Handling
    stored_side: int | None

    def counts(self) -> ImageCounts:
        return ImageCounts(len(self.train), len(self.validation or ()), len(self.test))

    def record(self, fingerprint: str) -> DataRecord:
        return DataRecord(
            images=self.counts(),
            fingerprint=fingerprint,
            ties=self.handling.ties,
            shares_held_out=self.handling.shares_held_out,
            stored_side=self.stored_side,
        )


@dataclass(frozen=True)
class _Division:
    """A model with no record may have trained on all but the data's own held-out splits.

    Attributes:
        doubts_validation: Whether it may have trained on the validation images.
        doubts_test: The same for the test images.
    """

    train: Split
    validation: Split | None
    test: Split
    doubts_validation: bool
    doubts_test: bool

    @property
    def has_own_test(self) -> bool:
        return self.validation is not self.test


def ready_for_training(
    pictures: Pictures, settings: Settings, seen_before: Manifest | None, must_improve: bool
) -> Data:
    """`seen_before` is what the start has seen, or None if it has no record."""
    chooses_weights = must_improve or settings.keep == "best" or settings.has_tutor
    division = _divide(pictures, settings, seen_before is not None, must_improve)
    if seen_before is None:
        seen_before = Manifest(is_partial=True)
    trained_on = Manifest.union([Manifest.of(division.train), seen_before])

    validation = division.validation
    if validation and _may_hold_copies(pictures):
        validation = _without_copies(validation, trained_on)
    validation_is_seen = division.doubts_validation or _is_mostly_seen(validation, trained_on)
    seen = _with_held_out(trained_on, division, validation, chooses_weights)
    fingerprint = _fingerprint(division.train, validation)
    held_out = Manifest.of(division.test, validation) if settings.has_tutor else Manifest()

    if validation and settings.balance:  # Or the best epoch would favour the big classes.
        validation = validation.take(validation.evened(np.random.default_rng(settings.split_seed)))
    side = None
    if pictures.handling.reduces_photographs:
        side = math.ceil(HEADROOM * max(settings.image_size))
    return Data(
        train=stored(division.train, side),
        validation=stored(validation, side) if validation else None,
        test=division.test,
        has_own_test=division.has_own_test,
        is_labelled=pictures.is_labelled,
        seen=seen,
        held_out=held_out,
        validation_is_seen=validation_is_seen,
        fingerprint=fingerprint,
        handling=pictures.handling,
        stored_side=side,
    )


def _divide(
    pictures: Pictures, settings: Settings, start_has_record: bool, must_improve: bool
) -> _Division:
    """Hold out validation images, if the run needs some and the data have none."""
    train = pictures.splits["train"]
    validation = pictures.splits.get("validation")
    test = pictures.splits["test"]
    doubts_validation = not start_has_record and "validation" not in pictures.own_splits
    doubts_test = not start_has_record and "test" not in pictures.own_splits

    needs_validation = must_improve or settings.keep == "best" or settings.validate
    needs_validation = needs_validation or settings.has_tutor
    if validation is None and needs_validation:
        if must_improve and doubts_test and pictures.handling.shares_held_out:
            validation = test  # They could prove nothing as test images.
        else:
            ties = pictures.handling.ties
            train, validation = train.divided([_VALIDATION_SHARE], settings.split_seed, ties)
    return _Division(train, validation, test, doubts_validation, doubts_test)


def _may_hold_copies(pictures: Pictures) -> bool:
    """Our own divisions keep copies on one side, and a user's may not have."""
    return "validation" in pictures.own_splits and pictures.handling.ties is Ties.NEAR_COPIES


def _without_copies(validation: Split, seen: Manifest) -> Split:
    """If all are copies, they stay, and count as seen."""
    is_copy = seen.copies_in(validation, "validation")
    if is_copy.all() or not is_copy.any():
        return validation
    console.print(
        f"Leaving out {is_copy.sum():,} validation images "
        "that are copies or near copies of training ones."
    )
    return validation.take(np.flatnonzero(~is_copy))


def _is_mostly_seen(validation: Split | None, seen: Manifest) -> bool:
    if validation is None:
        return False
    is_copy = seen.copies_in(validation, "validation")
    is_doubtful = listed_in(seen.doubtful, validation.pixel_digests())
    return bool((is_copy | is_doubtful).mean() > 0.5)


def _with_held_out(
    trained_on: Manifest, division: _Division, validation: Split | None, chooses_weights: bool
) -> Manifest:
    """Add the part that the validation and test images will have played."""
    records = [trained_on]
    if validation and division.has_own_test:
        digests = all_digests(validation)
        if division.doubts_validation:
            records.append(Manifest(train=digests))
        elif chooses_weights:
            records.append(Manifest(validation=digests))
        else:
            records.append(Manifest(validation=digests, spare=digests))
    if division.doubts_test:
        records.append(Manifest(doubtful=all_digests(division.test)))
    return Manifest.union(records)


def _fingerprint(train: Split, validation: Split | None) -> str:
    splits = [split for split in (train, validation) if split is not None]
    file_digests = [digest for split in splits if files_of(split) for digest in split.digests()]
    summary = hashlib.sha256("".join(file_digests).encode())
    for split in splits:
        summary.update(split.labels.tobytes())
        if not file_digests:
            for index in _sampled_for_fingerprint(split):
                summary.update(split.picture(index).tobytes())
    return summary.hexdigest()[:24]


def _sampled_for_fingerprint(split: Split) -> range:
    """Arrays are read whole. Pictures that must be decoded are sampled."""
    if isinstance(split.pictures, np.ndarray):
        return range(len(split))
    stride = max(len(split) // _SAMPLED_FOR_FINGERPRINT, 1)
    return range(0, len(split), stride)

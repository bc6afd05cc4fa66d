"""Tidying the field pictures, and dividing them into those that teach and those that test."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac._utils.types import Picture
from keras_vac.data.manifest import Manifest
from keras_vac.data.sources import without_bad_files
from keras_vac.data.split import Split
from keras_vac.data.store import stored
from keras_vac.field.pictures import UNKNOWN, FieldFiles

TEST_PICTURES = 20
_MOST_UNLABELLED = 1500
_FRAMES_OF_A_BURST = 3
_LEAST_LABELS_TO_DIVIDE = 10
_TEST_SHARE = 0.2
_MOST_RESERVED_SHARE = 0.2
_COARSE_SIZE = (16, 16)
_LEAST_DEVIATION = 0.75  # In grey levels.


@dataclass(frozen=True)
class Field:
    """No picture of `test` or `reserved`, and no near copy of one, is among `train`.

    Attributes:
        train: A picture with no label has `UNKNOWN`.
        test: Labelled ones, which are only scored.
        reserved: Those that will test once they have labels: marked so, or else drawn at random.
    """

    train: Split
    test: Split
    reserved: Split
    stored_side: int | None

    @property
    def stored_train(self) -> Split:
        """No larger than training needs."""
        return stored(self.train, self.stored_side)

    @property
    def is_labelled(self) -> np.ndarray:
        return self.train.labels != UNKNOWN

    def summary(self) -> str:
        line = f"Field: {len(self.train):,} pictures to learn from"
        line += f", {self.is_labelled.sum():,} of them labelled"
        if len(self.test):
            line += f", and {len(self.test):,} labelled ones to test on"
        return line


def divide_field(
    files: FieldFiles,
    held_out: Manifest,
    seen: Manifest,
    seed: int,
    skip_bad_files: bool,
    stored_side: int | None,
) -> Field:
    """`held_out` are the good pictures that judge the run, and `seen` all that the model knows."""
    random = np.random.default_rng(seed)
    pictures = _sampled(files.pictures, random)
    pictures = without_bad_files({"field": pictures}, skip_bad_files)["field"]
    pictures = _tidied(pictures, held_out, stored_side, random)

    units = pictures.units()
    is_labelled = pictures.labels != UNKNOWN
    is_fresh = ~seen.copies_in(pictures)
    is_for_testing = _is_for_testing(
        is_labelled & is_fresh, files.splits[pictures.rows], units, random
    )
    is_test = is_for_testing & is_fresh & is_labelled
    is_reserved = is_for_testing & is_fresh & ~is_labelled
    if not (is_test | is_reserved).any():
        is_reserved[_reserved(units, is_fresh & ~is_labelled, random)] = True

    is_withheld = np.isin(units, units[is_test | is_reserved])
    if is_withheld.all():
        raise InputError(
            "Every field picture is in the test split, or a near copy of one that is. "
            "Add the folder that they came from as another --field."
        )
    return Field(
        train=pictures.take(np.flatnonzero(~is_withheld)),
        test=pictures.take(np.flatnonzero(is_test)),
        reserved=pictures.take(np.flatnonzero(is_reserved)),
        stored_side=stored_side,
    )


def _sampled(pictures: Split, random: np.random.Generator) -> Split:
    is_kept = pictures.labels != UNKNOWN
    unlabelled = np.flatnonzero(~is_kept)
    is_kept[random.permutation(unlabelled)[:_MOST_UNLABELLED]] = True
    if not is_kept.all():
        console.print(f"Taking {_MOST_UNLABELLED:,} of the {len(unlabelled):,} unlabelled ones.")
    return pictures.take(np.flatnonzero(is_kept))


def _tidied(
    pictures: Split, held_out: Manifest, stored_side: int | None, random: np.random.Generator
) -> Split:
    is_unlabelled = pictures.labels == UNKNOWN
    reduced = stored(pictures, stored_side)
    is_empty = np.array([_is_empty(reduced.picture(index)) for index in range(len(reduced))])
    reasons = {
        "empty": is_unlabelled & is_empty,
        "copies of validation or test images": held_out.copies_in(pictures),
        "further frames of a burst": is_unlabelled & _is_spare_frame(pictures, random),
    }
    is_left_out = np.zeros(len(pictures), bool)
    for reason, applies in reasons.items():
        count = np.sum(applies & ~is_left_out)
        if count:
            console.print(f"Leaving out {count:,} field pictures that are {reason}.")
        is_left_out |= applies
    if is_left_out.all():
        raise InputError("No field picture is left to learn from. Give --field other pictures.")
    return pictures.take(np.flatnonzero(~is_left_out))


def _is_empty(picture: Picture) -> bool:
    """Shrinking evens out a sensor's noise."""
    coarse = cv2.resize(picture.astype(np.float32), _COARSE_SIZE, interpolation=cv2.INTER_AREA)
    return bool(coarse.std(axis=(0, 1)).max() < _LEAST_DEVIATION)


def _is_spare_frame(pictures: Split, random: np.random.Generator) -> np.ndarray:
    """Or a long burst would outweigh many scenes."""
    bursts = replace(pictures, groups=None).units()
    frames_so_far = np.zeros(len(pictures), int)
    is_spare = np.zeros(len(pictures), bool)
    for index in random.permutation(len(pictures)):
        frames_so_far[bursts[index]] += 1
        is_spare[index] = frames_so_far[bursts[index]] > _FRAMES_OF_A_BURST
    return is_spare


def _is_for_testing(
    can_test: np.ndarray, splits: np.ndarray, units: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """Those that the user held out, or else whole units of those that `can_test`, at random."""
    for name in ("test", "validation"):
        if name in splits:
            return splits == name
    is_free = can_test & (splits == "all")
    free_units = np.unique(units[is_free])
    if len(free_units) < _LEAST_LABELS_TO_DIVIDE:
        return np.zeros(len(splits), bool)
    wanted = max(TEST_PICTURES, round(_TEST_SHARE * len(free_units)))
    chosen = random.permutation(free_units)[: min(wanted, len(free_units) // 2)]
    return is_free & np.isin(units, chosen)


def _reserved(
    units: np.ndarray, is_eligible: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """One picture of each of some units."""
    shuffled = random.permutation(np.flatnonzero(is_eligible))
    _, firsts = np.unique(units[shuffled], return_index=True)
    count = min(TEST_PICTURES, int(_MOST_RESERVED_SHARE * len(np.unique(units))))
    return shuffled[np.sort(firsts)[:count]]

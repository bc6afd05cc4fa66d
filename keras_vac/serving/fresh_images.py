"""Choosing the pictures on which a bound may be fitted: those with no part in making the model."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac._utils.progress import console
from keras_vac.data.manifest import Manifest, copies_of, listed_in
from keras_vac.data.sources import (
    SPLITS,
    class_list,
    in_memory,
    pooled,
    read_source,
    without_bad_files,
)
from keras_vac.data.split import Split
from keras_vac.formats.opening import OpenModel

# What `export` takes as `data`.
Data: TypeAlias = PathLike | tuple[ArrayLike, ArrayLike] | tf.data.Dataset


def fresh_images(
    opened: OpenModel, data: Data | None, columns: Sequence[str], held_out: bool
) -> Split:
    """One picture of each group. `held_out` is the user's word that the model has seen none."""
    splits = _read(opened, data, columns)
    if held_out:
        images = _unused(pooled(splits), opened.seen, keep_doubtful=True)
    else:
        images = _known_to_be_fresh(splits, opened.seen)
    if len(images) == 0:
        raise InputError(
            "--max_risk needs labelled pictures that had no part in making the model, and none of "
            "these is known to be such. Give a val folder beside train, or a folder of pictures "
            "that it has never seen, with --held_out."
        )
    return _one_of_each_group(images)


def _read(opened: OpenModel, data: Data | None, columns: Sequence[str]) -> dict[str, Split]:
    if data is None:
        raise InputError("--max_risk is fitted on labelled validation images. Give them as --data.")
    if not isinstance(data, str | os.PathLike):
        return {"all": in_memory(data)}
    classes = None
    if opened.run:
        classes = class_list(opened.run.config().settings.classes)
    return read_source(os.fspath(data), SPLITS, None, classes, columns)


def _known_to_be_fresh(splits: dict[str, Split], seen: Manifest) -> Split:
    """The validation images.

    If those chose the weights, half of the test images, which leaves half to evaluate on.
    """
    whole = pooled(splits)
    train = splits.get("train")
    if "validation" in splits:
        validation = _unused(splits["validation"], seen, train)
    else:
        is_spare = listed_in(seen.spare, whole.digests())
        validation = _unused(whole.take(np.flatnonzero(is_spare)), seen)
    if not seen or (len(validation) > 0 and not _is_a_remnant(validation, splits)):
        return validation
    if "test" not in splits and seen.is_partial:
        return validation  # A picture that is not listed may still have been trained on.

    others = _unused(splits.get("test", whole), seen, train)
    is_all_new = "all" in splits and len(others) == len(whole)
    if is_all_new or len(others) < 2:
        return others
    console.print(
        "The validation images had a say in the weights, so half of the test images serve."
    )
    return _half_of_the_groups(others)


def _is_a_remnant(unused: Split, splits: dict[str, Split]) -> bool:
    """A run leaves a few validation images out, such as near copies, and chooses on the rest."""
    if "validation" not in splits or "test" not in splits:
        return False
    return 2 * len(unused) < min(len(splits["validation"]), len(splits["test"]))


def _unused(
    images: Split, seen: Manifest, train: Split | None = None, keep_doubtful: bool = False
) -> Split:
    """Without copies of the pictures that trained the model or chose its weights, or their groups.

    A model that has no list of what it has seen is taken to have learnt from `train`.
    """
    if len(images) == 0:
        return images
    images = without_bad_files({"validation": images}, skip_bad_files=False)["validation"]
    used = seen.train | (seen.validation - seen.spare)
    if not keep_doubtful:
        used |= seen.doubtful
    if train is not None and not seen:
        used |= frozenset(train.digests())
        used |= frozenset(sketch for sketch in train.sketches() if sketch)

    is_used = copies_of(used, images) | listed_in(used, images.digests())
    if images.groups is not None:
        groups = images.groups[images.rows]
        is_used = np.isin(groups, groups[is_used])
    return images.take(np.flatnonzero(~is_used))


def _half_of_the_groups(images: Split) -> Split:
    groups = images.units()
    shuffled = np.random.default_rng(0).permutation(np.unique(groups))
    is_chosen = np.isin(groups, shuffled[::2])
    return images.take(np.flatnonzero(is_chosen))


def _one_of_each_group(images: Split) -> Split:
    shuffled = np.random.default_rng(0).permutation(len(images))
    _, firsts = np.unique(images.units()[shuffled], return_index=True)
    if len(firsts) < len(images):
        console.print(
            f"A group or a set of near copies counts once, so {len(images):,} images give "
            f"{len(firsts):,}."
        )
    return images.take(np.sort(shuffled[firsts]))

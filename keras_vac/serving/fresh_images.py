"""Choosing the pictures on which a bound may be fitted: those that had no part in making the model."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_vac._utils.errors import InputError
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


def fresh_images(opened: OpenModel, data: Any, columns: Sequence[str], held_out: bool) -> Split:
    """One picture of each group. `held_out` is the user's word that the model has seen none of `data`."""
    splits = _read(opened, data, columns)
    seen = opened.seen
    images = (
        _unused(pooled(splits), seen, is_declared=True)
        if held_out
        else _known_to_be_fresh(splits, seen)
    )
    if not len(images):
        raise InputError(
            "--max_risk needs labelled pictures that had no part in making the model, and none of these is known to be "
            "such. Give a val folder beside train, or a folder of pictures that it has never seen, with --held_out."
        )
    order = np.random.default_rng(0).permutation(len(images))
    firsts = np.unique(images.units()[order], return_index=True)[1]
    if len(firsts) < len(images):
        console.print(
            f"A group or a set of near copies counts once, so {len(images):,} images give {len(firsts):,}."
        )
    return images.take(np.sort(order[firsts]))


def _read(opened: OpenModel, data: Any, columns: Sequence[str]) -> dict[str, Split]:
    if data is None:
        raise InputError("--max_risk is fitted on labelled validation images. Give them as --data.")
    if not isinstance(data, str | os.PathLike):
        return {"all": in_memory(data)}
    kept = class_list(opened.run.config().settings.classes) if opened.run else None
    return read_source(os.fspath(data), SPLITS, None, kept, columns)


def _known_to_be_fresh(splits: dict[str, Split], seen: Manifest) -> Split:
    """The validation images. If those chose the weights, half of the test images, which leaves half to evaluate on."""
    whole = pooled(splits)
    if "validation" in splits:
        validation = _unused(splits["validation"], seen, splits.get("train"))
    else:
        validation = _unused(
            whole.take(np.flatnonzero(listed_in(seen.spare, whole.digests()))), seen
        )
    if len(validation) or not seen:
        return validation
    if "test" not in splits and seen.is_partial:
        return validation
    others = _unused(splits.get("test", whole), seen, splits.get("train"))
    is_all_new = "all" in splits and len(others) == len(whole)
    if is_all_new or len(others) < 2:
        return others
    console.print(
        "No validation image is left that had no say in the weights, so half of the test images serve."
    )
    units = others.units()
    half = np.random.default_rng(0).permutation(np.unique(units))[::2]
    return others.take(np.flatnonzero(np.isin(units, half)))


def _unused(
    images: Split, seen: Manifest, train: Split | None = None, is_declared: bool = False
) -> Split:
    """Without the copies of pictures that trained the model or chose its weights, and their groups."""
    if not len(images):
        return images
    images = without_bad_files({"validation": images}, skip_bad_files=False)["validation"]
    used = seen.train | (seen.validation - seen.spare)
    if not is_declared:
        used |= seen.doubtful
    if train is not None and not seen:
        used |= frozenset((*train.digests(), *filter(None, train.sketches())))
    is_used = copies_of(used, images) | listed_in(used, images.digests())
    if images.groups is not None:
        groups = images.groups[images.rows]
        is_used = np.isin(groups, groups[is_used])
    return images.take(np.flatnonzero(~is_used))

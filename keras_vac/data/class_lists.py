"""Keeping only some of a data set's classes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from keras_vac.classifier import checked_class_names
from keras_vac.data.split import Split
from keras_vac.errors import InputError
from keras_vac.files import read_class_names

# Every tenth of ImageNet's 1,000 classes, in the order of their WordNet ids, starting with the first.
_IMAGENET_100 = Path(__file__).with_name("imagenet100.txt")


def class_list(classes: str | None) -> tuple[str, ...] | None:
    """From "all", "imagenet100", or a text file with one name a line."""
    if classes in (None, "all"):
        return None
    return checked_class_names(
        read_class_names(_IMAGENET_100 if classes == "imagenet100" else Path(str(classes)).expanduser())
    )


def only_classes(split: Split, kept: Sequence[str]) -> Split:
    """The pictures of those classes, numbered in that order."""
    names = split.class_names or tuple(map(str, range(split.labels.max() + 1)))
    places = {name: place for place, name in enumerate(kept)}
    if missing := [name for name in kept if name not in names]:
        raise InputError(
            f"The data lack {len(missing)} of the {len(kept)} classes to keep, such as {missing[0]!r}. "
            "Give data that have them, or --classes=all."
        )
    labels = np.array([places.get(name, -1) for name in names])[split.labels]
    if labels.max() < 0:
        raise InputError("A split has no image of the classes to keep. Give data that have them, or --classes=all.")
    return replace(split, labels=labels, class_names=tuple(kept)).take(np.flatnonzero(labels >= 0))

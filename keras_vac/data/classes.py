"""Matching the data's classes to a model's outputs."""

import re
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac.data.folder import ImageFiles, files_of
from keras_vac.data.split import Split

_INTEGER = re.compile(r"-?[0-9]+")


class OtherClasses(InputError):
    """The data's classes are not the model's."""


class Classes(NamedTuple):
    """`targets` holds the output that is right for each image, and `names` the name of each output."""

    targets: np.ndarray
    names: Sequence[str]


def match_classes(
    split: Split, model: str, model_names: Sequence[str] | None, outputs: int
) -> Classes:
    """By name when both sides have names. Otherwise by number, which is a folder's name or else its place in order."""
    data_names = split.class_names
    if model_names and data_names:
        places = {name: place for place, name in enumerate(model_names)}
        for name in (data_names[label] for label in np.unique(split.labels)):
            if name not in places:
                shown = ", ".join(model_names[:12]) + (", ..." if len(model_names) > 12 else "")
                raise OtherClasses(
                    f"The data have the class {name!r}, which {model} does not know.{suggestion(name, model_names)} "
                    f"It has {shown}. Rename the class, or name the model's outputs with --class_names."
                )
        return Classes(
            np.array([places.get(name, -1) for name in data_names])[split.labels], model_names
        )

    if data_names and files_of(split) and all(_INTEGER.fullmatch(name) for name in data_names):
        numbers = np.array([int(name) for name in data_names], object)
        if len(set(numbers)) == len(numbers) and numbers.min() >= 0 and numbers.max() < outputs:
            return Classes(
                numbers.astype(int)[split.labels], [str(number) for number in range(outputs)]
            )
        # Keras's loader sorts folders as text, but whoever reads a list sorts its numbers as numbers.
        if len(numbers) == outputs and cast(ImageFiles, split.pictures).is_listed:
            order = np.argsort(numbers)
            return Classes(np.argsort(order)[split.labels], [data_names[place] for place in order])
    if data_names and len(data_names) != outputs:
        raise OtherClasses(
            f"{model} has {outputs} unnamed outputs and the data have {len(data_names)} classes, so they cannot be "
            "matched. Name the outputs, in order, with --class_names or Classifier(class_names=)."
        )
    if split.labels.max() >= outputs:
        raise OtherClasses(
            f"The label {split.labels.max()} is out of range for {model}, whose classes are 0 to {outputs - 1}. "
            "Give the data that it was made for, with classes numbered from 0."
        )
    return Classes(
        split.labels, model_names or data_names or [str(number) for number in range(outputs)]
    )

"""Matching the data's classes to a model's outputs."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac.data.folder import ImageFiles
from keras_vac.data.split import Split

_INTEGER = re.compile(r"-?[0-9]+")
_WORDNET_ID = re.compile(r"n[0-9]{8}\b")
_MOST_NAMES_SHOWN = 12


class OtherClasses(InputError):
    """The data's classes are not the model's."""


class Classes(NamedTuple):
    """`targets` holds the right output for each image, and `names` the name of each output."""

    targets: np.ndarray
    names: Sequence[str]


def match_classes(
    split: Split, model: str, model_names: Sequence[str] | None, outputs: int
) -> Classes:
    """By name when both sides have names.

    Otherwise by number, which is a folder's name or else its place in order.
    """
    data_names = split.class_names
    if model_names and data_names:
        return _match_by_name(split.labels, data_names, model, model_names)
    by_number = _match_numeric_names(split, outputs)
    if by_number is not None:
        return by_number

    if data_names and len(data_names) != outputs:
        raise OtherClasses(
            f"{model} has {outputs} unnamed outputs and the data have {len(data_names)} classes, "
            "so they cannot be matched. "
            "Name the outputs, in order, with --class_names or Classifier(class_names=)."
        )
    if split.labels.max() >= outputs:
        raise OtherClasses(
            f"The label {split.labels.max()} is out of range for {model}, "
            f"whose classes are 0 to {outputs - 1}. "
            "Give the data that it was made for, with classes numbered from 0."
        )
    return Classes(split.labels, model_names or data_names or _numbers_as_names(outputs))


def _match_by_name(
    labels: np.ndarray, data_names: Sequence[str], model: str, model_names: Sequence[str]
) -> Classes:
    output_of = _outputs_by_name(model_names)
    for label in np.unique(labels):
        name = data_names[label]
        if model_names.count(name) > 1:
            raise InputError(
                f"The data have the class {name!r}, and {model} has several outputs of that name. "
                "Give them different names in --class_names."
            )
        if name not in output_of:
            raise OtherClasses(
                f"The data have the class {name!r}, which {model} does not know."
                f"{suggestion(name, model_names)} It has {_abridged(model_names)}. "
                "Rename the class, or name the model's outputs with --class_names."
            )
    targets = np.array([output_of.get(name, -1) for name in data_names])
    return Classes(targets[labels], model_names)


def _outputs_by_name(model_names: Sequence[str]) -> dict[str, int]:
    """Also by the line that a list had, "0 cardboard", and by a leading WordNet id."""
    output_of = {}
    for output, name in enumerate(model_names):
        output_of[f"{output} {name}"] = output
        output_of[f"{output + 1} {name}"] = output
        wordnet_id = _WORDNET_ID.match(name)
        if wordnet_id:
            output_of[wordnet_id[0]] = output
    return output_of | {name: output for output, name in enumerate(model_names)}


def _match_numeric_names(split: Split, outputs: int) -> Classes | None:
    """For files whose classes are all named by integers. None if these do not fit the outputs."""
    names = split.class_names
    files = split.pictures
    if not names or not isinstance(files, ImageFiles) or not len(split):
        return None
    if not all(_INTEGER.fullmatch(name) for name in names):
        return None

    numbers = np.array([int(name) for name in names], object)  # A name may overflow an int64.
    are_distinct = len(set(numbers)) == len(numbers)
    if are_distinct and numbers.min() >= 0 and numbers.max() < outputs:
        return Classes(numbers.astype(int)[split.labels], _numbers_as_names(outputs))
    # Keras's loader sorts folders as text, but whoever reads a list sorts its numbers as numbers.
    if len(numbers) == outputs and files.is_listed:
        order = np.argsort(numbers)
        ranks = np.argsort(order)
        return Classes(ranks[split.labels], [names[label] for label in order])
    return None


def _numbers_as_names(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def _abridged(names: Sequence[str]) -> str:
    text = ", ".join(names[:_MOST_NAMES_SHOWN])
    if len(names) > _MOST_NAMES_SHOWN:
        text += ", ..."
    return text

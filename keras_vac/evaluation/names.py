"""Naming the models, and matching the data's classes to their outputs."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keras_vac._utils.errors import InputError, suggestion
from keras_vac._utils.progress import console
from keras_vac.data.folder import files_of
from keras_vac.data.split import Split
from keras_vac.formats.classifier import Classifier


class Classes(NamedTuple):
    """`targets` holds the output that is right for each image, and `names` the name of each output."""

    targets: np.ndarray
    names: Sequence[str]


def match_classes(split: Split, model: str, model_names: Sequence[str] | None, outputs: int) -> Classes:
    """By name when both sides have names. Otherwise by number, which is a folder's name or else its place in order."""
    data_names = split.class_names
    if model_names and data_names:
        places = {name: place for place, name in enumerate(model_names)}
        for name in (data_names[label] for label in np.unique(split.labels)):
            if name not in places:
                shown = ", ".join(model_names[:12]) + (", ..." if len(model_names) > 12 else "")
                raise InputError(
                    f"The data have the class {name!r}, which {model} does not know.{suggestion(name, model_names)} "
                    f"It has {shown}. Rename the class, or name the model's outputs with --class_names."
                )
        return Classes(np.array([places.get(name, -1) for name in data_names])[split.labels], model_names)

    if data_names and files_of(split) and all(name.isdecimal() for name in data_names):
        numbers = np.array([int(name) for name in data_names], object)
        if len(set(numbers)) == len(numbers) and numbers.max() < outputs:
            if len(numbers) == outputs and (numbers != np.arange(outputs)).any():
                console.print(
                    f"{model} has unnamed outputs, so each folder stands for the output of its number. If it "
                    f"was trained on the folders sorted as text, give --class_names={','.join(data_names[:4])},..."
                )
            return Classes(numbers.astype(int)[split.labels], [str(number) for number in range(outputs)])
    if data_names and len(data_names) != outputs:
        raise InputError(
            f"{model} has {outputs} unnamed outputs and the data have {len(data_names)} classes, so they cannot be "
            "matched. Name the outputs, in order, with --class_names or Classifier(class_names=)."
        )
    if split.labels.max() >= outputs:
        raise InputError(
            f"The label {split.labels.max()} is out of range for {model}, whose classes are 0 to {outputs - 1}. "
            "Give the data that it was made for, with classes numbered from 0."
        )
    return Classes(split.labels, model_names or data_names or [str(number) for number in range(outputs)])


_UNINFORMATIVE = {"saved_model", "model.keras"}


def by_name(models: Any) -> dict[str, Any]:
    """From a dict, a list or one model. Paths are named by as few of their last parts as tell them apart."""
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    else:
        listed = list(models) if isinstance(models, list | tuple) else [models]
        names = _distinct([_name_parts(model) for model in listed])
        named = dict(zip(names, listed, strict=True))
    if not named:
        raise InputError('No model is named. Give one, or several as {"name": model}.')
    return named


def _name_parts(model: Any) -> list[str]:
    model = model.model if isinstance(model, Classifier) else model
    if not isinstance(model, str | os.PathLike):
        return [str(getattr(model, "name", None) or getattr(model, "__name__", "model"))]
    parts = list(Path(os.path.abspath(model)).parts[1:])  # noqa: PTH100  A link keeps its own name.
    if parts and parts[-1].isdecimal() and Path(model, "saved_model.pb").exists():
        parts.pop()
    if len(parts) > 1 and parts[-1] in _UNINFORMATIVE:
        parts.pop()
    return [part.removesuffix(".keras") for part in parts] or ["model"]


def _distinct(paths: list[list[str]]) -> list[str]:
    names: list[str] = []
    for parts in paths:
        others = [other for other in paths if other != parts]
        depth = next((n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others)), len(parts))
        name = "/".join(parts[-depth:])
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names

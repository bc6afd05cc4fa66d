"""Naming the models."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias, cast

from keras_vac._utils.errors import InputError
from keras_vac._utils.files import PathLike
from keras_vac.formats.classifier import Classifier

# A Keras model counts as a callable.
ModelLike: TypeAlias = PathLike | Classifier | Callable[..., object]
# A type checker takes a list or a dict of models of several kinds to hold `object`s.
OneOrMoreModels: TypeAlias = ModelLike | Sequence[object] | Mapping[str, object]

_UNINFORMATIVE = {"saved_model", "model.keras"}


def by_name(models: object) -> dict[str, ModelLike]:
    """From a dict, a list or one model.

    Paths are named by as few of their last parts as tell them apart.
    """
    if isinstance(models, Mapping):
        named = {str(name): model for name, model in models.items()}
    elif isinstance(models, list | tuple):
        named = _with_distinct_names(models)
    else:
        named = _with_distinct_names([cast(ModelLike, models)])
    if not named:
        raise InputError('No model is named. Give one, or several as {"name": model}.')
    return named


def _with_distinct_names(models: Sequence[ModelLike]) -> dict[str, ModelLike]:
    all_parts = [_name_parts(model) for model in models]
    names: list[str] = []
    for number, parts in enumerate(all_parts, start=1):
        others = [other for other in all_parts if other != parts]
        name = "/".join(_shortest_own_ending(parts, others))
        if name in names:
            name = f"{name} ({number})"
        names.append(name)
    return dict(zip(names, models, strict=True))


def _name_parts(model: object) -> list[str]:
    if isinstance(model, Classifier):
        model = model.model
    if isinstance(model, str | os.PathLike):
        return _path_parts(model)
    name = getattr(model, "name", None) or getattr(model, "__name__", "model")
    return [str(name)]


def _path_parts(path: PathLike) -> list[str]:
    """Without the parts that every run or export ends in."""
    # Unlike `resolve`, this leaves a link its own name.
    absolute = Path(os.path.abspath(path))  # noqa: PTH100
    parts = list(absolute.parts[1:])
    is_version_folder = absolute.name.isdecimal() and Path(path, "saved_model.pb").exists()
    if is_version_folder:
        parts.pop()
    if len(parts) > 1 and parts[-1] in _UNINFORMATIVE:
        parts.pop()
    return [part.removesuffix(".keras") for part in parts] or ["model"]


def _shortest_own_ending(parts: list[str], others: list[list[str]]) -> list[str]:
    for length in range(1, len(parts)):
        ending = parts[-length:]
        if all(other[-length:] != ending for other in others):
            return ending
    return parts

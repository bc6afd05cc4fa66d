"""Naming the models."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from keras_vac._utils.errors import InputError
from keras_vac.formats.classifier import Classifier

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
        depth = next(
            (n for n in range(1, len(parts)) if all(other[-n:] != parts[-n:] for other in others)),
            len(parts),
        )
        name = "/".join(parts[-depth:])
        names.append(f"{name} ({len(names) + 1})" if name in names else name)
    return names

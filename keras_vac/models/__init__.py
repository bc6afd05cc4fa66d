"""The networks of both papers, and pretrained weights for them. Keras is imported only when a model is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from keras_vac.models.catalog import build, names

if TYPE_CHECKING:
    from keras_vac.models.anatomy import family as family

__all__ = ["build", "names"]

_HOMES = {"family": "anatomy"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

"""The networks of both papers, and pretrained weights for them. Keras is imported only when a model is needed."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from keras_vac.models.catalog import build, names

if TYPE_CHECKING:
    from keras_vac.models.patch_norm import insert_patch_norm
    from keras_vac.models.pretrained.load import load_pretrained

__all__ = ["build", "insert_patch_norm", "load_pretrained", "names"]

_HOMES = {"insert_patch_norm": "patch_norm", "load_pretrained": "pretrained.load"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__

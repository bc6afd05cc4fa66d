"""The networks of both papers, and pretrained weights for them.

Keras is imported only when a model is needed.
"""

from collections.abc import Callable
from importlib import import_module
from typing import TYPE_CHECKING

from keras_vac.models.catalog import build, names

if TYPE_CHECKING:
    import keras

    from keras_vac.models.patch_norm import insert_patch_norm
    from keras_vac.models.pretrained.load import load_pretrained

__all__ = ["build", "insert_patch_norm", "load_pretrained", "names"]

_LAZY_IMPORTS = {
    "insert_patch_norm": "keras_vac.models.patch_norm",
    "load_pretrained": "keras_vac.models.pretrained.load",
}


def __getattr__(name: str) -> Callable[..., "keras.Model"]:
    if name not in _LAZY_IMPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = import_module(_LAZY_IMPORTS[name])
    return getattr(module, name)


def __dir__() -> list[str]:
    return __all__

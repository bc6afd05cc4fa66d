"""The library versions that runs, exports and results record."""

import platform
from importlib import metadata

import keras_vac

_LIBRARIES = ("keras", "tensorflow", "tensorflow-datasets", "jax", "numpy", "pillow", "opencv-python-headless")


def versions() -> dict[str, str]:
    installed = {name: package.version for name in _LIBRARIES for package in metadata.distributions(name=name)}
    return {"keras-vac": keras_vac.__version__, "python": platform.python_version(), **installed}

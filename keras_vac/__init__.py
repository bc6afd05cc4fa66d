"""Train Keras image classifiers that hold up under corruption.

Then score the SavedModel that gets served.
"""

# ruff: noqa: F401  The names below are imported for type checkers and editors.

import sys
from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

# Each name is imported on first use, so that `import keras_vac` loads neither Keras nor TensorFlow.
_MODULE_OF = {
    "BlurCurriculum": "curriculum.callback",
    "Change": "evaluation.changes",
    "Classifier": "formats.classifier",
    "Corruption": "corruptions.generate",
    "InputError": "_utils.errors",
    "MODEL_LOADERS": "formats.opening",
    "ModelFormat": "formats.base",
    "NotImproved": "_utils.errors",
    "Schedule": "curriculum.schedule",
    "Suite": "evaluation.suites.base",
    "corrupt": "corruptions",
    "diagnose": "field.diagnose",
    "ecpe": "evaluation.suites.ecpe",
    "evaluate": "evaluation.evaluate",
    "export": "serving.export",
    "gaussian_blur": "images.blur",
    "grad_cam": "evaluation.grad_cam",
    "harden": "training.harden",
    "load_model": "formats.keras_model",
    "predict": "formats.predict",
    "train": "training.train",
}
_SUBPACKAGES = ("attacks", "augment", "layers", "methods", "models")
__all__ = [*_MODULE_OF, *_SUBPACKAGES]

if TYPE_CHECKING:
    from keras_vac import attacks, augment, layers, methods, models
    from keras_vac._utils.errors import InputError, NotImproved
    from keras_vac.corruptions import corrupt
    from keras_vac.corruptions.generate import Corruption
    from keras_vac.curriculum.callback import BlurCurriculum
    from keras_vac.curriculum.schedule import Schedule
    from keras_vac.evaluation.changes import Change
    from keras_vac.evaluation.evaluate import evaluate
    from keras_vac.evaluation.grad_cam import grad_cam
    from keras_vac.evaluation.suites.base import Suite
    from keras_vac.evaluation.suites.ecpe import ecpe
    from keras_vac.field.diagnose import diagnose
    from keras_vac.formats.base import ModelFormat
    from keras_vac.formats.classifier import Classifier
    from keras_vac.formats.keras_model import load_model
    from keras_vac.formats.opening import MODEL_LOADERS
    from keras_vac.formats.predict import predict
    from keras_vac.images.blur import gaussian_blur
    from keras_vac.serving.export import export
    from keras_vac.training.harden import harden
    from keras_vac.training.train import train


def __getattr__(name: str) -> object:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _MODULE_OF:
        module = import_module(f"{__name__}.{_MODULE_OF[name]}")
        return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


# Once Keras is loaded this costs nothing, and lets it open a file with our layers or our optimizer.
if "keras" in sys.modules:
    import_module(f"{__name__}.layers")
    import_module(f"{__name__}.methods")

"""Train Keras image classifiers that hold up under corruption, and score the SavedModel that gets served."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, so that `import keras_vac` loads neither Keras nor TensorFlow.
_HOMES = {
    "BlurCurriculum": "curriculum.callback",
    "Classifier": "classifier",
    "InputError": "errors",
    "Schedule": "curriculum.schedule",
    "corrupt": "corruptions",
    "ecpe": "evaluation.ecpe",
    "evaluate": "evaluation.evaluate",
    "export": "serving.export",
    "gaussian_blur": "curriculum.blur",
    "grad_cam": "evaluation.grad_cam",
    "load_model": "models.saved",
}
_SUBPACKAGES = ("attacks", "augment", "layers", "methods", "models")

if TYPE_CHECKING:
    from keras_vac import attacks, augment, layers, methods, models
    from keras_vac.classifier import Classifier
    from keras_vac.corruptions import corrupt
    from keras_vac.curriculum.blur import gaussian_blur
    from keras_vac.curriculum.callback import BlurCurriculum
    from keras_vac.curriculum.schedule import Schedule
    from keras_vac.errors import InputError
    from keras_vac.evaluation.ecpe import ecpe
    from keras_vac.evaluation.evaluate import evaluate
    from keras_vac.evaluation.grad_cam import grad_cam
    from keras_vac.models.saved import load_model
    from keras_vac.serving.export import export

__all__ = [
    "BlurCurriculum",
    "Classifier",
    "InputError",
    "Schedule",
    "attacks",
    "augment",
    "corrupt",
    "ecpe",
    "evaluate",
    "export",
    "gaussian_blur",
    "grad_cam",
    "layers",
    "load_model",
    "methods",
    "models",
]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

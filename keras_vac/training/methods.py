"""How a method plugs into a run. Keras is imported only once a hook needs it, so `--help` can list the names."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import keras_vac as vac
from keras_vac._utils.errors import InputError
from keras_vac.models.catalog import is_transformer

if TYPE_CHECKING:
    from keras_vac.training.settings import Settings

# The curriculum paper gives none of these.
_FIXRES_SCALE, _FIXRES_TUNING_SHARE, _FIXRES_TUNING_RATE = 28 / 32, 0.1, 0.01
_MANY_CLASSES, _SUPERLOSS_FOR_MANY = 100, 0.25


class Phase(NamedTuple):
    """`model` returns what to fit until `last_epoch`, which trains the weights of the run's own model."""

    last_epoch: int
    settings: "Settings"
    model: Callable[[], Any]


class Method:
    """Plain training. A subclass overrides the hooks that it needs, and gets a name in `METHODS`."""

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse settings that do not suit it, before the data are read."""

    def network(self, model: Any) -> Any:
        """The model to train and to export."""
        return model

    def loss(self, model: Any, settings: "Settings") -> Any:
        """A loss on one-hot labels and logits, or None for cross-entropy."""

    def callbacks(self) -> list[Any]:
        return []

    def phases(self, model: Any, settings: "Settings") -> list[Phase]:
        return [Phase(settings.epochs, settings, lambda: model)]


class _ForConvolutions(Method):
    def check(self, values: Mapping[str, Any]) -> None:
        if (model := values.get("model", "")) in vac.models.names() and is_transformer(model):
            raise InputError(
                f"--method={values['method']} is defined for convolutional networks, and {model} is none. Use a CNN."
            )


class Cbs(_ForConvolutions):
    def network(self, model: Any) -> Any:
        return vac.methods.with_smoothing(model)

    def callbacks(self) -> list[Any]:
        return [vac.methods.SmoothingCurriculum()]


class WithSuperLoss(Method):
    def loss(self, model: Any, settings: "Settings") -> Any:
        regularisation = _SUPERLOSS_FOR_MANY if model.output_shape[-1] >= _MANY_CLASSES else 1.0
        return vac.methods.SuperLoss(regularisation, label_smoothing=settings.label_smoothing)


class FixRes(_ForConvolutions):
    def check(self, values: Mapping[str, Any]) -> None:
        super().check(values)
        if values.get("epochs") == 1:
            raise InputError(
                "--method=fixres trains at a low resolution and then tunes, so it needs at least 2 epochs."
            )
        if (keep := values.get("keep", "last")) != "last":
            raise InputError(
                f"--method=fixres ends by tuning the classifier, which --keep={keep} could undo. Use --keep=last."
            )
        if values.get("optimizer") == "relative":
            raise InputError("--method=fixres has two rates, and no trial finds both. Choose another --optimizer.")

    def phases(self, model: Any, settings: "Settings") -> list[Phase]:
        tuning_epochs = max(round(_FIXRES_TUNING_SHARE * settings.epochs), 1)
        small = replace(settings, epochs=settings.epochs - tuning_epochs)
        rate = _FIXRES_TUNING_RATE * (settings.learning_rate or 0)
        tuning = replace(settings, epochs=tuning_epochs, learning_rate=rate, warmup=0, rate_cuts=())
        height, width = (round(side * _FIXRES_SCALE) for side in settings.image_size)
        shrinking = vac.methods.at_resolution(model, (height, width))

        def classifier_alone() -> Any:
            vac.methods.freeze_features(model)
            return model

        return [Phase(small.epochs, small, lambda: shrinking), Phase(settings.epochs, tuning, classifier_alone)]


METHODS: dict[str, Method] = {"none": Method(), "cbs": Cbs(), "superloss": WithSuperLoss(), "fixres": FixRes()}

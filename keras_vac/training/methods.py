"""How a method plugs into a run. Keras loads only once a hook needs it, so `--help` stays quick."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import keras_vac as vac
from keras_vac._utils.errors import InputError
from keras_vac.models.catalog import is_transformer
from keras_vac.records.settings import Settings

if TYPE_CHECKING:
    import keras

# The curriculum paper gives none of these.
_FIXRES_SCALE = 28 / 32
_FIXRES_TUNING_SHARE = 0.1
_FIXRES_TUNING_RATE = 0.01
_MANY_CLASSES = 100
_SUPERLOSS_FOR_MANY = 0.25


@dataclass(frozen=True)
class Phase:
    """`model` returns what to fit until `last_epoch`, which trains the run's own weights."""

    last_epoch: int
    settings: Settings
    model: Callable[[], "keras.Model"]


class Method:
    """Plain training. A subclass overrides the hooks that it needs, and is listed in `METHODS`."""

    changes_layers = False

    def check(self, values: Mapping[str, Any]) -> None:
        """Refuse settings that do not suit it, before the data are read."""

    def network(self, model: "keras.Model") -> "keras.Model":
        """The model to train and to export."""
        return model

    def loss(self, class_count: int, settings: Settings) -> "keras.Loss":
        """On one-hot labels and logits."""
        from keras.losses import CategoricalCrossentropy

        return CategoricalCrossentropy(from_logits=True, label_smoothing=settings.label_smoothing)

    def callbacks(self) -> list["keras.callbacks.Callback"]:
        return []

    def phases(self, model: "keras.Model", settings: Settings) -> list[Phase]:
        return [Phase(settings.epochs, settings, lambda: model)]


class _ForConvolutions(Method):
    changes_layers = True

    def check(self, values: Mapping[str, Any]) -> None:
        model = values.get("model", "")
        if model in vac.models.names() and is_transformer(model):
            raise InputError(
                f"--method={values['method']} is defined for convolutional networks, "
                f"and {model} is none. Use a CNN."
            )


class Cbs(_ForConvolutions):
    def network(self, model: "keras.Model") -> "keras.Model":
        return vac.methods.with_smoothing(model)

    def callbacks(self) -> list["keras.callbacks.Callback"]:
        return [vac.methods.SmoothingCurriculum()]


class WithSuperLoss(Method):
    def loss(self, class_count: int, settings: Settings) -> "keras.Loss":
        regularisation = _SUPERLOSS_FOR_MANY if class_count >= _MANY_CLASSES else 1.0
        return vac.methods.SuperLoss(regularisation, label_smoothing=settings.label_smoothing)


class FixRes(_ForConvolutions):
    def check(self, values: Mapping[str, Any]) -> None:
        if values.get("anchor") or values.get("distil") or values.get("probe"):
            raise InputError(
                "--method=fixres tunes the head at another size. "
                "Add --anchor=0, --distil=0 and --noprobe, or leave it out."
            )
        super().check(values)
        if values.get("epochs") == 1:
            raise InputError(
                "--method=fixres trains at a low resolution and then tunes, "
                "so it needs at least 2 epochs."
            )
        keep = values.get("keep", "last")
        if keep != "last":
            raise InputError(
                f"--method=fixres ends by tuning the classifier, which --keep={keep} could undo. "
                "Use --keep=last."
            )
        if values.get("optimizer") == "relative":
            raise InputError(
                "--method=fixres has two rates, and no trial finds both. "
                "Choose another --optimizer."
            )

    def phases(self, model: "keras.Model", settings: Settings) -> list[Phase]:
        assert settings.learning_rate is not None
        tuning_epochs = max(round(_FIXRES_TUNING_SHARE * settings.epochs), 1)
        training = replace(settings, epochs=settings.epochs - tuning_epochs)
        tuning = replace(
            settings,
            epochs=tuning_epochs,
            learning_rate=_FIXRES_TUNING_RATE * settings.learning_rate,
            warmup=0,
            rate_cuts=(),
        )
        height, width = (round(side * _FIXRES_SCALE) for side in settings.image_size)
        at_low_resolution = vac.methods.at_resolution(model, (height, width))

        def classifier_alone() -> "keras.Model":
            vac.methods.freeze_features(model)
            return model

        return [
            Phase(training.epochs, training, lambda: at_low_resolution),
            Phase(settings.epochs, tuning, classifier_alone),
        ]


# By the names of `METHOD_NAMES`.
METHODS = {"none": Method(), "cbs": Cbs(), "superloss": WithSuperLoss(), "fixres": FixRes()}

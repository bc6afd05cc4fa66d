"""Curriculum by smoothing, CBS (Sinha et al., 2020): blur the feature maps, less and less."""

from typing import Any

import keras

from keras_vac._utils.errors import InputError
from keras_vac.curriculum.schedule import PAPER_EPOCHS
from keras_vac.layers.convolutions import Smoothing
from keras_vac.models.inspection import all_layers, rewired

_DECAY, _EPOCHS_BETWEEN_DECAYS = 0.9, 5
_CONVOLUTIONS = keras.layers.Conv2D, keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D


def with_smoothing(
    model: keras.Model, skip: tuple[str, ...] = ("shortcut", "layer_scale")
) -> keras.Model:
    """`model`'s layers, with a `Smoothing` after each convolution whose name holds no word of `skip`.

    Train the result with a `SmoothingCurriculum`, and save or export the result: the smoothing stays in.
    """

    def smooth(layer: keras.Layer, output: Any) -> Any:
        on_main_path = isinstance(layer, _CONVOLUTIONS) and not any(
            word in layer.name for word in skip
        )
        return Smoothing(name=f"{layer.name}_smoothing")(output) if on_main_path else output

    return rewired(model, "CBS", after=smooth)


class SmoothingCurriculum(keras.callbacks.Callback):
    """Multiply the sigma of every `Smoothing` layer by 0.9 every 5 epochs of 200, or as often in another length."""

    def on_train_begin(self, logs: Any = None) -> None:
        self._layers = [layer for layer in all_layers(self.model) if isinstance(layer, Smoothing)]
        if not self._layers:
            raise InputError(
                "The model has no Smoothing layers. Train the one that with_smoothing(model) returns."
            )
        self._sigma: float | None = None

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        steps = self.params.get("steps")
        time, length = (self._epoch * steps + batch, steps) if steps else (self._epoch, 1)
        sigma = _DECAY ** (
            time * PAPER_EPOCHS // (_EPOCHS_BETWEEN_DECAYS * self.params["epochs"] * length)
        )
        if sigma != self._sigma:
            self._sigma = sigma
            self.model  # noqa: B018  On JAX, reading this brings the weights back from the training step.
            for layer in self._layers:
                layer.sigma.assign(sigma)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if logs is not None and self._sigma is not None:
            logs["smoothing_sigma"] = self._sigma

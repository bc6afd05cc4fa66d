"""Curriculum by smoothing, CBS (Sinha et al., 2020): blur the feature maps, less and less."""

import keras
from keras import KerasTensor

from keras_vac._utils.errors import InputError
from keras_vac.curriculum.schedule import PAPER_EPOCHS
from keras_vac.layers.convolutions import Smoothing
from keras_vac.methods.rewiring import rewired
from keras_vac.models.inspection import CONVOLUTIONS, all_layers

_DECAY = 0.9
_EPOCHS_BETWEEN_DECAYS = 5

Logs = dict[str, float]


def with_smoothing(
    model: keras.Model, skip: tuple[str, ...] = ("shortcut", "layer_scale")
) -> keras.Model:
    """`model`'s layers, with a `Smoothing` after each convolution whose name holds no word of
    `skip`.

    Train the result with a `SmoothingCurriculum`, and save or export the result: the smoothing
    stays in.
    """

    def smooth(layer: keras.Layer, output: KerasTensor) -> KerasTensor:
        if not isinstance(layer, CONVOLUTIONS):
            return output
        if any(word in layer.name for word in skip):
            return output
        return Smoothing(name=f"{layer.name}_smoothing")(output)

    return rewired(model, "CBS", after=smooth)


class SmoothingCurriculum(keras.callbacks.Callback):
    """Multiply the sigma of every `Smoothing` layer by 0.9 every 5 epochs of 200, or as often in
    another length.
    """

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self._layers = [layer for layer in all_layers(self.model) if isinstance(layer, Smoothing)]
        if not self._layers:
            raise InputError(
                "The model has no Smoothing layers. "
                "Train the one that with_smoothing(model) returns."
            )
        self._sigma: float | None = None

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Logs | None = None) -> None:
        sigma = _DECAY ** self._decays_before(batch)
        if sigma == self._sigma:
            return
        self._sigma = sigma
        # On JAX, reading the model brings the weights back from the training step.
        self.model  # noqa: B018
        for layer in self._layers:
            layer.sigma.assign(sigma)

    def _decays_before(self, batch: int) -> int:
        steps = self.params.get("steps")
        if steps:
            elapsed = self._epoch * steps + batch
            total = self.params["epochs"] * steps
        else:  # The length of an epoch is unknown, so time is counted in whole epochs.
            elapsed = self._epoch
            total = self.params["epochs"]
        return elapsed * PAPER_EPOCHS // (_EPOCHS_BETWEEN_DECAYS * total)

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        if logs is not None and self._sigma is not None:
            logs["smoothing_sigma"] = self._sigma

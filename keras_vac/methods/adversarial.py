"""One-step ℓ2 adversarial training, in the setting of Kireev et al. (2022)."""

from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import Any

import keras
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.gradients import gradient, require_gradients
from keras_vac._utils.tasks import image_layer_of
from keras_vac.images.framing import PIXEL_RANGE


class AdversarialTraining(keras.Model):
    """Compile and fit this in `model`'s place, then save or export `model`, whose weights it trains.

    Before each step, every image moves along the gradient of its loss, and is clipped to `value_range`.

    Args:
        model: The network to train.
        epsilon: The ℓ2 length of that move in 0-255 units. The default is 0.1 on a scale of 0 to 1.
        value_range: The model's values for black and white.
    """

    def __init__(
        self,
        model: keras.Model,
        epsilon: float = 25.5,
        value_range: tuple[float, float] = PIXEL_RANGE,
    ) -> None:
        require_gradients("Adversarial training")
        if not epsilon > 0:
            raise InputError(f"epsilon must be above 0, not {epsilon!r}.")
        super().__init__(name=model.name)
        self.model, self.epsilon, self.value_range = model, epsilon, tuple(value_range)
        self.built = model.built

    def call(self, images: Any, training: bool = False) -> Any:
        preprocessor = image_layer_of(self.model)
        return self.model(preprocessor(images) if preprocessor else images, training=training)

    def train_step(self, *arguments: Any) -> Any:
        *state, (images, labels, *weights) = arguments
        with self._reading(*state):
            images = self.perturbed(images, labels)
        return super().train_step(*state, (images, labels, *weights))

    def _reading(self, state: Any = None) -> AbstractContextManager[Any]:
        """JAX passes a step the values of the variables, which do not hold them while `fit` runs."""
        if state is None:
            return nullcontext()
        groups = (
            self.trainable_variables,
            self.non_trainable_variables,
            self.optimizer.variables,
            self.metrics_variables,
        )
        return keras.StatelessScope(list(zip(chain(*groups), chain(*state), strict=True)))

    def perturbed(self, images: Any, labels: Any) -> Any:
        def loss(images: Any) -> Any:
            # In inference mode, so that this pass leaves the batch statistics alone.
            value = self.compute_loss(
                images, labels, self.call(images, training=False), training=False
            )
            return self.optimizer.scale_loss(value)

        images, (black, white) = ops.cast(images, "float32"), self.value_range
        slope, pixels = gradient(loss, images), tuple(range(1, len(images.shape)))
        # Scaled first, since the square of a confident image's gradient would underflow.
        slope = ops.divide_no_nan(slope, ops.max(ops.abs(slope), pixels, keepdims=True))
        direction = ops.nan_to_num(
            ops.divide_no_nan(slope, ops.sqrt(ops.sum(slope**2, pixels, keepdims=True)))
        )
        return ops.clip(images + self.epsilon * (white - black) / 255 * direction, black, white)

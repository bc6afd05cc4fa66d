"""One-step ℓ2 adversarial training, in the setting of Kireev et al. (2022)."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain

import keras
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.gradients import gradient, require_gradients
from keras_vac._utils.tasks import image_layer_of
from keras_vac._utils.types import Tensor
from keras_vac.images.framing import PIXEL_RANGE


class AdversarialTraining(keras.Model):
    """Compile and fit this in `model`'s place, then save or export `model`, whose weights it
    trains.

    Before each step, every image moves along the gradient of its loss, and is clipped to
    `value_range`.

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
        self.model = model
        self.epsilon = epsilon
        self.value_range = tuple(value_range)
        self.built = model.built

    def call(self, images: Tensor, training: bool = False) -> Tensor:
        preprocessor = image_layer_of(self.model)
        if preprocessor:
            images = preprocessor(images)
        return self.model(images, training=training)

    def train_step(self, *arguments: Sequence[Tensor]) -> object:
        """TensorFlow passes a batch. JAX passes the state, and then a batch."""
        *state, batch = arguments
        images, labels, *sample_weights = batch
        with self._variables_holding(*state):
            images = self.perturbed(images, labels)
        return super().train_step(*state, (images, labels, *sample_weights))

    def _variables_holding(
        self, state: Sequence[Sequence[Tensor]] | None = None
    ) -> AbstractContextManager[object]:
        """JAX passes a step the values of the variables, which do not hold them during `fit`."""
        if state is None:
            return nullcontext()
        variables = chain(
            self.trainable_variables,
            self.non_trainable_variables,
            self.optimizer.variables,
            self.metrics_variables,
        )
        values = chain.from_iterable(state)
        return keras.StatelessScope(list(zip(variables, values, strict=True)))

    def perturbed(self, images: Tensor, labels: Tensor) -> Tensor:
        def scaled_loss(images: Tensor) -> Tensor:
            # In inference mode, so that this pass leaves the batch statistics alone.
            predictions = self.call(images, training=False)
            loss = self.compute_loss(images, labels, predictions, training=False)
            return self.optimizer.scale_loss(loss)

        images = ops.cast(images, "float32")
        direction = _unit_length(gradient(scaled_loss, images))
        black, white = self.value_range
        distance = self.epsilon * (white - black) / 255
        return ops.clip(images + distance * direction, black, white)


def _unit_length(gradients: Tensor) -> Tensor:
    """Each image's gradient over its ℓ2 norm."""
    image_axes = tuple(range(1, len(gradients.shape)))
    # Scaled first, since the square of a confident image's gradient would underflow.
    largest = ops.max(ops.abs(gradients), image_axes, keepdims=True)
    gradients = ops.divide_no_nan(gradients, largest)
    norms = ops.sqrt(ops.sum(gradients**2, image_axes, keepdims=True))
    return ops.nan_to_num(ops.divide_no_nan(gradients, norms))

"""SuperLoss (Castells et al., 2020), which weighs down the images that are hard at the moment."""

import math
from typing import Any

import keras
from keras import ops

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import JsonObject, Tensor

_HALLEY_STEPS = 4
_NEAR_BRANCH_POINT = 0.1


@keras.saving.register_keras_serializable(package="keras_vac")
class SuperLoss(keras.losses.Loss):
    """(ℓ - τ)·s + λ·(ln s)², with ℓ the cross-entropy, τ = ln(classes), and s the weight that
    minimises it.

    Labels are class numbers, or one-hot or mixed rows. The value is negative once the model beats
    chance.

    Args:
        regularisation: λ. Its paper uses 1, and 0.25 for CIFAR-100.
        from_logits: False for a model that ends in a softmax.
        label_smoothing: As for Keras's cross-entropy.
    """

    def __init__(
        self,
        regularisation: float = 1.0,
        from_logits: bool = True,
        label_smoothing: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not regularisation > 0:
            raise InputError(f"regularisation must be above 0, not {regularisation!r}.")
        self.regularisation = regularisation
        self.from_logits = from_logits
        self.label_smoothing = label_smoothing

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        classes = y_pred.shape[-1]
        if classes < 2:
            raise InputError(
                "SuperLoss needs one output for each class. Give the model a head of two units."
            )
        if len(y_true.shape) < 2 or y_true.shape[-1] == 1:
            class_numbers = ops.cast(ops.reshape(y_true, (-1,)), "int32")
            y_true = ops.one_hot(class_numbers, classes)
        loss = keras.losses.categorical_crossentropy(
            y_true, y_pred, self.from_logits, self.label_smoothing
        )
        excess = loss - math.log(classes)
        # The best weight in closed form. The gradient treats it as a constant.
        beta = ops.stop_gradient(excess) / self.regularisation
        log_weight = -lambert_w(0.5 * ops.maximum(beta, -2 / math.e))
        return excess * ops.exp(log_weight) + self.regularisation * ops.square(log_weight)

    def get_config(self) -> JsonObject:
        return super().get_config() | {
            "regularisation": self.regularisation,
            "from_logits": self.from_logits,
            "label_smoothing": self.label_smoothing,
        }


def lambert_w(x: Tensor) -> Tensor:
    """The w ≥ -1 with w·exp(w) = x, for x ≥ -1/e."""
    # The series about the branch point, x = -1/e, in powers of p.
    p = ops.sqrt(ops.maximum(2 * math.e * (x + 1 / math.e), 0.0))
    series = -1 + p * (1 + p * (-1 / 3 + p * (11 / 72 - p * 43 / 540)))
    # Halley's method divides by w + 1, so close to the branch point the series stands alone.
    near_branch_point = p < _NEAR_BRANCH_POINT
    x = ops.where(near_branch_point, 0.0, x)

    log = ops.log1p(x)
    logarithmic_guess = log * (1 - ops.log1p(log) / (2 + log))
    w = ops.where(x < -0.25, series, logarithmic_guess)
    for _ in range(_HALLEY_STEPS):
        residual = w - x * ops.exp(-w)
        w = w - residual / (w + 1 - (w + 2) * residual / (2 * w + 2))
    return ops.where(near_branch_point, series, w)

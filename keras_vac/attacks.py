"""ℓ∞ attacks on a Keras model, a SavedModel, a run folder or a `Classifier`.

Pixels and epsilon are in 0-255 units.
"""

from collections.abc import Callable
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images
from keras_vac.data.arrays import class_numbers, with_channel_axis
from keras_vac.evaluation.suites.attacks import PGD_STEPS, Attacker
from keras_vac.formats.opening import open_model
from keras_vac.formats.predictor import Predictor

__all__ = ["fgsm", "pgd"]

# Given a batch, its labels, and each image's index among all the images.
_BatchAttack = Callable[[Attacker, Images, np.ndarray, np.ndarray], Images]

_TRIAL_IMAGES = 16


def fgsm(model: object, images: ArrayLike, labels: ArrayLike, epsilon: float) -> np.ndarray:
    """Move every pixel by `epsilon` in the direction that raises the loss.

    Returns float32 images in 0-255.
    """
    _check_epsilon(epsilon)

    def attack(attacker: Attacker, batch: Images, targets: np.ndarray, _: np.ndarray) -> Images:
        return attacker.fgsm(batch, targets, epsilon)

    return _attack_in_batches(model, images, labels, attack)


def pgd(
    model: object,
    images: ArrayLike,
    labels: ArrayLike,
    epsilon: float,
    *,
    steps: int = PGD_STEPS,
    seed: int = 0,
) -> np.ndarray:
    """From a random start, take `steps` signed steps of 2.5 × epsilon / steps, each projected back
    within `epsilon`.
    """
    check_whole("steps", steps)
    check_whole("seed", seed, minimum=0)
    _check_epsilon(epsilon)

    def attack(
        attacker: Attacker, batch: Images, targets: np.ndarray, indices: np.ndarray
    ) -> Images:
        return attacker.pgd(batch, targets, epsilon, seed, indices, steps)

    return _attack_in_batches(model, images, labels, attack)


def _check_epsilon(epsilon: float) -> None:
    if not isinstance(epsilon, Real) or not 0 <= float(epsilon) <= 255:
        raise InputError(
            f"epsilon is in 0-255 units, such as 8 for 8/255. It cannot be {epsilon!r}."
        )


def _attack_in_batches(
    model: object, images: ArrayLike, labels: ArrayLike, attack: _BatchAttack
) -> np.ndarray:
    given = np.asarray(images)
    pixels = with_channel_axis(given, "images").astype(np.float32)
    targets = class_numbers(np.asarray(labels), "labels", None)
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise InputError(
            "images must lie in 0-255. "
            "Describe the model's own range with Classifier(value_range=)."
        )
    predictor = _predictor_for(model, pixels)
    count = len(pixels)
    if len(targets) != count or targets.max() >= predictor.class_count:
        raise InputError(
            f"Give one label from 0 to {predictor.class_count - 1} for each of the {count} images."
        )

    attacker = Attacker(predictor)
    with progress("Attacking", count) as advance:
        for start in range(0, count, predictor.batch_size):
            stop = min(start + predictor.batch_size, count)
            indices = np.arange(start, stop)
            pixels[indices] = attack(attacker, pixels[indices], targets[indices], indices)
            advance(len(indices))
    return pixels.reshape(given.shape)


def _predictor_for(model: object, pixels: Images) -> Predictor:
    """Open the model, and refuse images that are not of the shape that it takes."""
    _, height, width, channels = pixels.shape
    opened = open_model(model)
    framing = opened.framing((height, width), channels)
    model_shape = (*framing.size, framing.channels)
    if pixels.shape[1:] != model_shape:
        raise InputError(f"The model takes {model_shape}, not {pixels.shape[1:]}. Resize first.")
    return Predictor(opened, framing, list(pixels[:_TRIAL_IMAGES]))

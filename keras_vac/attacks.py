"""ℓ∞ attacks on a Keras model, a SavedModel, a run folder or a `Classifier`. Pixels and epsilon are in 0-255 units."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from keras_vac._utils.errors import InputError, check_whole
from keras_vac._utils.progress import progress
from keras_vac.data.arrays import class_numbers, with_channel_axis
from keras_vac.evaluation.suites.attacks import PGD_STEPS, Attacker
from keras_vac.formats.opening import open_model
from keras_vac.formats.predictor import Predictor

__all__ = ["fgsm", "pgd"]


def fgsm(model: Any, images: ArrayLike, labels: ArrayLike, epsilon: float) -> np.ndarray:
    """Move every pixel by `epsilon` in the direction that raises the loss. Returns float32 images in 0-255."""
    return _attack(
        model, images, labels, epsilon, lambda attacker, x, y, _: attacker.fgsm(x, y, epsilon)
    )


def pgd(
    model: Any,
    images: ArrayLike,
    labels: ArrayLike,
    epsilon: float,
    *,
    steps: int = PGD_STEPS,
    seed: int = 0,
) -> np.ndarray:
    """From a random start, take `steps` signed steps of 2.5 × epsilon / steps, each projected back within `epsilon`."""
    check_whole("steps", steps)
    check_whole("seed", seed, minimum=0)
    return _attack(
        model,
        images,
        labels,
        epsilon,
        lambda one, x, y, at: one.pgd(x, y, epsilon, seed, at, steps),
    )


def _attack(
    model: Any,
    images: ArrayLike,
    labels: ArrayLike,
    epsilon: float,
    move: Callable[..., np.ndarray],
) -> np.ndarray:
    if not isinstance(epsilon, Real) or not 0 <= float(epsilon) <= 255:
        raise InputError(
            f"epsilon is in 0-255 units, such as 8 for 8/255. It cannot be {epsilon!r}."
        )
    given = np.asarray(images)
    pixels = with_channel_axis(given, "images").astype(np.float32)
    targets = class_numbers(np.asarray(labels), "labels", None)
    if not 0 <= pixels.min() <= pixels.max() <= 255:
        raise InputError(
            "images must lie in 0-255. Describe the model's own range with Classifier(value_range=)."
        )

    opened = open_model(model)
    framing = opened.framing(pixels.shape[1:3], pixels.shape[3])
    if pixels.shape[1:] != (*framing.size, framing.channels):
        raise InputError(
            f"The model takes {(*framing.size, framing.channels)}, not {pixels.shape[1:]}. Resize first."
        )
    predictor = Predictor(opened, framing, list(pixels[:16]))
    if len(targets) != len(pixels) or targets.max() >= predictor.class_count:
        raise InputError(
            f"Give one label from 0 to {predictor.class_count - 1} for each of the {len(pixels)} images."
        )

    attacker = Attacker(predictor)
    with progress("Attacking", len(pixels)) as advance:
        for numbers in np.split(
            np.arange(len(pixels)), range(predictor.batch_size, len(pixels), predictor.batch_size)
        ):
            pixels[numbers] = move(attacker, pixels[numbers], targets[numbers], numbers)
            advance(len(numbers))
    return pixels.reshape(given.shape)

"""Untargeted ℓ∞ attacks, with gradients taken through whatever serves a model, and how many images they flip."""

from typing import Any

import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.gradients import compiled, gradient, require_gradients
from keras_vac._utils.progress import progress
from keras_vac.evaluation.scoring import Trial
from keras_vac.evaluation.suites.base import Suite, Trials
from keras_vac.formats.base import as_logits
from keras_vac.formats.predictor import Predictor
from keras_vac.results.schema import Attack
from keras_vac.results.statistics import error_interval

PGD_STEPS = 10
# The steps together cover this many radii, enough to cross the ball from any start (Madry et al., 2018).
_PGD_REACH = 2.5


class Attacker:
    """Images are float32 batches at the model's size. They and epsilon are in 0-255 units."""

    def __init__(self, predictor: Predictor) -> None:
        require_gradients("An attack")
        self._predictor = predictor
        self._slope = compiled(
            lambda images, labels: gradient(lambda moved: self._loss(moved, labels), images)
        )
        shape = 2, *predictor.framing.size, predictor.framing.channels
        try:
            self._ascent(
                np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32), np.zeros(2, int)
            )
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError, LookupError, NotImplementedError) as error:
            raise InputError(
                f"No gradient can be taken through the model: {first_line(error)}. "
                "Give a Keras model, a SavedModel with float input, or a function of Keras operations."
            ) from error

    def fgsm(self, images: np.ndarray, labels: np.ndarray, epsilon: float) -> np.ndarray:
        return np.clip(images + np.float32(epsilon) * self._ascent(images, labels), 0, 255)

    def pgd(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        epsilon: float,
        seed: int,
        numbers: np.ndarray,
        steps: int = PGD_STEPS,
    ) -> np.ndarray:
        """Each image starts at a random point of its ball, which follows from the seed and the image's number."""
        lowest, highest = (
            np.maximum(images - np.float32(epsilon), 0),
            np.minimum(images + np.float32(epsilon), 255),
        )
        starts = [
            np.random.default_rng([seed, number]).uniform(-epsilon, epsilon, images.shape[1:])
            for number in numbers
        ]
        moved = np.clip(images + np.array(starts, np.float32), lowest, highest)
        for _ in range(steps):
            moved = np.clip(
                moved + np.float32(_PGD_REACH * epsilon / steps) * self._ascent(moved, labels),
                lowest,
                highest,
            )
        return moved

    def _ascent(self, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
        if len(images) == 1:  # See `_servable` for why two are faster than one.
            return self._ascent(np.repeat(images, 2, axis=0), np.repeat(labels, 2))[:1]
        return np.sign(
            np.nan_to_num(ops.convert_to_numpy(self._slope(images, labels.astype(np.int32))))
        )

    def _loss(self, images: Any, labels: Any) -> Any:
        """The log-odds against the label. Its gradient points as cross-entropy's does, but never rounds to zero."""
        predictor = self._predictor
        logits = as_logits(predictor.opened.trace(images), predictor.outputs, ops)
        is_label = ops.one_hot(labels, predictor.class_count) > 0
        return ops.logsumexp(ops.where(is_label, -1e30, logits), axis=1) - ops.sum(
            ops.where(is_label, logits, 0.0), axis=1
        )


EPSILONS = (2, 8)
_STEP_COST = 2.5  # A gradient, in predictions.


class AttackSuite(Suite):
    def __init__(self, name: str) -> None:
        self.key = name

    def check(self, trials: Trials) -> None:
        self._attackers = {name: Attacker(trial.predictor) for name, trial in trials.items()}

    def other_predictions(self, trial: Trial) -> float:
        return (
            len(trial.images)
            * len(EPSILONS)
            * (1 + _STEP_COST * (1 if self.key == "fgsm" else PGD_STEPS))
        )

    def block(self, trial: Trial) -> Attack:
        attacker, right, size = (
            self._attackers[trial.name],
            np.flatnonzero(~trial.wrong()),
            trial.predictor.batch_size,
        )
        attacked = len(right)
        groups = None if trial.groups is None else trial.groups[right]
        flipped = {epsilon: np.zeros(len(trial.images), bool) for epsilon in EPSILONS}
        with progress(f"Attacking with {self.key}", attacked) as advance:
            for numbers in (right[start : start + size] for start in range(0, attacked, size)):
                images, labels = (
                    trial.framed(numbers.tolist()).astype(np.float32),
                    trial.classes.targets[numbers],
                )
                for epsilon in EPSILONS:
                    batch = images, labels, epsilon
                    moved = (
                        attacker.fgsm(*batch)
                        if self.key == "fgsm"
                        else attacker.pgd(*batch, trial.seed, numbers)
                    )
                    flipped[epsilon][numbers] = (
                        trial.predictor.logits(moved).argmax(axis=1) != labels
                    )
                advance(len(numbers))
        return {
            "epsilons": list(EPSILONS),
            "success_rates": [
                100 * int(one.sum()) / attacked if attacked else None for one in flipped.values()
            ],
            "intervals": [
                error_interval(one[right], groups) if attacked else [0, 100]
                for one in flipped.values()
            ],
            "images": attacked,
            "steps": 1 if self.key == "fgsm" else PGD_STEPS,
        }

"""Untargeted ℓ∞ attacks, and how many images they flip.

The gradients are taken through whatever serves a model.
"""

import numpy as np
from keras import ops

from keras_vac._utils.errors import InputError, first_line
from keras_vac._utils.gradients import compiled, gradient, require_gradients
from keras_vac._utils.progress import progress
from keras_vac._utils.types import Images, Tensor
from keras_vac.evaluation.suites.base import Suite, error_percent
from keras_vac.evaluation.trial import Trial, Trials, groups_among
from keras_vac.formats.base import as_logits
from keras_vac.formats.predictor import Predictor
from keras_vac.results.schema import Attack
from keras_vac.results.statistics import error_interval

EPSILONS = (2, 8)
PGD_STEPS = 10
# The steps together cover this many radii, enough to cross the ball from any start
# (Madry et al., 2018).
_PGD_REACH = 2.5
_PREDICTIONS_PER_GRADIENT = 2.5


class Attacker:
    """Images are float32 batches at the model's size. They and epsilon are in 0-255 units."""

    def __init__(self, predictor: Predictor) -> None:
        require_gradients("An attack")
        self._predictor = predictor
        self._compiled_gradient = compiled(self._gradient)
        self._check_differentiable()

    def fgsm(self, images: Images, labels: np.ndarray, epsilon: float) -> Images:
        step = np.float32(epsilon) * self._gradient_signs(images, labels)
        return np.clip(images + step, 0, 255)

    def pgd(
        self,
        images: Images,
        labels: np.ndarray,
        epsilon: float,
        seed: int,
        numbers: np.ndarray,
        steps: int = PGD_STEPS,
    ) -> Images:
        """Each image starts at a random point of its ball, set by the seed and its number."""
        lowest = np.maximum(images - np.float32(epsilon), 0)
        highest = np.minimum(images + np.float32(epsilon), 255)
        offsets = [
            np.random.default_rng([seed, number]).uniform(-epsilon, epsilon, images.shape[1:])
            for number in numbers
        ]
        attacked = np.clip(images + np.array(offsets, np.float32), lowest, highest)
        step_size = np.float32(_PGD_REACH * epsilon / steps)
        for _ in range(steps):
            step = step_size * self._gradient_signs(attacked, labels)
            attacked = np.clip(attacked + step, lowest, highest)
        return attacked

    def _check_differentiable(self) -> None:
        framing = self._predictor.framing
        shape = (2, *framing.size, framing.channels)
        images = np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32)
        try:
            self._gradient_signs(images, np.zeros(len(images), int))
        except InputError:  # It is a ValueError, and says its cause already.
            raise
        except (TypeError, ValueError, AttributeError, LookupError, NotImplementedError) as error:
            raise InputError(
                f"No gradient can be taken through the model: {first_line(error)}. Give a Keras "
                "model, a SavedModel with float input, or a function of Keras operations."
            ) from error

    def _gradient_signs(self, images: Images, labels: np.ndarray) -> np.ndarray:
        # Given one image, oneDNN on AVX2 may run far slower reference code, so it is given two.
        if len(images) == 1:
            twice = self._gradient_signs(np.repeat(images, 2, axis=0), np.repeat(labels, 2))
            return twice[:1]
        gradients = self._compiled_gradient(images, labels.astype(np.int32))
        return np.sign(np.nan_to_num(ops.convert_to_numpy(gradients)))

    def _gradient(self, images: Tensor, labels: Tensor) -> Tensor:
        return gradient(lambda pixels: self._loss(pixels, labels), images)

    def _loss(self, images: Tensor, labels: Tensor) -> Tensor:
        """The log-odds against the label.

        Its gradient points as cross-entropy's does, but never rounds to zero.
        """
        predictor = self._predictor
        logits = as_logits(predictor.opened.trace(images), predictor.outputs, ops)
        is_label = ops.one_hot(labels, predictor.class_count) > 0
        other_logits = ops.where(is_label, -1e30, logits)
        label_logit = ops.sum(ops.where(is_label, logits, 0.0), axis=1)
        return ops.logsumexp(other_logits, axis=1) - label_logit


class AttackSuite(Suite):
    """FGSM or PGD at each of `EPSILONS`, on the images that a model gets right."""

    def __init__(self, name: str) -> None:
        self.key = name
        self._steps = 1 if name == "fgsm" else PGD_STEPS
        self._attackers: dict[str, Attacker] = {}

    def check(self, trials: Trials) -> None:
        self._attackers = {name: Attacker(trial.predictor) for name, trial in trials.items()}

    def other_predictions(self, trial: Trial) -> float:
        predictions_per_attack = 1 + _PREDICTIONS_PER_GRADIENT * self._steps
        return len(trial.images) * len(EPSILONS) * predictions_per_attack

    def block(self, trial: Trial) -> Attack:
        right = np.flatnonzero(~trial.wrong())
        groups = groups_among(trial.groups, right)
        success_rates: list[float | None] = []
        intervals = []
        for flipped in self._flipped(trial, right):
            if len(flipped):
                success_rates.append(error_percent(flipped))
                intervals.append(error_interval(flipped, groups))
            else:
                success_rates.append(None)
                intervals.append([0, 100])
        return {
            "epsilons": list(EPSILONS),
            "success_rates": success_rates,
            "intervals": intervals,
            "images": len(right),
            "steps": self._steps,
        }

    def _flipped(self, trial: Trial, numbers: np.ndarray) -> np.ndarray:
        """Booleans as (epsilons, images): whether the attack changes the answer to each."""
        flipped = np.zeros((len(EPSILONS), len(numbers)), bool)
        batch_size = trial.predictor.batch_size
        with progress(f"Attacking with {self.key}", len(numbers)) as advance:
            for start in range(0, len(numbers), batch_size):
                batch = slice(start, start + batch_size)
                flipped[:, batch] = self._flipped_in_batch(trial, numbers[batch])
                advance(len(numbers[batch]))
        return flipped

    def _flipped_in_batch(self, trial: Trial, numbers: np.ndarray) -> list[np.ndarray]:
        attacker = self._attackers[trial.name]
        images = trial.framed(numbers.tolist()).astype(np.float32)
        labels = trial.classes.targets[numbers]
        flipped = []
        for epsilon in EPSILONS:
            if self.key == "fgsm":
                attacked = attacker.fgsm(images, labels, epsilon)
            else:
                attacked = attacker.pgd(images, labels, epsilon, trial.seed, numbers)
            answers = trial.predictor.logits(attacked).argmax(axis=1)
            flipped.append(answers != labels)
        return flipped

"""An export's rule for saying "I don't know": fitted on validation images, and run in its graph."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import tensorflow as tf
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.data.classes import match_classes
from keras_vac.data.manifest import Manifest, all_digests
from keras_vac.formats.description import AbstentionRecord
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import over_split
from keras_vac.results.risk import DOUBT, PILOT_SHARE, check_enough, fit_temperature, fit_threshold
from keras_vac.serving.fresh_images import Data, fresh_images
from keras_vac.serving.traced import Traced

# A model is often sure of a picture that shows nothing, so that is told from the pixels.
# Photographs lie far above these.
_LEAST_CONTRAST = 1.0
_LEAST_STRUCTURE = 0.15
# Up to this share of the validation images may be stray blanks, which do not lower those limits.
_STRAY_SHARE = 0.05
_BATCH_SIZE = 32


@dataclass(frozen=True)
class Rule:
    """Calibrates logits, and abstains where the model is unsure or the picture is empty."""

    temperature: float
    threshold: float
    least_contrast: float
    least_structure: float

    def __call__(self, images: tf.Tensor, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = logits / self.temperature
        contrast, structure = _contrast_and_structure(images)
        confidence = tf.reduce_max(tf.nn.softmax(logits), axis=1)
        is_unsure = confidence < self.threshold
        is_empty = (contrast < self.least_contrast) | (structure < self.least_structure)
        return {"logits": logits, "abstain": is_unsure | is_empty}


def _contrast_and_structure(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The grey levels' deviation; and their correlation a few pixels apart, which noise lacks."""
    height, width = images.shape[1:3]
    short_side = min(height, width)
    lag = max(short_side // 48, 2)
    lag = min(lag, short_side - 1)

    grey = tf.reduce_mean(images, axis=3)
    grey -= tf.reduce_mean(grey, axis=[1, 2], keepdims=True)
    variance = tf.reduce_mean(grey * grey, axis=[1, 2])
    down = tf.reduce_mean(grey[:, lag:] * grey[:, : height - lag], axis=[1, 2])
    across = tf.reduce_mean(grey[:, :, lag:] * grey[:, :, : width - lag], axis=[1, 2])
    covariances = down + across
    return tf.sqrt(variance), covariances / (2 * variance + 1e-6)


@dataclass(frozen=True)
class _Measurements:
    """Each has a row for each validation image."""

    logits: np.ndarray
    contrast: np.ndarray
    structure: np.ndarray


class RiskTarget:
    """A `max_risk` in percent, and the images to show it on.

    Making it checks them, before any long work.
    """

    def __init__(
        self,
        opened: OpenModel,
        data: Data | None,
        columns: Sequence[str],
        max_risk: float,
        held_out: bool,
    ) -> None:
        self.max_risk = max_risk
        self.images = fresh_images(opened, data, columns, held_out)
        check_enough(len(self.images), max_risk / 100)
        digests = all_digests(self.images)
        self.seen = Manifest(validation=digests, spare=digests)

    def fit(self, traced: Traced, logits_of: Callable[[np.ndarray], np.ndarray]) -> Rule:
        """Fit the rule, and note it in `traced.description`.

        `logits_of` must run the very file that will be served.
        """
        if traced.scores_each_class:
            raise InputError(
                "--max_risk bounds the error of one answer for each picture, and this model may "
                "give several, by a sigmoid for each class. Leave it out, or end the model in a "
                "softmax."
            )
        class_count = len(traced.class_names)
        names = traced.description["class_names"]
        targets = match_classes(self.images, "the model", names, class_count).targets
        measured = self._measure(traced, logits_of)
        wrong = measured.logits.argmax(axis=1) != targets

        # All but the threshold is settled on a pilot, so that the rest are independent evidence.
        pilot, rest = _pilot_and_rest(len(self.images))
        temperature = fit_temperature(measured.logits[pilot], targets[pilot])
        least_contrast, least_structure = _limits_of_emptiness(measured, pilot)

        probabilities = special.softmax(measured.logits / np.float32(temperature), axis=1)
        confidences = probabilities.max(axis=1)
        is_empty = (measured.contrast < least_contrast) | (measured.structure < least_structure)
        confidences[is_empty] = -1  # Below every threshold.
        risk = self.max_risk / 100
        threshold = fit_threshold(confidences[pilot], confidences[rest], wrong[rest], risk)

        rule = Rule(temperature, threshold, least_contrast, least_structure)
        traced.description["abstention"] = self._record_of(rule)
        self._print_summary(rule, wrong, answered=confidences >= threshold)
        return rule

    def _measure(
        self, traced: Traced, logits_of: Callable[[np.ndarray], np.ndarray]
    ) -> _Measurements:
        def rows_of(images: Images) -> np.ndarray:
            images = images.astype(np.float32)
            logits = logits_of(images)
            contrast, structure = _contrast_and_structure(tf.constant(images))
            return np.column_stack([logits, contrast.numpy(), structure.numpy()])

        label = "Scoring validation images"
        rows = over_split(rows_of, self.images, traced.framing, _BATCH_SIZE, label)
        return _Measurements(logits=rows[:, :-2], contrast=rows[:, -2], structure=rows[:, -1])

    def _record_of(self, rule: Rule) -> AbstentionRecord:
        return {
            "temperature": rule.temperature,
            "threshold": rule.threshold,
            "least_contrast": rule.least_contrast,
            "least_structure": rule.least_structure,
            "max_risk": self.max_risk,
            "doubt": DOUBT,
            "images": len(self.images),
        }

    def _print_summary(self, rule: Rule, wrong: np.ndarray, answered: np.ndarray) -> None:
        print(
            f"With {1 - DOUBT:.0%} confidence, at most {self.max_risk:g}% of its answers are "
            f"wrong, on pictures drawn like these {len(self.images):,} validation images.\n"
            f"It answers {answered.mean():.1%} of them, and {wrong[answered].mean():.1%} of those "
            f"wrongly. Temperature {rule.temperature:.3g}; threshold {rule.threshold:.4g}.",
            flush=True,
        )


def _pilot_and_rest(count: int) -> tuple[np.ndarray, np.ndarray]:
    shuffled = np.random.default_rng(0).permutation(count)
    pilot_size = max(int(PILOT_SHARE * count), 1)
    return shuffled[:pilot_size], shuffled[pilot_size:]


def _limits_of_emptiness(measured: _Measurements, pilot: np.ndarray) -> tuple[float, float]:
    """The least contrast and structure. They give way where real pictures are flat or grainy."""
    low_contrast = float(np.quantile(measured.contrast[pilot], _STRAY_SHARE))
    low_structure = float(np.quantile(measured.structure[pilot], _STRAY_SHARE))
    least_contrast = min(_LEAST_CONTRAST, low_contrast / 2)
    least_structure = min(_LEAST_STRUCTURE, low_structure - 0.05)
    return least_contrast, least_structure

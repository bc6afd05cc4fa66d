"""An export's rule for saying "I don't know": fitted on validation images, and run inside its graph."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac.data.classes import match_classes
from keras_vac.data.manifest import Manifest, all_digests
from keras_vac.formats.base import softmax
from keras_vac.formats.opening import OpenModel
from keras_vac.results.risk import DOUBT, PILOT_SHARE, check_enough, fit_temperature, fit_threshold
from keras_vac.serving.fresh_images import fresh_images
from keras_vac.serving.traced import Traced

# A model is often sure of a picture that shows nothing, so that is told from the pixels. Photographs lie far above.
_LEAST_CONTRAST, _LEAST_STRUCTURE = 1.0, 0.15
_STRAYS, _BATCH = 0.05, 32


@dataclass(frozen=True)
class Rule:
    temperature: float
    threshold: float
    least_contrast: float
    least_structure: float

    def __call__(self, images: tf.Tensor, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        logits, (contrast, structure) = logits / self.temperature, _content(images)
        is_unsure = tf.reduce_max(tf.nn.softmax(logits), axis=1) < self.threshold
        is_empty = (contrast < self.least_contrast) | (structure < self.least_structure)
        return {"logits": logits, "abstain": is_unsure | is_empty}


def _content(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The deviation of the grey levels, and their correlation a few pixels apart, which noise lacks."""

    def mean(values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_mean(values, axis=[1, 2])

    grey = tf.reduce_mean(images, axis=3)
    grey -= tf.reduce_mean(grey, axis=[1, 2], keepdims=True)
    lag, variance = (
        min(max(min(images.shape[1:3]) // 48, 2), min(images.shape[1:3]) - 1),
        mean(grey * grey),
    )
    height, width = (side - lag for side in images.shape[1:3])
    shared = mean(grey[:, lag:] * grey[:, :height]) + mean(grey[:, :, lag:] * grey[:, :, :width])
    return tf.sqrt(variance), shared / (2 * variance + 1e-6)


class RiskTarget:
    """A `max_risk` in percent, and the images to show it on. Making it checks them, before any long work."""

    def __init__(
        self, opened: OpenModel, data: Any, columns: Sequence[str], max_risk: float, held_out: bool
    ) -> None:
        self.max_risk, self._names = max_risk, opened.classifier.class_names
        self.images = fresh_images(opened, data, columns, held_out)
        check_enough(len(self.images), max_risk / 100)
        digests = all_digests(self.images)
        self.seen = Manifest(validation=digests, spare=digests)

    def fit(self, traced: Traced, answer: Callable[[np.ndarray], np.ndarray]) -> Rule:
        """`answer` gives the logits of the very file that will be served. The fit is noted in `traced.description`."""
        if traced.scores_each_class:
            raise InputError(
                "--max_risk bounds the error of one answer for each picture, and this model may give several, by a "
                "sigmoid for each class. Leave it out, or end the model in a softmax."
            )
        images, max_risk, names = self.images, self.max_risk, self._names
        targets, rows = (
            match_classes(images, "the model", names, len(traced.class_names)).targets,
            [],
        )
        with progress("Scoring validation images", len(images)) as advance:
            for numbers in np.array_split(np.arange(len(images)), -(-len(images) // _BATCH)):
                batch = np.array(
                    [traced.framing(images.picture(number)) for number in numbers.tolist()],
                    np.float32,
                )
                rows.append((answer(batch), *_content(tf.constant(batch))))
                advance(len(numbers))
        logits, contrast, structure = map(np.concatenate, zip(*rows, strict=True))

        # All but the threshold is settled on a pilot, so that the rest are independent evidence.
        pilot, rest = np.split(
            np.random.default_rng(0).permutation(len(images)),
            [max(int(PILOT_SHARE * len(images)), 1)],
        )
        temperature = fit_temperature(logits[pilot], targets[pilot])
        # Where real pictures are flat or grainy themselves, the limits give way, but not to a stray blank.
        least_contrast = min(_LEAST_CONTRAST, float(np.quantile(contrast[pilot], _STRAYS)) / 2)
        least_structure = min(
            _LEAST_STRUCTURE, float(np.quantile(structure[pilot], _STRAYS)) - 0.05
        )
        confidences, wrong = (
            softmax(logits / np.float32(temperature)).max(axis=1),
            logits.argmax(axis=1) != targets,
        )
        confidences[(contrast < least_contrast) | (structure < least_structure)] = -1
        threshold = fit_threshold(
            confidences[pilot], confidences[rest], wrong[rest], max_risk / 100
        )

        rule, answered = (
            Rule(temperature, threshold, least_contrast, least_structure),
            confidences >= threshold,
        )
        traced.description["abstention"] = asdict(rule) | {
            "max_risk": max_risk,
            "doubt": DOUBT,
            "images": len(images),
        }
        print(
            f"With {1 - DOUBT:.0%} confidence, at most {max_risk:g}% of its answers are wrong, on pictures drawn like "
            f"these {len(images):,} validation images.\nIt answers {answered.mean():.1%} of them, and "
            f"{wrong[answered].mean():.1%} of those wrongly. Temperature {temperature:.3g}; threshold {threshold:.4g}.",
            flush=True,
        )
        return rule

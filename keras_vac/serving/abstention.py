"""An export's rule for saying "I don't know": fitted on validation images, and run inside its graph."""

import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import tensorflow as tf

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import progress
from keras_vac.data.arrays import from_arrays
from keras_vac.data.classes import match_classes
from keras_vac.data.sources import SPLITS, class_list, pooled, read_source, without_bad_files
from keras_vac.data.split import Seen, Split
from keras_vac.formats.base import softmax
from keras_vac.formats.opening import OpenModel
from keras_vac.results.risk import DOUBT, PILOT_SHARE, check_enough, fit_temperature, fit_threshold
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
    lag, variance = min(max(min(images.shape[1:3]) // 48, 2), min(images.shape[1:3]) - 1), mean(grey * grey)
    height, width = (side - lag for side in images.shape[1:3])
    shared = mean(grey[:, lag:] * grey[:, :height]) + mean(grey[:, :, lag:] * grey[:, :, :width])
    return tf.sqrt(variance), shared / (2 * variance + 1e-6)


class Bound:
    """A `max_risk` in percent, and the images to show it on. Making it checks them, before any long work."""

    def __init__(self, opened: OpenModel, data: Any, columns: Sequence[str], max_risk: float) -> None:
        self.max_risk, self._names = max_risk, opened.classifier.class_names
        self.images = _validation_images(opened, data, columns)
        check_enough(len(self.images), max_risk / 100)
        self.seen = Seen(validation=Seen.of(self.images).train)

    def fit(self, traced: Traced, answer: Callable[[np.ndarray], np.ndarray]) -> Rule:
        """`answer` gives the logits of the very file that will be served. The fit is noted in `traced.description`."""
        images, max_risk, names = self.images, self.max_risk, self._names
        targets, rows = match_classes(images, "the model", names, len(traced.class_names)).targets, []
        with progress("Scoring validation images", len(images)) as advance:
            for numbers in np.array_split(np.arange(len(images)), -(-len(images) // _BATCH)):
                batch = np.array([traced.framing(images.picture(number)) for number in numbers.tolist()], np.float32)
                rows.append((answer(batch), *_content(tf.constant(batch))))
                advance(len(numbers))
        logits, contrast, structure = map(np.concatenate, zip(*rows, strict=True))

        # All but the threshold is settled on a pilot, so that the rest are independent evidence.
        pilot, rest = np.split(
            np.random.default_rng(0).permutation(len(images)), [max(int(PILOT_SHARE * len(images)), 1)]
        )
        temperature = fit_temperature(logits[pilot], targets[pilot])
        # Where real pictures are flat or grainy themselves, the limits give way, but not to a stray blank.
        least_contrast = min(_LEAST_CONTRAST, float(np.quantile(contrast[pilot], _STRAYS)) / 2)
        least_structure = min(_LEAST_STRUCTURE, float(np.quantile(structure[pilot], _STRAYS)) - 0.05)
        confidences, wrong = softmax(logits / np.float32(temperature)).max(axis=1), logits.argmax(axis=1) != targets
        confidences[(contrast < least_contrast) | (structure < least_structure)] = -1
        threshold = fit_threshold(confidences[pilot], confidences[rest], wrong[rest], max_risk / 100)

        rule, answered = Rule(temperature, threshold, least_contrast, least_structure), confidences >= threshold
        traced.description["abstention"] = asdict(rule) | {"max_risk": max_risk, "doubt": DOUBT, "images": len(images)}
        print(
            f"With {1 - DOUBT:.0%} confidence, at most {max_risk:g}% of its answers are wrong, on pictures drawn like "
            f"these {len(images):,} validation images.\nIt answers {answered.mean():.1%} of them, and "
            f"{wrong[answered].mean():.1%} of those wrongly. Temperature {temperature:.3g}; threshold {threshold:.4g}.",
            flush=True,
        )
        return rule


def _validation_images(opened: OpenModel, data: Any, columns: Sequence[str]) -> Split:
    """Never training or test images: the data's validation split, a run's held-out images, or data that are all new."""
    if isinstance(data, tuple | list) and len(data) == 2:
        splits = {"all": from_arrays(*data)}
    elif isinstance(data, str | os.PathLike):
        kept = class_list(opened.run.config()["settings"].get("classes")) if opened.run else None
        splits = read_source(os.fspath(data), SPLITS, None, kept, columns)
    else:
        raise InputError("--max_risk is fitted on labelled validation images. Give them as --data.")
    seen, images = opened.seen, splits.get("validation")
    if images is None:
        whole = pooled(splits)
        is_trained, is_known = (seen.among(whole.digests(), split) for split in ("validation", "test"))
        if (is_known & ~is_trained).any():
            images = whole.take(np.flatnonzero(is_known & ~is_trained))
        elif "all" in splits and not is_trained.any():
            images = whole
        else:
            raise InputError(
                "The data have no validation images, and --max_risk uses neither training nor test images. Give a "
                "folder of other labelled pictures as --data, add a validation split, or train with --validate."
            )
    images = without_bad_files({"validation": images}, skip_bad_files=False)["validation"]
    digests = images.pixel_digests()
    firsts = np.sort(np.unique(digests, return_index=True)[1])  # A copy is no further evidence.
    return images.take(firsts[~seen.among(digests, "validation")[firsts]])

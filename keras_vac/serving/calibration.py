"""The pictures that calibrate int8, and those on which a converted file is held to its source."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy import special

from keras_vac._utils.errors import InputError
from keras_vac._utils.types import Images
from keras_vac.augment import Damage
from keras_vac.data.sources import (
    SPLITS,
    in_memory,
    pooled,
    read_source,
    with_test_split,
    without_bad_files,
)
from keras_vac.data.split import Split
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import framed_pictures
from keras_vac.serving.fresh_images import Data
from keras_vac.serving.traced import Traced

_TRAINING_IMAGES = 400
_VALIDATION_IMAGES = 100
_DAMAGED_SHARE = 0.5


def recorded_data(opened: OpenModel) -> str | None:
    """What a run was trained on, if that is still there."""
    if opened.run is None:
        return None
    recorded = opened.run.config().settings.data
    return recorded if recorded == "sample" or Path(recorded).exists() else None


def training_images(opened: OpenModel, data: Data, columns: Sequence[str]) -> Split:
    """Those that the model is known to have learnt from, or else the data's training part.

    They are never test images.
    """
    if not isinstance(data, str | os.PathLike):
        return in_memory(data).limited(_TRAINING_IMAGES, seed=0)
    splits = read_source(os.fspath(data), SPLITS, columns=columns)
    images = with_test_split(splits, seed=0).get("train")
    if opened.seen:
        sample = pooled(splits).limited(10 * _TRAINING_IMAGES, seed=0)
        was_trained_on = opened.seen.was_trained_on(sample.digests())
        if was_trained_on.any():
            images = sample.take(np.flatnonzero(was_trained_on))
    if images is None:
        raise InputError(
            f"{data} has no training images, and test images are never used here. "
            "Add a train folder."
        )
    images = images.limited(_TRAINING_IMAGES, seed=0)
    return without_bad_files({"train": images}, skip_bad_files=True)["train"]


@dataclass(frozen=True)
class Samples:
    """Float32 batches at the model's size.

    Attributes:
        calibration: Those from which int8 takes its ranges.
        check: Those on which the file is compared with its source.
        name: What a message calls the latter.
        are_real: False for synthetic patterns.
    """

    calibration: Images
    check: Images
    name: str
    are_real: bool = True


def samples_for(traced: Traced, training: Split | None, validation: Split | None) -> Samples:
    """From the first of those that there is, or else from the patterns that probed the model."""
    if training is not None:
        framed = framed_pictures(training, range(len(training)), traced.framing)
        shuffled = np.random.default_rng(0).permutation(framed)
        calibration = shuffled[::2]
        check = shuffled[1::2] if len(shuffled) > 1 else shuffled
        name = "training images, half of them damaged"
        return Samples(_damaged(calibration), _damaged(check), name)
    if validation is not None:
        count = min(len(validation), _VALIDATION_IMAGES)
        images = framed_pictures(validation, range(count), traced.framing).astype(np.float32)
        return Samples(images, images, "validation images")
    name = "patterns (--data gives real pictures)"
    return Samples(traced.probes, traced.probes, name, are_real=False)


def _damaged(images: Images) -> Images:
    damage = Damage(share=_DAMAGED_SHARE)
    random = np.random.default_rng(0)
    return np.array([damage.change(image, random) for image in images], np.float32)


def drift(logits: np.ndarray, expected: np.ndarray) -> float:
    """The share of the probability that has moved between classes, on average."""
    gaps = np.abs(special.softmax(logits, axis=1) - special.softmax(expected, axis=1))
    return float(gaps.sum(axis=1).mean() / 2)

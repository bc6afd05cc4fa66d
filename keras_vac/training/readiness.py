"""Refusing a model or pictures from which hardening could only make something worse."""

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac.data.quality import LEAST_SIDE, Quality, quality_of
from keras_vac.data.split import Split
from keras_vac.formats.feeding import sample_of
from keras_vac.formats.predictor import Predictor
from keras_vac.formats.scalings import distance_from_first_norm
from keras_vac.results.statistics import is_near_chance

_NAMED_CLASSES = 5
_MEASURED = 64
_USUAL_SIDE = 224
# The first norm's statistics vouch for pictures this near to them, and rule out those this far.
_FAMILIAR = 0.3
_FOREIGN = 1.0


def check_every_class(predictor: Predictor, train: Split, has_labels: bool) -> None:
    """Training would make the model forget a class that it is never shown."""
    missing = np.setdiff1d(np.arange(predictor.class_count), train.labels)
    if not len(missing):
        return
    names = [_class_name(train, label) for label in missing[:_NAMED_CLASSES]]
    if len(missing) > _NAMED_CLASSES:
        names.append("...")
    lacking = f"{len(missing)} of the model's {predictor.class_count} classes ({', '.join(names)})"
    if has_labels:
        raise InputError(
            f"The training images lack {lacking}, which it would forget. "
            "Add pictures of every class."
        )
    raise InputError(
        f"By the model's answers, these pictures lack {lacking}, which it would forget. "
        "Give good pictures of every class, like those that it trained on."
    )


def _class_name(split: Split, label: int) -> str:
    if split.class_names:
        return repr(split.class_names[label])
    return str(label)


def check_above_chance(predictor: Predictor, train: Split) -> None:
    sample = sample_of(train)
    wrong = predictor.logits_of(sample, "Trying the model").argmax(axis=1) != sample.labels
    if is_near_chance(wrong, sample.labels):
        raise InputError(
            f"The model gets {wrong.mean():.0%} of {len(sample):,} training images wrong, which is "
            "near chance, so it has nothing to keep. Check that these are its classes. If it needs "
            "preprocessing of its own, give that as Classifier(preprocess=); to teach it new "
            "classes, use train."
        )


def check_pictures_are_good(predictor: Predictor, pictures: Split) -> None:
    """With no labels the model's answers are the truth, which on bad pictures they are not."""
    sample = pictures.limited(_MEASURED, seed=0)
    quality = _median_quality(sample, predictor)
    distance = _distance_from_training(sample, predictor)
    is_familiar = distance is not None and distance < _FAMILIAR
    is_foreign = distance is not None and distance > _FOREIGN

    faults = _faults_of_detail(quality)
    if not is_familiar:
        faults = _faults_of_tone(quality) + faults
    if is_foreign and not faults:
        faults = ["unlike those that the model trained on"]
    if faults:
        raise InputError(
            f"These pictures are {' and '.join(faults)}, and have no labels, so the model would "
            "learn its own mistakes on them. Give good pictures like those that it trained on as "
            "--data, and these as --field."
        )


def _distance_from_training(sample: Split, predictor: Predictor) -> float | None:
    """None if the model has no norm whose statistics would show it."""
    opened = predictor.opened
    framed = np.stack([predictor.framing(sample.picture(index)) for index in range(len(sample))])
    inputs = opened.prepare(framed.astype(np.float32))
    return distance_from_first_norm(opened.model.keras_model, inputs)


def _median_quality(sample: Split, predictor: Predictor) -> Quality:
    picture_size, _ = sample.typical_shape()
    shortest = min(*predictor.framing.size, *picture_size)
    side = int(np.clip(shortest, LEAST_SIDE, _USUAL_SIDE))
    qualities = [quality_of(sample.picture(index), side) for index in range(len(sample))]
    return Quality(*np.median(qualities, axis=0))


def _faults_of_tone(quality: Quality) -> list[str]:
    """By limits that ordinary photographs lie well within."""
    faults = []
    if quality.brightness < 50:
        faults.append("dark")
    if quality.brightness > 200:
        faults.append("overexposed")
    if quality.contrast < 0.13:
        faults.append("low in contrast")
    return faults


def _faults_of_detail(quality: Quality) -> list[str]:
    faults = []
    if quality.sharpness < 3 or quality.streaking > 2.5:
        faults.append("blurred")
    if quality.noise > 11:
        faults.append("noisy")
    return faults

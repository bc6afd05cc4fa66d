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
_FAMILIAR, _FOREIGN = 0.3, 1.0


def check_every_class(predictor: Predictor, train: Split, has_labels: bool) -> None:
    """Training would make the model forget a class that it is never shown."""
    missing = np.setdiff1d(np.arange(predictor.class_count), train.labels)
    if not len(missing):
        return
    names = [repr(train.class_names[label]) if train.class_names else str(label) for label in missing]
    shown = ", ".join(names[:_NAMED_CLASSES]) + (", ..." if len(names) > _NAMED_CLASSES else "")
    count = f"{len(names)} of the model's {predictor.class_count} classes ({shown})"
    if has_labels:
        raise InputError(f"The training images lack {count}, which it would forget. Add pictures of every class.")
    raise InputError(
        f"By the model's answers, these pictures lack {count}, which it would forget. Give good pictures of every "
        "class, like those that it trained on."
    )


def check_above_chance(predictor: Predictor, train: Split) -> None:
    sample = sample_of(train)
    wrong = predictor.logits_of(sample, "Trying the model").argmax(axis=1) != sample.labels
    if is_near_chance(wrong, sample.labels):
        raise InputError(
            f"The model gets {wrong.mean():.0%} of {len(sample):,} training images wrong, which is near chance, so it "
            "has nothing to keep. Check that these are its classes. If it needs preprocessing of its own, give that as "
            "Classifier(preprocess=); to teach it new classes, use train."
        )


def check_pictures_are_good(predictor: Predictor, pictures: Split) -> None:
    """With no labels the model's answers are the truth, which they are not on the pictures that it fails on."""
    sample = pictures.limited(_MEASURED, seed=0)
    framed = np.stack([predictor.framing(sample.picture(index)) for index in range(len(sample))])
    opened = predictor.opened
    distance = distance_from_first_norm(opened.model.keras_model, opened.prepare(framed.astype(np.float32)))
    if distance is not None and distance < _FAMILIAR:
        faults = _faults(sample, predictor, of_tone=False)
    else:
        faults = _faults(sample, predictor, of_tone=True)
    if distance is not None and distance > _FOREIGN:
        faults = faults or ["unlike those that the model trained on"]
    if faults:
        raise InputError(
            f"These pictures are {' and '.join(faults)}, and have no labels, so the model would learn its own "
            "mistakes on them. Give good pictures like those that it trained on, or sort these into class folders."
        )


def _faults(sample: Split, predictor: Predictor, of_tone: bool) -> list[str]:
    """By limits that ordinary photographs lie well within."""
    side = int(np.clip(min(*predictor.framing.size, *sample.typical_shape()[0]), LEAST_SIDE, _USUAL_SIDE))
    usual = Quality(*np.median([quality_of(sample.picture(index), side) for index in range(len(sample))], axis=0))
    found = {
        "dark": of_tone and usual.brightness < 50,
        "overexposed": of_tone and usual.brightness > 200,
        "low in contrast": of_tone and usual.contrast < 0.13,
        "blurred": usual.sharpness < 3 or usual.streaking > 2.5,
        "noisy": usual.noise > 11,
    }
    return [fault for fault, is_found in found.items() if is_found]

"""How a program feeds the file that is being replaced, and the order of that file's classes.

Both show in how well it agrees with the new model.
"""

from dataclasses import replace

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.data.split import Split
from keras_vac.formats.feeding import flags_of, sample_of, try_scalings
from keras_vac.formats.feeding_trial import FeedingTrial, try_feeding
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import Predictor, predictor_for
from keras_vac.formats.scalings import Scaling, scalings_for
from keras_vac.results.statistics import is_near_chance
from keras_vac.serving.calibration import drift

_NAME = "the old file"
_SAME_WEIGHTS = 0.01  # Of drift.
_NEAR_THE_LEAST = 1.5


def fed_to_agree(
    old: OpenModel, new: Predictor, images: Split | None, probes: Split
) -> tuple[OpenModel, np.ndarray]:
    """The old file, fed rightly; and for each of its outputs, the new model's for that class."""
    count = predictor_for(old, probes).class_count
    if count != new.class_count:
        raise InputError(
            f"{old.source} has {count} classes, and the new model {new.class_count}. "
            "Give --like a file for the same task."
        )
    order = _order_by_names(old, new)
    is_known = old.describes_itself or old.knows_its_range
    if images is None:
        if not is_known:
            old = _scaling_by_probes(old, new, probes, order).applied_to(old)
        return old, order

    sample = sample_of(images)
    answers = new.logits_of(sample, "Asking the new model")[:, order].argmax(axis=1)
    answered = replace(sample, labels=answers, class_names=None)
    trial = try_feeding(old, answered, _NAME) if is_known else _best_trial(old, new, answered)
    _check_they_agree(trial, old)
    if trial.is_reordered:
        console.print("The old file has its classes in another order, which the new one will keep.")
    return trial.opened, order[np.argsort(trial.order)]


def _order_by_names(old: OpenModel, new: Predictor) -> np.ndarray:
    """Unchanged, unless both have the same names."""
    old_names = old.classifier.class_names or ()
    new_names = new.opened.classifier.class_names or ()
    if len(set(old_names)) != new.class_count or set(old_names) != set(new_names):
        return np.arange(new.class_count)
    return np.array([new_names.index(name) for name in old_names])


def _best_trial(old: OpenModel, new: Predictor, answered: Split) -> FeedingTrial:
    trials = try_scalings(old, scalings_for(old.framing()), answered, _NAME)
    leader = min(trials.values(), key=lambda trial: trial.losses.mean())
    _check_they_agree(leader, old)
    close = {scaling: one for scaling, one in trials.items() if not leader.clearly_beats(one)}
    plausible = []
    for scaling, trial in close.items():
        if not any(other.cures_saturation_of(trial) for other in close.values()):
            plausible.append(scaling)

    inherited = _inherited_scaling(new, plausible)
    if inherited:
        return trials[inherited]
    if len(plausible) > 1:
        raise _cannot_tell(old, plausible, "")
    return trials[plausible[0]]


def _scaling_by_probes(old: OpenModel, new: Predictor, probes: Split, order: np.ndarray) -> Scaling:
    expected = new.logits_of(probes, "Asking the new model")[:, order]
    drifts = {}
    for scaling in scalings_for(old.framing()):
        predictor = predictor_for(scaling.applied_to(old), probes)
        drifts[scaling] = drift(predictor.logits_of(probes, f"Trying {_NAME}"), expected)
    limit = _NEAR_THE_LEAST * min(drifts.values()) + _SAME_WEIGHTS
    close = [scaling for scaling in drifts if drifts[scaling] <= limit]

    inherited = _inherited_scaling(new, close)
    if inherited:
        return inherited
    if len(close) > 1 or drifts[close[0]] > _SAME_WEIGHTS:
        raise _cannot_tell(old, list(drifts), "--data, or ")
    return close[0]


def _inherited_scaling(new: Predictor, scalings: list[Scaling]) -> Scaling | None:
    """The new model's own. Unless it is a network of ours, the old file is likely its ancestor."""
    opened = new.opened
    if opened.run and opened.run.config().feeding is None:
        return None
    if opened.describes_itself and not opened.run:
        return None
    own = opened.classifier
    for scaling in scalings:
        other = scaling.applied_to(opened).classifier
        if other.value_range == own.value_range and other.preprocess is own.preprocess:
            return scaling
    return None


def _cannot_tell(old: OpenModel, scalings: list[Scaling], other_cure: str) -> InputError:
    return InputError(
        f"Cannot tell what range of pixels your program gives {old.source}. Give {other_cure}one "
        f"of {flags_of(scalings)}; in Python, like=Classifier(path, value_range=(0, 1))."
    )


def _check_they_agree(trial: FeedingTrial, old: OpenModel) -> None:
    targets = trial.classes.targets
    if trial.wrong.mean() > 0.5 and is_near_chance(trial.wrong, targets):
        raise InputError(
            f"{old.source} agrees with the new model on only {1 - trial.wrong.mean():.0%} of "
            f"{len(targets):,} pictures. Give --like a file for the same task, and its "
            "--value_range or --preprocess if it takes an unusual one."
        )

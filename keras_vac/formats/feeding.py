"""Finding how a model that was made elsewhere is fed: the scale of its pixels, its resizing, its order of classes."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.data.classes import Classes, OtherClasses, match_classes
from keras_vac.data.split import Split
from keras_vac.formats.base import NotFinite
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.predictor import predictor_for
from keras_vac.formats.scalings import SCALINGS, Scaling, scaling_in_layers, scalings_for
from keras_vac.results.statistics import brier_scores, is_near_chance, sign_test

_SAMPLE, _FOR_EACH_CLASS, _LARGEST_SAMPLE = 256, 4, 2000
_SIGNIFICANCE = 0.01
_CLEAR_DEVIATIONS = 2.5
_MOST_CLASSES = 0.8
_CERTAIN, _MOSTLY, _CONFIDENT = 1 - 1e-6, 0.9, 0.7


@dataclass(frozen=True)
class Feeding:
    """A model that is fed in one way, and how it then does on a sample.

    Attributes:
        order: For each class, the output that answers for it. It is `arange` unless the outputs are clearly shuffled.
        wrong: Which pictures it gets wrong, in that order of outputs.
        losses: Each picture's Brier score, which tells two feedings apart sooner than the mistakes do.
        confidences: The probability of each answer.
        notes: Lines that tell the user why it was chosen.
    """

    opened: OpenModel
    classes: Classes
    order: np.ndarray
    wrong: np.ndarray
    losses: np.ndarray
    confidences: np.ndarray
    notes: tuple[str, ...] = ()

    @property
    def is_saturated(self) -> bool:
        """Pixels that are far too large can leave a ReLU network's answers as they were, but make it sure of all."""
        return bool(np.mean(self.confidences > _CERTAIN) > _MOSTLY)

    def replaces(self, other: "Feeding") -> bool:
        """Whether `other` is saturated, and this does as well without being so."""
        is_sound = not self.is_saturated and self.confidences.mean() > _CONFIDENT
        return other.is_saturated and is_sound and sign_test(self.wrong, other.wrong) > 0.1

    def clearly_beats(self, other: "Feeding") -> bool:
        targets = self.classes.targets
        # A feeding that gives one answer to everything can have few mistakes, where one class is most of the sample.
        if (
            self.wrong.sum() >= other.wrong.sum()
            or np.ptp(targets) == 0
            or is_near_chance(self.wrong, targets)
        ):
            return False
        gains = other.losses - self.losses
        is_surer = gains.mean() > _CLEAR_DEVIATIONS * gains.std() / np.sqrt(len(gains))
        return is_surer or sign_test(other.wrong, self.wrong) < _SIGNIFICANCE


def sample_of(images: Split) -> Split:
    count = np.clip(_FOR_EACH_CLASS * len(np.unique(images.labels)), _SAMPLE, _LARGEST_SAMPLE)
    return images.limited(int(count), seed=0)


def fed_by_labels(opened: OpenModel, images: Split, name: str = "the model") -> OpenModel:
    """Try the usual feedings on labelled pictures, where the user named none. Refuse outputs in another order."""
    if opened.describes_itself:
        return opened
    sample = sample_of(images)
    best = (
        _tried(opened, sample, name)
        if opened.knows_its_range
        else _best_scaling(opened, images, name)
    )
    if not opened.classifier.names_its_resize and _has_other_proportions(sample, opened):
        squashing = replace(
            best.opened, classifier=replace(best.opened.classifier, resize="squash")
        )
        squashed = _tried(squashing, sample, name)
        if squashed.clearly_beats(best):
            note = _comparison(
                name, "squashed pictures (--resize=squash)", squashed, "cropped ones", best
            )
            best = replace(squashed, notes=(*best.notes, note))
    _check_order(best, name, is_named=images.class_names is not None)
    for note in best.notes:
        console.print(note)
    return best.opened


def fed_by_its_file(opened: OpenModel, images: Split | None = None) -> OpenModel:
    """With no labels, go by what the model shows of itself, or else ask. `images` give a size if it states none."""
    if opened.describes_itself or opened.knows_its_range:
        return opened
    framing = opened.framing(*images.typical_shape()) if images else opened.framing()
    scaling = scaling_in_layers(opened, framing)
    if scaling is None:
        choices = ", ".join(
            f"{one.flag} for {one.name}" if one.family else one.flag
            for one in scalings_for(framing)
        )
        raise InputError(
            f"Nothing in {opened.source or 'the model'} shows the range of pixels that it takes, and there are no "
            f"labels to try it on. Give one of {choices}; in Python, Classifier(model, value_range=(0, 255))."
        )
    if scaling != SCALINGS[0]:
        console.print(_by_layers("the model", scaling))
    return scaling.applied_to(opened)


def fed_by_any_labels(opened: OpenModel, images: Split | None) -> OpenModel:
    """For pictures that only calibrate a model, whose labels may be absent or of another task."""
    if images is not None and np.ptp(images.labels) > 0:
        with suppress(OtherClasses):
            return fed_by_labels(opened, images)
    return fed_by_its_file(opened)


def _best_scaling(opened: OpenModel, images: Split, name: str) -> Feeding:
    sample = sample_of(images)
    framing = opened.framing(*sample.typical_shape())
    feedings = _tried_scalings(opened, scalings_for(framing), sample, name)
    shown = scaling_in_layers(opened, framing)
    usual = shown if shown in feedings else next(iter(feedings))

    # A close call is made again on more pictures.
    leader = min(feedings.values(), key=lambda feeding: feeding.losses.mean())
    close = [
        scaling
        for scaling, one in feedings.items()
        if one.wrong.any() and not leader.clearly_beats(one)
    ]
    if len(close) > 1 and shown not in close and len(images) > len(sample):
        finalists = list(dict.fromkeys([usual, *close]))
        feedings = _tried_scalings(opened, finalists, images.limited(_LARGEST_SAMPLE, seed=0), name)

    better = [
        scaling
        for scaling, feeding in feedings.items()
        if feeding.clearly_beats(feedings[usual])
        or (usual != shown and feeding.replaces(feedings[usual]))
    ]
    # Where several make no mistake, the surest is only the one with the most contrast, so the commonest is taken.
    best = min(
        better,
        key=lambda one: feedings[one].wrong.any() * feedings[one].losses.mean(),
        default=usual,
    )
    if best != usual:
        note = _comparison(
            name, f"{best.name} ({best.flag})", feedings[best], usual.name, feedings[usual]
        )
        return replace(feedings[best], notes=(note,))
    if best != SCALINGS[0]:
        return replace(feedings[best], notes=(_by_layers(name, best),))
    return feedings[best]


def _tried_scalings(
    opened: OpenModel, scalings: Sequence[Scaling], sample: Split, name: str
) -> dict[Scaling, Feeding]:
    """Without those that make the model overflow."""
    feedings = {}
    faults = []
    for scaling in scalings:
        try:
            feedings[scaling] = _tried(scaling.applied_to(opened), sample, name)
        except NotFinite as fault:
            faults.append(fault)
    if not feedings:
        raise faults[0]
    return feedings


def _tried(opened: OpenModel, sample: Split, name: str) -> Feeding:
    predictor = predictor_for(opened, sample)
    classes = match_classes(sample, name, opened.classifier.class_names, predictor.class_count)
    probabilities = special.softmax(predictor.logits_of(sample, f"Trying {name}"), axis=1)
    answers = probabilities.argmax(axis=1)
    order = _order_of_outputs(classes.targets, answers, predictor.class_count)
    targets = order[classes.targets]
    return Feeding(
        opened,
        classes,
        order,
        answers != targets,
        brier_scores(probabilities, targets),
        probabilities.max(axis=1),
    )


def _order_of_outputs(targets: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """Some order always fits a confusion matrix better, so each half of the pictures judges the other half's."""
    unchanged = np.arange(count)
    is_odd = np.zeros(len(targets), bool)
    is_odd[np.argsort(targets, kind="stable")[1::2]] = True
    wrong = np.zeros(len(targets), bool)
    for half in (is_odd, ~is_odd):
        order = _best_order(targets[~half], answers[~half], count)
        wrong[half] = answers[half] != order[targets[half]]
    if sign_test(answers != targets, wrong) > _SIGNIFICANCE:
        return unchanged

    order = _best_order(targets, answers, count)
    hits_before = np.bincount(targets, answers == targets, count)
    hits_after = np.bincount(targets, answers == order[targets], count)
    sizes = np.bincount(targets, minlength=count)
    gains = (hits_after > hits_before)[order != unchanged]
    is_learnt = (hits_after * np.count_nonzero(sizes) > sizes)[sizes > 0]
    # A model that is merely bad lumps classes together, and no order then helps them all.
    if gains.sum() < _MOST_CLASSES * len(gains) or is_learnt.mean() < _MOST_CLASSES:
        return unchanged
    return order


def _best_order(targets: np.ndarray, answers: np.ndarray, count: int) -> np.ndarray:
    """Only classes that have pictures trade places."""
    present = np.unique(targets)
    counted = np.isin(answers, present)
    confusions = np.eye(len(present)) / 2  # A tie leaves a class where it is.
    np.add.at(
        confusions,
        (np.searchsorted(present, targets[counted]), np.searchsorted(present, answers[counted])),
        1,
    )
    order = np.arange(count)
    order[present] = present[optimize.linear_sum_assignment(confusions, maximize=True)[1]]
    return order


def _check_order(feeding: Feeding, name: str, is_named: bool) -> None:
    if (feeding.order == np.arange(len(feeding.order))).all():
        return
    names = [feeding.classes.names[place] for place in np.argsort(feeding.order)]
    if is_named:
        cure = (
            f"Give {_class_names_flag(names)}, or in Python that list as Classifier(class_names=)."
        )
    else:
        cure = f"Renumber the labels: 0, 1 and so on become {', '.join(map(str, feeding.order))}."
    raise InputError(
        f"The outputs of {name} are in another order than the data's classes: reordered, it gets "
        f"{1 - feeding.wrong.mean():.0%} of {len(feeding.wrong):,} pictures right. {cure}"
    )


def _class_names_flag(names: Sequence[str]) -> str:
    if any("," in name for name in names):
        return f"--class_names a text file with the lines {' | '.join(names)}"
    return f"--class_names={shlex.quote(','.join(names))}"


def _has_other_proportions(sample: Split, opened: OpenModel) -> bool:
    height, width = opened.framing(*sample.typical_shape()).size
    shapes = (sample.picture(index).shape for index in range(0, len(sample), 8))
    return any(shape[0] * width != shape[1] * height for shape in shapes)


def _by_layers(name: str, scaling: Scaling) -> str:
    return f"Feeding {name} {scaling.name} ({scaling.flag}), as its first layers show."


def _comparison(name: str, chosen: str, feeding: Feeding, other: str, beaten: Feeding) -> str:
    saturation = ", which saturates it" if beaten.is_saturated else ""
    return (
        f"Feeding {name} {chosen}: it then gets {feeding.wrong.mean():.0%} of {len(feeding.wrong):,} pictures wrong, "
        f"against {beaten.wrong.mean():.0%} with {other}{saturation}."
    )

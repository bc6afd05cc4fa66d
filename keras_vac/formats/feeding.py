"""Finding how a model from elsewhere is fed: its scale of pixels, resizing and order of classes."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from keras_vac._utils.errors import InputError
from keras_vac._utils.progress import console
from keras_vac.data.classes import OtherClasses
from keras_vac.data.split import Split
from keras_vac.formats.base import NotFinite
from keras_vac.formats.feeding_trial import FeedingTrial, try_feeding
from keras_vac.formats.opening import OpenModel
from keras_vac.formats.scalings import UNSCALED, Scaling, scaling_in_layers, scalings_for
from keras_vac.images.sampling import SAMPLING_MODES

_PICTURES_PER_CLASS = 4
_SMALLEST_SAMPLE = 256
_LARGEST_SAMPLE = 2000

_Trials = dict[Scaling, FeedingTrial]


def sample_of(images: Split) -> Split:
    class_count = len(np.unique(images.labels))
    count = np.clip(_PICTURES_PER_CLASS * class_count, _SMALLEST_SAMPLE, _LARGEST_SAMPLE)
    return images.limited(int(count), seed=0)


def fed_by_labels(opened: OpenModel, images: Split, name: str = "the model") -> OpenModel:
    """Try the usual feedings on labelled pictures, where the user named none.

    A model whose outputs are in another order than the classes is refused.
    """
    if opened.describes_itself:
        return opened
    sample = sample_of(images)
    if opened.knows_its_range:
        best = try_feeding(opened, sample, name)
    else:
        best = _best_scaling(opened, images, sample, name)
    if not opened.classifier.names_its_resize:
        best = _best_resizing(best, images, name)
    _check_order(best, name, has_class_names=images.class_names is not None)
    for note in best.notes:
        console.print(note)
    return best.opened


def fed_by_its_file(opened: OpenModel, images: Split | None = None) -> OpenModel:
    """With no labels, go by what the model shows of itself, or else ask.

    `images` give a size if it states none.
    """
    if opened.describes_itself or opened.knows_its_range:
        return opened
    framing = opened.framing(*images.typical_shape()) if images else opened.framing()
    scaling = scaling_in_layers(opened, framing)
    if scaling is None:
        raise InputError(
            f"Nothing in {opened.source or 'the model'} shows the range of pixels that it takes, "
            f"and there are no labels to try it on. Give one of {flags_of(scalings_for(framing))}"
            "; in Python, Classifier(model, value_range=(0, 255))."
        )
    if scaling != UNSCALED:
        console.print(_note_on_layers("the model", scaling))
    return scaling.applied_to(opened)


def fed_by_any_labels(opened: OpenModel, images: Split | None) -> OpenModel:
    """For pictures that only calibrate a model, whose labels may be absent or of another task."""
    if images is not None and np.ptp(images.labels) > 0:
        with suppress(OtherClasses):
            return fed_by_labels(opened, images)
    return fed_by_its_file(opened)


def _best_scaling(opened: OpenModel, images: Split, sample: Split, name: str) -> FeedingTrial:
    """The scaling that its layers show, or else the commonest, unless another is clearly better."""
    framing = opened.framing(*sample.typical_shape())
    trials = try_scalings(opened, scalings_for(framing), sample, name)
    shown = scaling_in_layers(opened, framing)
    default = shown if shown in trials else next(iter(trials))

    # A close call is made again on more pictures.
    close = _close_to_the_best(trials)
    if len(close) > 1 and shown not in close and len(images) > len(sample):
        rivals = [scaling for scaling in close if scaling != default]
        larger_sample = images.limited(_LARGEST_SAMPLE, seed=0)
        trials = try_scalings(opened, [default, *rivals], larger_sample, name)

    better = _better_than(default, trials, is_shown=default == shown)
    if better:
        in_order = [scaling for scaling in better if not trials[scaling].is_reordered]
        best = min(in_order or better, key=lambda scaling: _loss_unless_flawless(trials[scaling]))
        chosen = f"{best.name} ({best.flag})"
        note = _note_on_comparison(name, chosen, trials[best], default.name, trials[default])
        return replace(trials[best], notes=(note,))
    if default != UNSCALED:
        return replace(trials[default], notes=(_note_on_layers(name, default),))
    return trials[default]


def try_scalings(
    opened: OpenModel, scalings: Sequence[Scaling], sample: Split, name: str
) -> _Trials:
    """Those that make the model overflow are left out."""
    trials = {}
    overflows = []
    for scaling in scalings:
        try:
            trials[scaling] = try_feeding(scaling.applied_to(opened), sample, name)
        except NotFinite as overflow:
            overflows.append(overflow)
    if not trials:
        raise overflows[0]
    return trials


def _close_to_the_best(trials: _Trials) -> list[Scaling]:
    """Those that make mistakes, and that the one with the lowest loss does not clearly beat."""
    leader = min(trials.values(), key=lambda trial: trial.losses.mean())
    close = []
    for scaling, trial in trials.items():
        if trial.wrong.any() and not leader.clearly_beats(trial):
            close.append(scaling)
    return close


def _better_than(default: Scaling, trials: _Trials, is_shown: bool) -> list[Scaling]:
    """Saturation does not count against a default that the model's layers show."""
    better = []
    for scaling, trial in trials.items():
        cures_saturation = not is_shown and trial.cures_saturation_of(trials[default])
        if cures_saturation or trial.clearly_beats(trials[default]):
            better.append(scaling)
    return better


def _loss_unless_flawless(trial: FeedingTrial) -> float:
    """Of several that make no mistake, the surest is only the one with the most contrast.

    So they tie, and the commonest is taken.
    """
    if not trial.wrong.any():
        return 0.0
    return trial.losses.mean()


def _other_resizings(sample: Split, opened: OpenModel) -> list[str]:
    """The modes that would give other pixels than a crop."""
    model_height, model_width = opened.framing(*sample.typical_shape()).size
    sizes = {sample.picture(index).shape[:2] for index in range(0, len(sample), 8)}
    if any(height * model_width != width * model_height for height, width in sizes):
        return ["squash", *SAMPLING_MODES]
    if sizes != {(model_height, model_width)}:
        return [*SAMPLING_MODES]
    return []


def _best_resizing(cropped: FeedingTrial, images: Split, name: str) -> FeedingTrial:
    """A crop, unless another mode is clearly better."""
    modes = _other_resizings(cropped.sample, cropped.opened)
    trials = [try_feeding(_resizing(cropped.opened, mode), cropped.sample, name) for mode in modes]
    best = min([cropped, *trials], key=_loss_unless_flawless)
    default = cropped
    is_close = best.wrong.sum() < cropped.wrong.sum() and not best.clearly_beats(cropped)
    if is_close and len(images) > len(cropped.sample):
        larger_sample = images.limited(_LARGEST_SAMPLE, seed=0)
        best = try_feeding(best.opened, larger_sample, name)
        default = try_feeding(cropped.opened, larger_sample, name)
    if not best.clearly_beats(default):
        return cropped
    chosen = f"squashed pictures (--resize={best.opened.classifier.resize})"
    note = _note_on_comparison(name, chosen, best, "cropped ones", default)
    return replace(best, notes=(*cropped.notes, note))


def _resizing(opened: OpenModel, mode: str) -> OpenModel:
    return replace(opened, classifier=replace(opened.classifier, resize=mode))


def _check_order(trial: FeedingTrial, name: str, has_class_names: bool) -> None:
    if not trial.is_reordered:
        return
    if has_class_names:
        names = [trial.classes.names[index] for index in np.argsort(trial.order)]
        flag = _class_names_flag(names)
        advice = f"Give {flag}, or in Python that list as Classifier(class_names=)."
    else:
        numbers = ", ".join(str(number) for number in trial.order)
        advice = f"Renumber the labels: 0, 1 and so on become {numbers}."
    raise InputError(
        f"The outputs of {name} are in another order than the data's classes: reordered, it gets "
        f"{1 - trial.wrong.mean():.0%} of {len(trial.wrong):,} pictures right. {advice}"
    )


def _class_names_flag(names: Sequence[str]) -> str:
    if any("," in name for name in names):
        return f"--class_names a text file with the lines {' | '.join(names)}"
    return f"--class_names={shlex.quote(','.join(names))}"


def flags_of(scalings: Sequence[Scaling]) -> str:
    flags = []
    for scaling in scalings:
        if scaling.family:
            flags.append(f"{scaling.flag} for {scaling.name}")
        else:
            flags.append(scaling.flag)
    return ", ".join(flags)


def _note_on_layers(name: str, scaling: Scaling) -> str:
    return f"Feeding {name} {scaling.name} ({scaling.flag}), as its first layers show."


def _note_on_comparison(
    name: str, chosen: str, winner: FeedingTrial, other: str, loser: FeedingTrial
) -> str:
    saturation = ", which saturates it" if loser.is_saturated else ""
    return (
        f"Feeding {name} {chosen}: it then gets {winner.wrong.mean():.0%} of {len(winner.wrong):,} "
        f"pictures wrong, against {loser.wrong.mean():.0%} with {other}{saturation}."
    )

"""The figures on the clean images, which every evaluation gives."""

import numpy as np

from keras_vac.data.folder import files_of
from keras_vac.evaluation.suites.base import Suite, error_percent
from keras_vac.evaluation.trial import Trial
from keras_vac.formats.predictor import ONE_LABEL
from keras_vac.images.framing import thumbnail
from keras_vac.results.schema import Bin, Calibration, ClassError, Clean, Error, Mistake
from keras_vac.results.statistics import (
    balanced_interval,
    design_effect,
    error_interval,
    is_near_chance,
    pack_counts,
    pack_numbers,
)

_CALIBRATION_BINS = 15
_PICTURED_MISTAKES = 6
_ADVICE_FOR_A_RUN = (
    "Look in its history.csv: it may need more epochs, more images or another learning rate. "
    "If it learned there, check that these images and labels are like those that it trained on."
)
_ADVICE_FOR_OTHERS = (
    "Check its classes and class order (class_names), and how it is fed (value_range, preprocess)."
)


class CleanSuite(Suite):
    key = "clean"

    def block(self, trial: Trial) -> Clean:
        _add_hints(trial)
        wrong = trial.wrong()
        # The figures are for the classes that have images, and `labels` numbers those alone.
        present, labels, sizes = np.unique(
            trial.classes.targets, return_inverse=True, return_counts=True
        )
        names = [trial.classes.names[number] for number in present.tolist()]
        mistakes = np.bincount(labels, weights=wrong).astype(int)
        effect = design_effect(wrong, trial.groups)
        return {
            **error_of(trial),
            "balanced_error": float(100 * np.mean(mistakes / sizes)),
            "balanced_interval": balanced_interval(mistakes / effect, sizes / effect),
            "classes": _class_errors(names, mistakes, sizes),
            "calibration": _calibration(trial.confidences, right=~wrong),
            "per_image": pack_counts(wrong),
            "labels": pack_numbers(labels),
            "mistakes": _mistakes(trial),
        }


def error_of(trial: Trial) -> Error:
    """On the trial's images as they are."""
    wrong = trial.wrong()
    return {
        "error": error_percent(wrong),
        "interval": error_interval(wrong, trial.groups),
        "images": len(wrong),
    }


def _add_hints(trial: Trial) -> None:
    if trial.predictor.scores_each_class:
        trial.hints.append(ONE_LABEL)
    if is_near_chance(trial.wrong(), trial.classes.targets):
        trial.hints.append(_near_chance_hint(trial))


def _near_chance_hint(trial: Trial) -> str:
    accuracy = 1 - float(trial.wrong().mean())
    class_count = len(np.unique(trial.classes.targets))
    chance = 1 / max(class_count, 2)
    # A run records its own range and classes, so those are not to blame.
    advice = _ADVICE_FOR_A_RUN if trial.opened.run else _ADVICE_FOR_OTHERS
    return f"Clean accuracy is {accuracy:.1%}, near chance ({chance:.1%}) or below it. {advice}"


def _class_errors(names: list[str], mistakes: np.ndarray, sizes: np.ndarray) -> list[ClassError]:
    return [
        {"name": name, "images": int(size), "error": float(100 * count / size)}
        for name, count, size in zip(names, mistakes, sizes, strict=True)
    ]


def _calibration(confidences: np.ndarray, right: np.ndarray) -> Calibration:
    """Expected calibration error.

    It is the gap between confidence and accuracy in equal bins, weighted by their images.
    """
    bin_numbers = np.minimum((confidences * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    bins: list[Bin] = []
    weighted_gaps = []
    for number in np.unique(bin_numbers):
        in_bin = bin_numbers == number
        confidence = 100 * float(confidences[in_bin].mean())
        accuracy = 100 * float(right[in_bin].mean())
        images = int(in_bin.sum())
        bins.append({"confidence": confidence, "accuracy": accuracy, "images": images})
        weighted_gaps.append(abs(confidence - accuracy) * images)
    return {"ece": sum(weighted_gaps) / len(right), "bins": bins}


def _mistakes(trial: Trial) -> list[Mistake]:
    """The most confident first."""
    numbers = np.flatnonzero(trial.wrong())
    order = np.argsort(-trial.confidences[numbers], kind="stable")
    numbers = numbers[order]
    files = files_of(trial.images.take(numbers))
    targets, names = trial.classes

    mistakes = []
    for rank, number in enumerate(numbers.tolist()):
        mistake: Mistake = {
            "index": int(trial.images.rows[number]),
            "file": files[rank].as_posix() if files else None,
            "label": names[targets[number]],
            "prediction": names[trial.answers[number]],
            "confidence": round(100 * float(trial.confidences[number]), 2),
        }
        if rank < _PICTURED_MISTAKES:
            mistake["picture"] = thumbnail(trial.framed([number])[0])
        mistakes.append(mistake)
    return mistakes

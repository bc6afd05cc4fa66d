"""What every evaluation gives: the clean error, how the model was trained, and whether its export serves alike."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from keras_vac._utils.progress import progress
from keras_vac.data.folder import files_of
from keras_vac.evaluation.scoring import Trial
from keras_vac.evaluation.suites.base import Suite
from keras_vac.formats.predictor import ONE_LABEL, Predictor
from keras_vac.images.decode import decode
from keras_vac.images.framing import PIXEL_RANGE, thumbnail
from keras_vac.results.schema import (
    Bin,
    Calibration,
    Clean,
    Disagreement,
    Error,
    Mistake,
    Serving,
    TrainedOn,
    Training,
)
from keras_vac.results.statistics import (
    balanced_interval,
    design_effect,
    error_interval,
    is_near_chance,
    pack_counts,
    pack_numbers,
)

_CALIBRATION_BINS, _PICTURED_MISTAKES = 15, 6


class CleanSuite(Suite):
    key = "clean"

    def block(self, trial: Trial) -> Clean:
        wrong, (targets, names) = trial.wrong(), trial.classes
        sizes, mistakes = np.bincount(targets), np.bincount(targets, wrong).astype(int)
        present = np.flatnonzero(sizes)
        effect = design_effect(wrong, trial.groups)
        trial.hints += [ONE_LABEL] if trial.predictor.scores_each_class else []
        trial.hints += chance_hints(trial)
        return {
            **error_of(trial),
            "balanced_error": float(100 * np.mean(mistakes[present] / sizes[present])),
            "balanced_interval": balanced_interval(
                mistakes[present] / effect, sizes[present] / effect
            ),
            "classes": [
                {
                    "name": names[c],
                    "images": int(sizes[c]),
                    "error": float(100 * mistakes[c] / sizes[c]),
                }
                for c in present.tolist()
            ],
            "calibration": _calibration(trial.confidences, right=~wrong),
            "per_image": pack_counts(wrong),
            "labels": pack_numbers(np.searchsorted(present, targets)),
            "mistakes": _mistakes(trial),
        }


def _mistakes(trial: Trial) -> list[Mistake]:
    """The most confident first."""
    numbers, (targets, names) = np.flatnonzero(trial.wrong()), trial.classes
    numbers = numbers[np.argsort(-trial.confidences[numbers], kind="stable")]
    files, mistakes = files_of(trial.images.take(numbers)), list[Mistake]()
    for place, number in enumerate(numbers.tolist()):
        mistakes.append(
            {
                "index": int(trial.images.rows[number]),
                "file": files[place].as_posix() if files else None,
                "label": names[targets[number]],
                "prediction": names[trial.answers[number]],
                "confidence": round(100 * float(trial.confidences[number]), 2),
            }
        )
        if place < _PICTURED_MISTAKES:
            mistakes[-1]["picture"] = thumbnail(trial.framed([number])[0])
    return mistakes


class TrainingSuite(Suite):
    key = "training"

    def block(self, trial: Trial) -> Training | None:
        if not (run := trial.opened.run):
            return None
        settings, mixes = run.config().settings, [mix or {"0": 1.0} for mix in run.blur_mixes()]
        return {"curriculum": settings.curriculum, "epochs": settings.epochs, "mix": mixes}


class OverlapSuite(Suite):
    key = "trained_on"

    def block(self, trial: Trial) -> TrainedOn | None:
        return trial.opened.trained_on or None


def error_of(trial: Trial) -> Error:
    wrong = trial.wrong()
    error = 100 * int(wrong.sum()) / len(wrong)
    return {"error": error, "interval": error_interval(wrong, trial.groups), "images": len(wrong)}


def chance_hints(trial: Trial) -> list[str]:
    accuracy, chance = (
        1 - float(trial.wrong().mean()),
        1 / max(len(np.unique(trial.classes.targets)), 2),
    )
    if not is_near_chance(trial.wrong(), trial.classes.targets):
        return []
    advice = (
        "Look in its history.csv: it may need more epochs, more images or another learning rate. "
        "If it learned there, check that these images and labels are like those that it trained on."
        if trial.opened.run  # A run records its own range and classes.
        else "Check its classes and class order (class_names), and how it is fed (value_range, preprocess)."
    )
    return [f"Clean accuracy is {accuracy:.1%}, near chance ({chance:.1%}) or below it. {advice}"]


def _calibration(confidences: np.ndarray, right: np.ndarray) -> Calibration:
    """Expected calibration error: the gap between confidence and accuracy in equal bins, weighted by their images."""
    places = np.minimum((confidences * _CALIBRATION_BINS).astype(int), _CALIBRATION_BINS - 1)
    bins: list[Bin] = []
    for own in (places == place for place in np.unique(places)):
        confidence, accuracy = (100 * float(values[own].mean()) for values in (confidences, right))
        bins.append({"confidence": confidence, "accuracy": accuracy, "images": int(own.sum())})
    gaps = sum(abs(one["confidence"] - one["accuracy"]) * one["images"] for one in bins)
    return {"ece": gaps / len(right), "bins": bins}


_FILES_IN_A_BATCH = 32


class ServingSuite(Suite):
    """For files, and for our own exports unless they were scored with some handling that their graph lacks."""

    key = "serving"

    def other_predictions(self, trial: Trial) -> float:
        return len(_served_files(trial))

    def block(self, trial: Trial) -> Serving | None:
        files = _served_files(trial)
        return (
            {"files": len(files), "disagreements": list(_disagreements(trial, files))}
            if files
            else None
        )


def _served_files(trial: Trial) -> Sequence[Path]:
    classifier = trial.opened.classifier
    is_as_served = classifier.value_range == PIXEL_RANGE and classifier.preprocess is None
    return (
        (files_of(trial.images) or ()) if trial.opened.model.serves_files and is_as_served else ()
    )


def _disagreements(trial: Trial, files: Sequence[Path]) -> Iterator[Disagreement]:
    names, model = trial.classes.names, cast(Any, trial.opened.model)
    with progress("Serving files", len(files)) as advance:
        for start in range(0, len(files), _FILES_IN_A_BATCH):
            contents = [path.read_bytes() for path in files[start : start + _FILES_IN_A_BATCH]]
            answers = model.answers_to_files(contents)
            for index, (content, answer) in enumerate(zip(contents, answers, strict=True), start):
                evaluated = names[trial.answers[index]]
                served = None if isinstance(answer, str) else names[answer.argmax()]
                if served != evaluated:
                    cause = (
                        answer
                        if isinstance(answer, str)
                        else _gap(trial.predictor, content, answer)
                    )
                    yield {
                        "file": files[index].as_posix(),
                        "evaluated": evaluated,
                        "served": served,
                        "cause": cause,
                    }
            advance(len(contents))


def _gap(predictor: Predictor, content: bytes, served: np.ndarray) -> str:
    pixels = predictor.framing(decode(content))
    logits = predictor.logits(pixels[None])[0]
    second, best = np.sort(logits)[-2:]
    gap = f"The logits differ by up to {np.abs(served - logits).max():.3g}, and the best led by {best - second:.3g}."
    decoded = cast(Any, predictor.opened.model).pixels_of_file(content)
    if decoded is None:
        return f"{gap} This export is from a release that misread rotated and some other files; export it again."
    if decoded.shape != pixels.shape:
        return f"{gap} The export takes another size."
    return f"{gap} The pixels differ by up to {np.abs(decoded - pixels).max():.0f} grey levels."

"""`evaluate`: open the models, check everything, then score them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_vac.data.folder import files_of
from keras_vac.data.sources import without_bad_files
from keras_vac.data.split import Split
from keras_vac.errors import check_whole
from keras_vac.evaluation.cells import DEFAULT_SUITES, checked_suites
from keras_vac.evaluation.classes import match_classes
from keras_vac.evaluation.ecpe_suite import ecpe_block, models_to_look_inside
from keras_vac.evaluation.held_out import images_to_score
from keras_vac.evaluation.naming import by_name
from keras_vac.evaluation.predictor import Predictor
from keras_vac.evaluation.results import Results
from keras_vac.evaluation.scoring import score
from keras_vac.evaluation.serving_check import serves_files, serving_block
from keras_vac.evaluation.tally import Tally
from keras_vac.images.framing import Framing
from keras_vac.report import FORMAT
from keras_vac.runs import RunFolder
from keras_vac.serving.opening import OpenModel, open_model
from keras_vac.versions import versions

_SAMPLES = 16


def evaluate(
    models: Any,
    data: Any,
    suites: Iterable[str] = DEFAULT_SUITES,
    *,
    limit: int | None = None,
    seed: int = 0,
    split: str = "test",
    batch_size: int | None = None,
    data_dir: str | None = None,
    skip_bad_files: bool = False,
) -> Results:
    """Score models on the same images, clean and changed. Errors come with 95% intervals.

    Args:
        models: `{name: model}`, a list, or one model. Each is a Keras model, a function, a `Classifier`, or the path of
            a SavedModel, a `.keras` file or a run folder, which stands for its SavedModel.
        data: `(images, labels)`, a `tf.data.Dataset`, a folder of images, an `.npz` file, a TFDS name, or "sample".
        suites: Any of "clean", "corruptions", "ecpe", and the sweeps "translation", "rotation", "brightness",
            "contrast", "blur", "gamma", "saturation" and "hue". "clean" is always scored.
        limit: Score a class-balanced subset of this many images.
        seed: Decides that subset, and the corruptions' random draws.
        split: "test", "validation" or "train", for data that have splits.
        batch_size: Images in each call of a model. The default follows their size; it changes no image.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
    """
    suites = checked_suites(suites)
    check_whole("seed", seed, minimum=0)
    for what, count in {"limit": limit, "batch_size": batch_size}.items():
        if count is not None:
            check_whole(what, count)
    opened = {name: open_model(model) for name, model in by_name(models).items()}
    data_name, images = images_to_score(data, split, [one.run for one in opened.values() if one.run], data_dir)
    images = without_bad_files({split: images.limited(limit, seed)}, skip_bad_files)[split]
    predictors, tallies = _prepare(opened, images, batch_size)
    inside, no_ecpe = models_to_look_inside(predictors) if "ecpe" in suites else ({}, {})

    entries = {}
    for group in _by_framing(predictors):
        examples, fingerprint = score(images, group, tallies, suites, seed)
        scored = {"data": data_name, "count": len(images), "seed": int(seed), "fingerprint": fingerprint}
        for name, predictor in group.items():
            entry = entries[name] = {**predictor.description(), "images": scored}
            entry |= {suite: tallies[name].block(suite) for suite in suites if suite != "ecpe"}
            entry["hints"] = _chance_hints(tallies[name]) + ([no_ecpe[name]] if name in no_ecpe else [])
            if "corruptions" in suites:
                entry["corruptions"]["examples"] = examples.of(name)
            if name in inside:
                entry["ecpe"] = ecpe_block(inside[name], predictor, images, seed)
            if (files := files_of(images)) and serves_files(predictor):
                entry["serving"] = serving_block(predictor, tallies[name], files)
            if run := predictor.opened.run:
                entry["training"] = _training_block(run)
    return Results({"format": FORMAT, "versions": versions(), "models": {name: entries[name] for name in opened}})


def _prepare(
    opened: Mapping[str, OpenModel], images: Split, batch_size: int | None
) -> tuple[dict[str, Predictor], dict[str, Tally]]:
    """Try each model on a few images and match its classes, so that a mismatch shows before the long work."""
    size, channels = images.typical_shape()
    predictors, tallies = {}, {}
    for name, model in opened.items():
        framing = model.framing(size, channels)
        samples = [framing(images.picture(index)) for index in range(0, len(images), math.ceil(len(images) / _SAMPLES))]
        predictors[name] = Predictor(model, framing, samples, batch_size)
        classes = match_classes(images, name, model.classifier.class_names, predictors[name].class_count)
        tallies[name] = Tally(classes, framing.size)
    return predictors, tallies


def _by_framing(predictors: Mapping[str, Predictor]) -> list[dict[str, Predictor]]:
    groups: dict[Framing, dict[str, Predictor]] = {}
    for name, predictor in predictors.items():
        groups.setdefault(predictor.framing, {})[name] = predictor
    return list(groups.values())


def _chance_hints(tally: Tally) -> list[str]:
    targets = tally.classes.targets
    accuracy = float(np.mean(tally.clean_predictions == targets))
    chance = 1 / max(len(np.unique(targets)), 2)
    margin = max(2 * math.sqrt(chance * (1 - chance) / len(targets)), 0.05)
    if accuracy > min(chance + margin, (1 + chance) / 2):
        return []
    return [
        f"Clean accuracy is {accuracy:.1%}, near chance ({chance:.1%}) or below it. Check the range of pixels that the "
        "model expects (value_range, preprocess) and its class order (class_names)."
    ]


def _training_block(run: RunFolder) -> dict[str, Any]:
    settings = run.config()["settings"]
    mixes = [mix or {"0": 1.0} for mix in run.blur_mixes()]
    return {"curriculum": settings["curriculum"], "epochs": settings["epochs"], "mix": mixes}

"""`evaluate`: open the models, check everything, then score them."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from keras_vac.data.folder import files_of
from keras_vac.errors import InputError, check_whole
from keras_vac.evaluation.attack_suites import attack_block
from keras_vac.evaluation.attacker import Attacker
from keras_vac.evaluation.cache import CorruptionCache
from keras_vac.evaluation.cells import DEFAULT_SUITES, checked_suites
from keras_vac.evaluation.classes import match_classes
from keras_vac.evaluation.ecpe_suite import ecpe_block, models_to_look_inside
from keras_vac.evaluation.held_out import Selection, data_name
from keras_vac.evaluation.naming import by_name
from keras_vac.evaluation.predictor import Predictor, predictor_for
from keras_vac.evaluation.published_scoring import published_blocks
from keras_vac.evaluation.results import Results
from keras_vac.evaluation.scoring import score
from keras_vac.evaluation.serving_check import serves_files, serving_block
from keras_vac.evaluation.tally import Tally
from keras_vac.files import PathLike
from keras_vac.images.framing import Framing
from keras_vac.report import FORMAT
from keras_vac.report.schema import ATTACKS
from keras_vac.runs import RunFolder
from keras_vac.serving.opening import open_model
from keras_vac.versions import versions


def evaluate(
    models: Any,
    data: Any,
    suites: Iterable[str] = DEFAULT_SUITES,
    *,
    limit: int | None = None,
    seed: int = 0,
    split: str = "test",
    classes: str | None = None,
    corruptions_from: PathLike | None = None,
    batch_size: int | None = None,
    data_dir: str | None = None,
    skip_bad_files: bool = False,
    score_seen: bool = False,
) -> Results:
    """Score models on the same images, clean and changed. Errors come with 95% intervals.

    Args:
        models: `{name: model}`, a list, or one model. Each is a Keras model, a function, a `Classifier`, or the path of
            a SavedModel, a `.keras` file or a run folder, which stands for its SavedModel.
        data: `(images, labels)`, a `tf.data.Dataset`, a folder of images, an `.npz` file, a TFDS name, or "sample".
        suites: Any of "clean", "corruptions", "ecpe", "fgsm", "pgd", and the sweeps "translation", "rotation",
            "brightness", "contrast", "blur", "gamma", "saturation" and "hue". "clean" is always scored.
        limit: Score a class-balanced subset of this many images.
        seed: Decides that subset, and the corruptions' random draws.
        split: "test", "validation" or "train", for data that have splits.
        classes: Keep only these: "imagenet100", or a text file with one a line. By default, those that a run kept.
        corruptions_from: A CIFAR-10-C or CIFAR-100-C folder, an ImageNet-C tree, or "cifar10_corrupted" from TFDS, to
            score instead of generated corruptions.
        batch_size: Images in each call of a model. The default follows their size; it changes no image.
        data_dir: Where TFDS keeps its data sets.
        skip_bad_files: Leave out unreadable image files instead of refusing them.
        score_seen: Also score images that a run trained on, which are otherwise left out.
    """
    suites = checked_suites(suites)
    check_whole("seed", seed, minimum=0)
    for what, count in {"limit": limit, "batch_size": batch_size}.items():
        if count is not None:
            check_whole(what, count)
    if corruptions_from is not None and "corruptions" not in suites:
        raise InputError("corruptions_from is for the corruptions suite. Add that suite, or leave it out.")
    cache = CorruptionCache.from_environment()
    opened = {name: open_model(model) for name, model in by_name(models).items()}
    selection = Selection(
        split=split,
        limit=limit,
        seed=seed,
        classes=classes,
        data_dir=data_dir,
        skip_bad_files=skip_bad_files,
        score_seen=score_seen,
    )
    all_images, images = selection.images(data, list(opened.values()))

    # Each model is tried on a few images first, so that a mismatch shows before the long work.
    predictors = {name: predictor_for(model, images, batch_size) for name, model in opened.items()}
    tallies = {
        name: Tally(match_classes(images, name, one.opened.classifier.class_names, one.class_count), one.framing.size)
        for name, one in predictors.items()
    }
    inside, no_ecpe = models_to_look_inside(predictors) if "ecpe" in suites else ({}, {})
    attacks = [suite for suite in suites if suite in ATTACKS]
    attackers = {name: Attacker(predictor) for name, predictor in predictors.items() if attacks}

    entries = {name: predictor.description() for name, predictor in predictors.items()}
    streamed = [suite for suite in suites if suite not in ("ecpe", *ATTACKS)]
    if corruptions_from is not None:
        streamed.remove("corruptions")
        for name, block in published_blocks(corruptions_from, all_images, predictors, limit, seed, data_dir).items():
            entries[name]["corruptions"] = block
    for group in _by_framing(predictors):
        examples, fingerprint = score(images, group, tallies, streamed, seed, cache)
        for name in group:
            entry = entries[name]
            entry["images"] = {
                "data": data_name(data),
                "count": len(images),
                "seed": int(seed),
                "fingerprint": fingerprint,
            }
            entry |= {suite: tallies[name].block(suite) for suite in streamed}
            if "corruptions" in streamed:
                entry["corruptions"]["examples"] = examples.of(name)

    for name, predictor in predictors.items():
        entry, tally = entries[name], tallies[name]
        entry |= {suite: attack_block(suite, attackers[name], predictor, tally, images, seed) for suite in attacks}
        if name in inside:
            entry["ecpe"] = ecpe_block(inside[name], predictor, images, seed)
        if (files := files_of(images)) and serves_files(predictor):
            entry["serving"] = serving_block(predictor, tally, files)
        if run := predictor.opened.run:
            entry["training"] = _training_block(run)
        entry["hints"] = _chance_hints(tally, run) + ([no_ecpe[name]] if name in no_ecpe else [])
    return Results({"format": FORMAT, "versions": versions(), "models": entries})


def _by_framing(predictors: Mapping[str, Predictor]) -> list[dict[str, Predictor]]:
    groups: dict[Framing, dict[str, Predictor]] = {}
    for name, predictor in predictors.items():
        groups.setdefault(predictor.framing, {})[name] = predictor
    return list(groups.values())


def _chance_hints(tally: Tally, run: RunFolder | None) -> list[str]:
    targets = tally.classes.targets
    accuracy = float(np.mean(tally.clean_predictions == targets))
    chance = 1 / max(len(np.unique(targets)), 2)
    margin = max(2 * math.sqrt(chance * (1 - chance) / len(targets)), 0.05)
    if accuracy > min(chance + margin, (1 + chance) / 2):
        return []
    cure = (
        "Look in its history.csv: it may need more epochs, more images or another learning rate. "
        "If it learned there, check that these images and labels are like those that it trained on."
        if run  # A run records its own range and classes.
        else "Check the range of pixels that the model expects (value_range, preprocess) and its class order "
        "(class_names)."
    )
    return [f"Clean accuracy is {accuracy:.1%}, near chance ({chance:.1%}) or below it. {cure}"]


def _training_block(run: RunFolder) -> dict[str, Any]:
    settings = run.config()["settings"]
    mixes = [mix or {"0": 1.0} for mix in run.blur_mixes()]
    return {"curriculum": settings["curriculum"], "epochs": settings["epochs"], "mix": mixes}

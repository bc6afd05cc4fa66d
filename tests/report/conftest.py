"""Simulated results, whose figures all follow from which images each model got wrong."""

import base64
import io
from itertools import chain

import numpy as np
import pytest
from PIL import Image

from keras_vac.corruptions.sweeps import SWEEPS
from keras_vac.results.schema import FORMAT
from keras_vac.results.statistics import mean_interval, pack_counts, wilson_interval

GROUPS = {
    "noise": ["gaussian_noise", "shot_noise", "impulse_noise"],
    "blur": ["defocus_blur", "glass_blur", "motion_blur", "zoom_blur"],
    "weather": ["snow", "frost", "fog", "brightness"],
    "digital": ["contrast", "elastic_transform", "pixelate", "jpeg_compression"],
}
FACTORS = [0.1, 0.3, 0.5, 1, 2, 4, 8]
AWKWARD_NAMES = [
    "<script>document.title='ran'</script>",
    "=cmd()",
    "$x^$",
    "[red]:smile:[/]",
    "_hidden",
    "modèle 猫",
    '"><img src=x onerror=alert(1)>',
    "runs/" + "a_very_long_name_" * 4,
]


def _errors(wrong):
    """`wrong`, here and below, has a row for each cell and a column for each image."""
    return (100 * wrong.mean(axis=1)).tolist()


def _intervals(wrong):
    return [wilson_interval(int(row.sum()), row.size) for row in wrong]


def _mean_over_cells(wrong):
    return {
        "interval": mean_interval(wrong.mean(axis=0)),
        "cells": len(wrong),
        "per_image": pack_counts(wrong.sum(axis=0)),
    }


def _png(pixels):
    image = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(image, "PNG")
    return base64.b64encode(image.getvalue()).decode()


def _example(label):
    ramp = np.indices((32, 32, 3)).sum(axis=0) * 3
    return {
        "index": 7,
        "corruption": "fog",
        "severity": 3,
        "label": label,
        "predictions": {},
        "clean": _png(ramp),
        "corrupted": _png(ramp // 2 + 120),
    }


def _clean(wrong_at, clean, classes):
    wrong = wrong_at(clean)
    labels = np.arange(len(wrong)) % len(classes)
    class_errors = []
    for label, name in enumerate(classes):
        in_class = wrong[labels == label]
        error = 100 * float(in_class.mean())
        class_errors.append({"name": name, "images": len(in_class), "error": error})

    ece = 40 * clean
    bins = [
        {"confidence": confidence, "accuracy": confidence - ece, "images": confidence**2 // 50}
        for confidence in (45, 70, 85, 98)
    ]
    return {
        "error": 100 * float(wrong.mean()),
        "interval": wilson_interval(int(wrong.sum()), len(wrong)),
        "images": len(wrong),
        "per_image": pack_counts(wrong),
        "classes": class_errors,
        "calibration": {"ece": ece, "bins": bins},
    }


def _corruptions(wrong_at, clean, frailty, classes):
    names = list(chain.from_iterable(GROUPS.values()))
    wrong = {}
    for index, name in enumerate(names):
        harshness = 0.4 + index % 4 * 0.4
        shares = [clean + frailty * severity / 3 * harshness for severity in range(1, 6)]
        wrong[name] = np.array([wrong_at(share) for share in shares])

    group_errors = {}
    for group, members in GROUPS.items():
        group_errors[group] = 100 * float(np.mean([wrong[name] for name in members]))
    everything = np.concatenate(list(wrong.values()))
    non_blur = np.concatenate([wrong[name] for name in names if name not in GROUPS["blur"]])
    return _mean_over_cells(everything) | {
        "mce": 100 * float(everything.mean()),
        "non_blur_mce": 100 * float(non_blur.mean()),
        "non_blur_interval": mean_interval(non_blur.mean(axis=0)),
        "groups": group_errors,
        "errors": {name: _errors(wrong[name]) for name in names},
        "intervals": {name: _intervals(wrong[name]) for name in names},
        "source": "generated",
        "table": "cifar",
        "examples": [_example(classes[0])],
    }


def _sweep(wrong_at, clean, frailty, suite):
    wrong = np.array([wrong_at(clean + frailty * abs(np.log(factor))) for factor in FACTORS])
    neutral_index = FACTORS.index(1)
    changed = np.delete(wrong, neutral_index, axis=0)
    errors = _errors(wrong)
    mean_error = 100 * float(changed.mean())
    return _mean_over_cells(changed) | {
        "factors": list(FACTORS),
        "neutral": 1,
        "axis": f"{suite.capitalize()} factor",
        "log_scale": True,
        "errors": errors,
        "intervals": _intervals(wrong),
        "mean_error": mean_error,
        "rise": mean_error - errors[neutral_index],
    }


def simulated_model(
    clean=0.1,
    frailty=0.2,
    *,
    suites=("corruptions", "contrast"),
    images=400,
    seed=0,
    classes=("cat", "dog"),
    **blocks,
):
    """A model that is wrong on the hardest images.

    Their share is `clean`, and about `frailty` more when they are corrupted.
    """
    common_ease = np.random.default_rng(0).random(images)
    own_ease = common_ease + np.random.default_rng(seed).normal(0, 0.02, images)
    ranks = own_ease.argsort().argsort()

    def wrong_at(share):
        return ranks < round(share * images)

    model = {
        "source": "runs/model",
        "kind": "saved_model",
        "device": "CPU",
        "family": None,
        "input": {
            "size": [32, 32],
            "channels": 3,
            "value_range": [0, 255],
            "preprocess": None,
            "resize": "crop",
            "crop_fraction": 1.0,
        },
        "outputs": "logits",
        "images": {"data": "photos.npz", "count": images, "seed": 0, "fingerprint": "5e1f" * 8},
        "clean": _clean(wrong_at, clean, classes),
    }
    for suite in suites:
        if suite == "corruptions":
            model[suite] = _corruptions(wrong_at, clean, frailty, classes)
        else:
            model[suite] = _sweep(wrong_at, clean, frailty, suite)
    return model | blocks


def simulated_results(models):
    for name, model in models.items():
        for example in model.get("corruptions", {}).get("examples", []):
            example["predictions"] = dict.fromkeys(models, example["label"])
            example["predictions"][name] = "fox"
    return {
        "format": FORMAT,
        "versions": {"keras-vac": "0.1.0", "keras": "3.16.0"},
        "models": models,
    }


def _ecpe(decay):
    values = [900 / (1 + factor * decay) for factor in FACTORS]
    intervals = [[0.9 * value, 1.1 * value] for value in values]
    return {"factors": FACTORS, "values": values, "intervals": intervals, "images": 64}


def _serving(names):
    """It refuses the first file, and gives another answer for the rest."""
    disagreements = []
    for name in names:
        disagreement = {
            "file": f"{name}.jpg",
            "evaluated": name,
            "served": "dog",
            "cause": "It is stored sideways.",
        }
        disagreements.append(disagreement)
    disagreements[0]["served"] = None
    return {"files": 1000, "disagreements": disagreements}


def crowded_results(names, classes, suites):
    """Many blocks at once, on four CNNs and four transformers."""
    models = {}
    for index, name in enumerate(names):
        model = simulated_model(
            clean=0.06 + 0.02 * (index * 3 % 8),
            frailty=0.1 + 0.02 * index,
            suites=suites,
            images=1000,
            seed=index,
            classes=classes,
            source=name,
        )
        if index < 4:
            model["family"] = "cnn"
        else:
            model["family"] = "transformer"
            model["ecpe"] = _ecpe(decay=index - 4)
        models[name] = model

    late_epochs = [{"2": 0.07, "1": 0.13, "0": 0.8}] * 8
    mix = [{"2": 1.0}, {"2": 0.33, "1": 0.67}, *late_epochs]
    models[names[0]] |= {
        "training": {"curriculum": "vac", "epochs": 10, "mix": mix},
        "serving": _serving(names),
        "hints": ["Clean accuracy is near chance. Check <value_range>."],
    }
    return simulated_results(models)


@pytest.fixture
def model():
    return simulated_model


@pytest.fixture
def results():
    return lambda **models: simulated_results(models)


@pytest.fixture
def pair():
    vanilla = simulated_model(0.1, 0.3)
    vac = simulated_model(0.14, 0.15, seed=1)
    return simulated_results({"vanilla": vanilla, "vac": vac})


@pytest.fixture(scope="session")
def awkward():
    """Eight models and a thousand classes.

    They have names that HTML, Matplotlib, Rich or a spreadsheet could misread.
    """
    classes = AWKWARD_NAMES + [f"class {number}" for number in range(len(AWKWARD_NAMES), 1000)]
    return crowded_results(AWKWARD_NAMES, classes, ("corruptions", "contrast"))


@pytest.fixture(scope="session")
def every_sweep():
    names = [f"model_{index}" for index in range(8)]
    return crowded_results(names, ("cat", "dog"), ("corruptions", *SWEEPS))

"""Simulated results, whose figures all follow from which images each model got wrong."""

import base64
import io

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


def _cells(wrong):
    return (100 * wrong.mean(1)).tolist(), [
        wilson_interval(int(row.sum()), row.size) for row in wrong
    ]


def _summary(wrong):
    return {
        "interval": mean_interval(wrong.mean(0)),
        "cells": len(wrong),
        "per_image": pack_counts(wrong.sum(0)),
    }


def _png(pixels):
    image = io.BytesIO()
    Image.fromarray(pixels.astype(np.uint8)).save(image, "PNG")
    return base64.b64encode(image.getvalue()).decode()


def _corruptions(wrong_at, clean, frailty, classes):
    names = [name for group in GROUPS.values() for name in group]
    wrong = {
        name: np.array(
            [
                wrong_at(clean + frailty * severity / 3 * (0.4 + index % 4 * 0.4))
                for severity in range(1, 6)
            ]
        )
        for index, name in enumerate(names)
    }
    everything = np.concatenate(list(wrong.values()))
    non_blur = np.concatenate([wrong[name] for name in names if name not in GROUPS["blur"]])
    ramp = np.indices((32, 32, 3)).sum(0) * 3
    example = {
        "index": 7,
        "corruption": "fog",
        "severity": 3,
        "label": classes[0],
        "predictions": {},
    }
    return _summary(everything) | {
        "mce": 100 * float(everything.mean()),
        "non_blur_mce": 100 * float(non_blur.mean()),
        "non_blur_interval": mean_interval(non_blur.mean(0)),
        "groups": {
            group: 100 * float(np.mean([wrong[name] for name in GROUPS[group]])) for group in GROUPS
        },
        "errors": {name: _cells(wrong[name])[0] for name in names},
        "intervals": {name: _cells(wrong[name])[1] for name in names},
        "source": "generated",
        "table": "cifar",
        "examples": [example | {"clean": _png(ramp), "corrupted": _png(ramp // 2 + 120)}],
    }


def _sweep(wrong_at, clean, frailty, suite):
    wrong = np.array([wrong_at(clean + frailty * abs(np.log(factor))) for factor in FACTORS])
    changed = np.delete(wrong, FACTORS.index(1), axis=0)
    errors, intervals = _cells(wrong)
    mean_error = 100 * float(changed.mean())
    return _summary(changed) | {
        "factors": list(FACTORS),
        "neutral": 1,
        "axis": f"{suite.capitalize()} factor",
        "log_scale": True,
        "errors": errors,
        "intervals": intervals,
        "mean_error": mean_error,
        "rise": mean_error - errors[FACTORS.index(1)],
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
    """A model that is wrong on the hardest images: the share `clean`, and about `frailty` more when corrupted."""
    hardness = np.random.default_rng(0).random(images)
    ease = (hardness + np.random.default_rng(seed).normal(0, 0.02, images)).argsort().argsort()

    def wrong_at(share):
        return ease < round(share * images)

    wrong, labels = wrong_at(clean), np.arange(images) % len(classes)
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
        "clean": {
            "error": 100 * float(wrong.mean()),
            "interval": wilson_interval(int(wrong.sum()), images),
            "images": images,
            "per_image": pack_counts(wrong),
            "classes": [
                {
                    "name": name,
                    "images": int((labels == i).sum()),
                    "error": 100 * float(wrong[labels == i].mean()),
                }
                for i, name in enumerate(classes)
            ],
            "calibration": {
                "ece": 40 * clean,
                "bins": [
                    {"confidence": c, "accuracy": c - 40 * clean, "images": c**2 // 50}
                    for c in (45, 70, 85, 98)
                ],
            },
        },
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
            example["predictions"] = {
                other: "fox" if other == name else example["label"] for other in models
            }
    return {
        "format": FORMAT,
        "versions": {"keras-vac": "0.1.0", "keras": "3.16.0"},
        "models": models,
    }


def crowded_results(names, classes, suites):
    """Every block at once, on four CNNs and four transformers."""
    models = {}
    for index, name in enumerate(names):
        model = simulated_model(
            0.06 + 0.02 * (index * 3 % 8),
            0.1 + 0.02 * index,
            suites=suites,
            images=1000,
            seed=index,
            classes=classes,
        )
        models[name] = model | {"family": "cnn" if index < 4 else "transformer", "source": name}
        if index >= 4:
            values = [900 / (1 + factor * (index - 4)) for factor in FACTORS]
            intervals = [[0.9 * value, 1.1 * value] for value in values]
            models[name]["ecpe"] = {
                "factors": FACTORS,
                "values": values,
                "intervals": intervals,
                "images": 64,
            }
    mix = [{"2": 1.0}, {"2": 0.33, "1": 0.67}, *[{"2": 0.07, "1": 0.13, "0": 0.8}] * 8]
    files = [
        {
            "file": f"{name}.jpg",
            "evaluated": name,
            "served": "dog" if index else None,
            "cause": "It is stored sideways.",
        }
        for index, name in enumerate(names)
    ]
    models[names[0]] |= {
        "training": {"curriculum": "vac", "epochs": 10, "mix": mix},
        "serving": {"files": 1000, "disagreements": files},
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
    return simulated_results(
        {"vanilla": simulated_model(0.1, 0.3), "vac": simulated_model(0.14, 0.15, seed=1)}
    )


@pytest.fixture(scope="session")
def awkward():
    """Eight models and a thousand classes, with names that HTML, Matplotlib, Rich or a spreadsheet could misread."""
    classes = AWKWARD_NAMES + [f"class {number}" for number in range(len(AWKWARD_NAMES), 1000)]
    return crowded_results(AWKWARD_NAMES, classes, ("corruptions", "contrast"))


@pytest.fixture(scope="session")
def every_sweep():
    return crowded_results(
        [f"model_{index}" for index in range(8)], ("cat", "dog"), ("corruptions", *SWEEPS)
    )

"""Holding the device's answers to those of a second process, from which every GPU is hidden.

A run is scored from its export, or without TensorFlow from `model.keras`, with the same weights.
"""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np

import keras_vac as vac
from gpu_checks.recipes import Runs
from keras_vac._utils.startup import start_keras
from keras_vac._utils.types import JsonObject
from keras_vac.data.sources import read_source

Result = TypeVar("Result")

_LOGIT_TOLERANCE = 1e-3  # As a share of the largest logit.
_ERROR_TOLERANCE = 1.0  # In points. A near tie may fall either way.
_SUITE_IMAGES = 200
_CELLS = 15


def suites(runs: Runs, model: Path | None, data: str) -> JsonObject:
    limit = min(runs.image_count, _SUITE_IMAGES)
    score = partial(_errors, model or runs.of("quick"), data, limit)
    device, on_device = score()
    other_device, on_cpu = _on_the_cpu(score)
    assert other_device == "CPU"
    largest_gap = max(abs(on_device[suite] - on_cpu[suite]) for suite in on_device)
    return {
        "device": device,
        "errors": on_device,
        "errors_on_the_cpu": on_cpu,
        "passed": runs.passes_on(device) and largest_gap <= _ERROR_TOLERANCE,
    }


def logits(runs: Runs) -> JsonObject:
    on_cpu = _on_the_cpu(partial(_logits_of_each_run, runs.folder))
    gaps = {}
    for name, on_device in _logits_of_each_run(runs.folder).items():
        gaps[name] = float(np.abs(on_device - on_cpu[name]).max() / np.abs(on_device).max())
    return {"gaps": gaps, "passed": len(gaps) > 0 and max(gaps.values()) <= _LOGIT_TOLERANCE}


def _errors(model: Path, data: str, limit: int) -> tuple[str, dict[str, float]]:
    """The device that ran, and the error in each suite."""
    results = vac.evaluate(model, data, ["corruptions", "contrast"], limit=limit, cells=_CELLS)
    (scored,) = results.to_dict()["models"].values()
    errors = {
        "clean": scored["clean"]["error"],
        "mce": scored["corruptions"]["mce"],
        "contrast": scored["contrast"]["mean_error"],
    }
    return scored["device"], errors


def _logits_of_each_run(folder: Path) -> dict[str, np.ndarray]:
    """On clean and foggy images."""
    from keras_vac.formats.opening import open_model
    from keras_vac.formats.predictor import predictor_for

    split = read_source("sample", ["test"])["test"].limited(32, 0)
    grey = np.stack([split.picture(index) for index in range(len(split))])
    clean = grey.repeat(3, axis=3)
    images = np.concatenate([clean, vac.corrupt(clean, "fog")])
    by_run = {}
    for file in folder.glob("*/model.keras"):
        run = file.parent
        by_run[run.name] = predictor_for(open_model(run), split).logits(images)
    return by_run


def _on_the_cpu(work: Callable[[], Result]) -> Result:
    fresh = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, fresh, initializer=_start_without_a_gpu) as process:
        return process.submit(work).result()


def _start_without_a_gpu() -> None:
    os.environ.update(CUDA_VISIBLE_DEVICES="-1", JAX_PLATFORMS="cpu")
    start_keras()

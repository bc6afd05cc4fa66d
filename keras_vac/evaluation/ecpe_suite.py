"""The `ecpe` suite: ECPE against contrast."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import Any

import numpy as np

from keras_vac.corruptions.sweeps import SWEEPS, contrast
from keras_vac.data.split import Split
from keras_vac.errors import InputError
from keras_vac.evaluation.ecpe import ecpe
from keras_vac.evaluation.predictor import Predictor
from keras_vac.progress import progress
from keras_vac.serving.opening import OpenModel, open_model

_MOST_IMAGES = 256
_Z_95 = NormalDist().inv_cdf(0.975)


def models_to_look_inside(predictors: Mapping[str, Predictor]) -> tuple[dict[str, OpenModel], dict[str, str]]:
    """The Keras model of each one that has an ECPE, and the reason for each that has not. One at least must."""
    inside, reasons = {}, {}
    for name, predictor in predictors.items():
        opened = predictor.opened
        if opened.kind == "saved_model" and opened.run:
            opened = open_model(replace(opened.classifier, model=opened.source), prefer_keras=True)
        try:
            ecpe(opened.model, opened.prepare(np.zeros((1, *predictor.framing.size, predictor.framing.channels))))
            inside[name] = opened
        except InputError as error:
            reasons[name] = str(error)
    if not inside:
        raise InputError(next(iter(reasons.values())))
    return inside, reasons


def ecpe_block(opened: OpenModel, predictor: Predictor, split: Split, seed: int) -> dict[str, Any]:
    sample, factors = split.limited(_MOST_IMAGES, seed), SWEEPS["contrast"].strengths
    images = np.stack([predictor.framing(sample.picture(index)) for index in range(len(sample))])
    rows = []
    with progress("ECPE", len(factors)) as advance:
        for factor in factors:
            rows.append(ecpe(opened.model, opened.prepare(contrast(images, factor).astype(np.float32))))
            advance(1)
    means = np.mean(rows, axis=1, dtype=np.float64)
    margins = _Z_95 * np.std(rows, axis=1) / np.sqrt(max(len(images) - 1, 1))
    return {
        "factors": list(factors),
        "values": means.tolist(),
        "intervals": np.stack([means - margins, means + margins], axis=1).tolist(),
        "images": len(images),
    }
